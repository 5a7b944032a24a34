import re

from bugforge_env.discovery.tasks.users import User


class Shopper(User):
    def sign_in(self, name: str) -> None:
        self.fill("Your name", name)
        self.press("Sign in")

    def become(self, name: str) -> None:
        self.press("Sign out")
        self.sign_in(name)

    def add(self, *products: str) -> None:
        """Add one of each of `products`, and open the cart."""
        self.follow("Products")
        for product in products:
            self.press(f"Add {product}")
        self.follow("Cart")

    def set_quantity(self, product: str, quantity: int) -> None:
        self.fill(f"Quantity of {product}", str(quantity))
        self.press(f"Update {product}")

    def apply(self, coupon: str) -> None:
        self.fill("Coupon", coupon)
        self.press("Apply")

    def cart(self) -> dict[str, int]:
        table = self.page.get_by_role("table", name="Cart")
        quantities = [int(field.input_value()) for field in table.get_by_role("spinbutton").all()]
        return dict(zip(table.get_by_role("rowheader").all_inner_texts(), quantities, strict=False))

    def totals(self) -> list[str]:
        """Return the subtotal, discount, delivery charge and total."""
        return self.page.get_by_role("table", name="Totals").get_by_role("cell").all_inner_texts()

    def stock(self, *products: str) -> list[int]:
        self.follow("Products")
        return [int(count) for name in products for count in re.findall(r"(-?\d+) in stock", self.text_of(name))]

    def paid(self) -> list[str]:
        """Return the total of each order, newest first."""
        self.follow("Orders")
        return re.findall(r"\$[\d.]+", " ".join(self.page.get_by_role("article").all_inner_texts()))
