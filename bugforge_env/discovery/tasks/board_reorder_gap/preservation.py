from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.fill("New card", "Hire <a> band")
    member.press("Add card")
    member.press("Move Hire <a> band up")
    member.press("Move Hire <a> band up")
    member.press("Move Print the badges up")
    first = ["Print the badges", "Book the venue", "Order lunch"]
    check(member.lane("To do"), [*first, "Hire <a> band", "Test the projector", "Write the welcome talk"])
    member.move("Done", "Book the venue")
    check(member.lane("Done"), ["Pick a date", "Set the budget", "Book the venue"])
