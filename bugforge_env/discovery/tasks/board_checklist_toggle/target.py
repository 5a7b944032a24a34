from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.follow("Order lunch")
    member.toggle("Count the guests", "Count the guests", "Call the caterer", "Call the caterer")
    check(member.ticks(), [True, False, False])
    member.toggle("Ask about allergies", "Ask about allergies", "Ask about allergies")
    check(member.ticks(), [True, True, False])
    member.follow("Board")
    check(member.progress("Order lunch"), ["2 of 3 done"])
