from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.add("Honey", "Honey")
    shopper.sign_in("Ada")
    shopper.add("Pasta")
    check(shopper.cart(), {"Honey": 2, "Pasta": 1})
    shopper.become("Ben")
    shopper.follow("Cart")
    check(shopper.cart(), {})
    shopper.become("Ada")
    shopper.follow("Cart")
    check(shopper.cart(), {"Honey": 2, "Pasta": 1})
