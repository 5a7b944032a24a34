from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.add("Pasta", "Coffee", "Coffee")
    shopper.set_quantity("Pasta", 7)
    for product in ("Pasta", "Coffee"):
        shopper.press(f"Remove {product}")
        shopper.press("Undo")
        check(shopper.cart(), {"Coffee": 2, "Pasta": 7})
