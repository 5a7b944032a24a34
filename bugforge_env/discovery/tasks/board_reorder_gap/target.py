from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.move("Done", "Order lunch")
    member.press("Archive Test the projector")
    member.press("Move Write the welcome talk up")
    check(member.lane("To do"), ["Book the venue", "Write the welcome talk", "Print the badges"])

    member.press("Archive Set the budget")
    member.press("Move Order lunch up")
    check(member.lane("Done"), ["Order lunch", "Pick a date"])
