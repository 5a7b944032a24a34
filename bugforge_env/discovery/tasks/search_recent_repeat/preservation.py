from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.look_up("egg", "milk", "", "feta", "cod", "tomato soup", "<b>", "<b>")
    check(cook.recent(), ["<b>", "tomato soup", "cod", "feta", "milk"])
    cook.follow("tomato soup")
    check(cook.titles(), ["Tomato soup"])
