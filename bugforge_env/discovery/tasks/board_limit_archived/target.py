from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.move("Doing", "Order lunch")
    member.press("Archive Invite the speakers")
    member.press("Archive Order lunch")
    member.move("Doing", "Pick a date", "Print the badges", "Book the venue")
    check(member.lane("Doing"), ["Pick a date", "Print the badges", "Book the venue"])

    member.move("Done", "Pick a date")
    member.restore("Order lunch")
    member.restore("Invite the speakers")
    check(member.lane("Doing"), ["Print the badges", "Book the venue", "Order lunch"])
