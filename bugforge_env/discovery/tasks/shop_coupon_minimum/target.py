from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Ada")
    shopper.add("Olive oil", "Saffron")
    shopper.apply("SAVE10")
    shopper.press("Remove Saffron")
    check(shopper.totals(), ["$15.00", "$0.00", "$4.00", "$19.00"])

    shopper.set_quantity("Olive oil", 4)
    shopper.apply("FEAST20")
    check(shopper.totals(), ["$60.00", "$12.00", "$4.00", "$52.00"])
    shopper.set_quantity("Olive oil", 3)
    check(shopper.totals(), ["$45.00", "$0.00", "$4.00", "$49.00"])
    shopper.press("Place order")
    check(shopper.paid(), ["$49.00"])
