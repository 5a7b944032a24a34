from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.board import Member


def test(page: Page) -> None:
    member = Member(page)
    member.become("Ben")
    member.visit("Order lunch", "Soup?", "Or salad?")
    member.become("Cleo")
    member.visit("Order lunch")
    member.become("Ben")
    check(member.unread("Order lunch"), 0)
    member.visit("Order lunch", "Both, then.")
    for name, unread in (("Cleo", 1), ("Ada", 3)):
        member.become(name)
        check(member.unread("Order lunch"), unread)
