from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Ada")
    shopper.add("Green tea", "Green tea", "Vanilla")
    shopper.press("Place order")
    shopper.add("Honey")
    shopper.press("Place order")
    check(shopper.stock("Green tea", "Vanilla", "Honey"), [13, 3, 11])
    shopper.follow("Orders")
    shopper.press("Cancel order 1")
    check(["Cancelled" in shopper.text_of(order) for order in ("Order 1", "Order 2")], [True, False])
    check(shopper.stock("Green tea", "Vanilla", "Honey"), [15, 4, 11])
