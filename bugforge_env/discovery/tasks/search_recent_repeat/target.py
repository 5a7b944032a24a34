from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.look_up("egg", "soup", "milk", "Soup")
    check(cook.recent(), ["soup", "milk", "egg"])
    cook.look_up("feta", "cod", "basil", "egg")
    check(cook.recent(), ["egg", "basil", "cod", "feta", "soup"])
