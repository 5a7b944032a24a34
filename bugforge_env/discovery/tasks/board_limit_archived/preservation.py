from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.press("Archive Pick a date")
    member.restore("Pick a date")
    check(member.lane("Done"), ["Set the budget", "Pick a date"])

    member.move("Doing", "Order lunch", "Book the venue", "Print the badges")
    check(member.lane("Doing"), ["Invite the speakers", "Order lunch", "Book the venue"])
    member.press("Archive Order lunch")
    member.follow("Archive")
    check(member.titles(), ["Order lunch"])
