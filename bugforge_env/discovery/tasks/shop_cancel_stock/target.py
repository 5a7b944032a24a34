from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Ada")
    for order in (["Pasta", "Pasta", "Coffee"], ["Pasta", "Coffee", "Coffee", "Coffee"], ["Pasta"] * 3):
        shopper.add(*order)
        shopper.press("Place order")
    shopper.press("Cancel order 2")
    check(shopper.stock("Pasta", "Coffee"), [35, 19])
    shopper.follow("Orders")
    shopper.press("Cancel order 3")
    check(shopper.stock("Pasta", "Coffee"), [38, 19])
