from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.search import Cook


def test(page: Page) -> None:
    cook = Cook(page)
    first = cook.save_all()
    cook.follow("Next")
    cook.press("Save Fish pie")
    cook.press("Save Garlic prawns")
    cook.follow("Saved")
    check((cook.titles(), cook.place()), (first, ["Page 1 of 2"]))
    cook.follow("Next")
    cook.press("Unsave Fish pie")
    check((cook.titles(), cook.place()), (["Garlic prawns"], ["Page 2 of 2"]))
