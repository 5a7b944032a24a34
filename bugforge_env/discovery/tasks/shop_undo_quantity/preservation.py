from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.add("Saffron", "Green tea")
    shopper.press("Remove Green tea")
    shopper.press("Undo")
    check(shopper.cart(), {"Green tea": 1, "Saffron": 1})
    shopper.set_quantity("Green tea", 5)
    shopper.press("Remove Green tea")
    check(shopper.cart(), {"Saffron": 1})
    shopper.add("Green tea", "Saffron")
    check(shopper.cart(), {"Green tea": 1, "Saffron": 2})
