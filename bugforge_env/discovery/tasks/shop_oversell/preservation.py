from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Ada")
    shopper.add("Saffron")
    shopper.become("Ben")
    shopper.add("Saffron")
    shopper.set_quantity("Saffron", 3)
    shopper.press("Place order")
    check(shopper.paid(), ["$60.00"])
    shopper.become("Ada")
    shopper.follow("Cart")
    shopper.press("Place order")
    check(shopper.paid(), [])
    check(shopper.stock("Saffron"), [0])
