from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.visit("Pick a date", "May?", "Or June?")
    check(member.unread("Pick a date"), 0)
    member.become("Ben")
    check([member.unread(card) for card in ("Pick a date", "Set the budget")], [2, 0])
    member.follow("Pick a date")
    check(page.get_by_role("article").all_inner_texts(), ["Ada: May?", "Ada: Or June?"])
    member.follow("Board")
    check(member.unread("Pick a date"), 0)
