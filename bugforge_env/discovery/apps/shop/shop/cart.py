"""Carts and their prices. A cart's owner is a customer or a guest."""

from sqlite3 import Row
from typing import NamedTuple

from .db import execute

DELIVERY, FREE_DELIVERY_FROM = 400, 5000


class Refused(Exception):
    """Its message is for the customer."""


class Totals(NamedTuple):
    subtotal: int
    discount: int
    delivery: int

    @property
    def total(self) -> int:
        return self.subtotal - self.discount + self.delivery


def money(cents: int) -> str:
    return f"${cents // 100}.{cents % 100:02}"


def lines(owner: str) -> list[Row]:
    return execute(
        "SELECT products.*, quantity FROM cart_lines JOIN products ON id = product_id WHERE owner = ? ORDER BY name",
        owner,
    ).fetchall()


def quantity_of(owner: str, product: Row) -> int:
    return sum(line["quantity"] for line in lines(owner) if line["id"] == product["id"])


def set_quantity(owner: str, product: Row, quantity: int) -> None:
    if quantity < 1:
        raise Refused("A quantity must be at least 1.")
    if quantity > product["stock"]:
        raise Refused(f"We have only {product['stock']} of {product['name']}.")
    execute("INSERT OR REPLACE INTO cart_lines VALUES (?, ?, ?)", owner, product["id"], quantity)


def remove(owner: str, product: Row) -> None:
    execute("DELETE FROM cart_lines WHERE owner = ? AND product_id = ?", owner, product["id"])


def empty(owner: str) -> None:
    execute("DELETE FROM cart_lines WHERE owner = ?", owner)


def hand_over(guest: str, customer: str) -> None:
    execute(
        """INSERT INTO cart_lines SELECT ?, product_id, quantity FROM cart_lines WHERE owner = ?
           ON CONFLICT (owner, product_id) DO UPDATE SET quantity = quantity + excluded.quantity""",
        customer,
        guest,
    )
    empty(guest)


def find_coupon(code: str | None) -> Row | None:
    coupon: Row | None = execute("SELECT * FROM coupons WHERE code = ?", code).fetchone()
    return coupon


def check_coupon(owner: str, code: str) -> None:
    coupon = find_coupon(code)
    if coupon is None:
        raise Refused("There is no such coupon.")
    if totals(owner, None).subtotal < coupon["minimum"]:
        raise Refused(f"{code} needs a subtotal of {money(coupon['minimum'])}.")


def totals(owner: str, code: str | None) -> Totals:
    subtotal = sum(line["price"] * line["quantity"] for line in lines(owner))
    coupon = find_coupon(code)
    discount = subtotal * coupon["percent"] // 100 if coupon and subtotal >= coupon["minimum"] else 0
    return Totals(subtotal, discount, DELIVERY if subtotal - discount < FREE_DELIVERY_FROM else 0)
