from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.search("e", course="Main", sort="Quickest")
    cook.follow("Next")
    check(cook.titles(), ["Bean chilli", "Ratatouille", "Fish pie", "Beef stew"])
    cook.follow("Previous")
    check(cook.titles(), ["Omelette", "Spaghetti carbonara", "Mushroom risotto", "Chicken curry"])
    cook.search("ONION", vegetarian=True)
    cook.follow("Next")
    check(cook.titles(), ["Ratatouille", "Tomato soup"])
