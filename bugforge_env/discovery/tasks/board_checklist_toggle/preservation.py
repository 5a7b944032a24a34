from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.follow("Book the venue")
    member.fill("New step", "Sign the contract")
    member.press("Add step")
    member.toggle("Compare three halls", "Visit the best one", "Sign the contract")
    check(member.ticks(), [False, True, False, True])
    member.follow("Board")
    check(member.progress("Book the venue") + member.progress("Order lunch"), ["2 of 4 done", "1 of 3 done"])
