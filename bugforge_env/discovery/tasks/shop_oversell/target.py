from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Ada")
    shopper.add("Coffee", "Vanilla")
    shopper.set_quantity("Vanilla", 3)
    shopper.become("Ben")
    shopper.add("Vanilla", "Vanilla")
    shopper.press("Place order")
    shopper.become("Ada")
    shopper.follow("Cart")
    shopper.press("Place order")
    check(shopper.paid(), [])
    check(shopper.stock("Coffee", "Vanilla"), [20, 2])

    shopper.follow("Cart")
    shopper.set_quantity("Vanilla", 2)
    shopper.press("Place order")
    check(shopper.stock("Coffee", "Vanilla"), [19, 0])
