from playwright.sync_api import Page

from bugforge_env.discovery.tasks.users import check
from bugforge_env.discovery.tasks.users.shop import Shopper


def test(page: Page) -> None:
    shopper = Shopper(page)
    shopper.sign_in("Ada")
    shopper.add("Olive oil")
    shopper.apply("SAVE10")
    check(shopper.totals(), ["$15.00", "$0.00", "$4.00", "$19.00"])
    shopper.set_quantity("Olive oil", 4)
    shopper.apply("save10")
    check(shopper.totals(), ["$60.00", "$6.00", "$0.00", "$54.00"])
    shopper.set_quantity("Olive oil", 2)
    check(shopper.totals(), ["$30.00", "$3.00", "$4.00", "$31.00"])
    shopper.press("Place order")
    check(shopper.paid(), ["$31.00"])
