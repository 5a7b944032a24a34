from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    cook.save_all()
    cook.follow("Next")
    second = cook.save_all()
    cook.follow("Next")
    cook.press("Save Greek salad")
    cook.follow("Saved")
    cook.follow("Next")
    cook.follow("Next")
    cook.press("Unsave Greek salad")
    check((cook.titles(), cook.place()), (second, ["Page 2 of 2"]))
