from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.search(course="Dessert", sort="Best rated")
    check(cook.titles(), ["Apple crumble", "Lemon tart", "Chocolate mousse", "Pancakes"])
    cook.press("Rate Pancakes 5")
    cook.press("Rate Apple crumble 1")
    check(cook.titles(), ["Pancakes", "Lemon tart", "Apple crumble", "Chocolate mousse"])
    cook.search("tart")
    cook.press("Clear rating of Lemon tart")
    check("Not rated" in cook.text_of("Lemon tart"), True)
