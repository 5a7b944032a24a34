from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.search("garlic", sort="Best rated")
    cook.press("Clear rating of Chicken curry")
    check(cook.titles(), ["Garlic prawns", "Ratatouille", "Bean chilli", "Bruschetta"])

    cook.search("prawns")
    cook.press("Clear rating of Garlic prawns")
    cook.search("garlic", sort="Best rated")
    check(cook.titles(), ["Ratatouille", "Bean chilli", "Bruschetta", "Chicken curry"])
