from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Cleo")
    shopper.add("Pasta", "Pasta", "Pasta", "Coffee", "Vanilla")
    shopper.press("Sign out")
    shopper.add("Pasta", "Coffee", "Coffee", "Green tea")
    shopper.sign_in("Cleo")
    shopper.follow("Cart")
    check(shopper.cart(), {"Coffee": 3, "Green tea": 1, "Pasta": 4, "Vanilla": 1})
