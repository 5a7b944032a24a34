from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.search(vegetarian=True, sort="Quickest")
    cook.follow("Next")
    cook.follow("Next")
    cook.follow("Previous")
    check(cook.titles(), ["Pancakes", "Tomato soup", "Lentil soup", "Mushroom risotto"])
    cook.follow("Previous")
    check(cook.titles(), ["Omelette", "Bruschetta", "Greek salad", "Chocolate mousse"])
    check(page.get_by_role("checkbox", name="Vegetarian").is_checked(), True)
