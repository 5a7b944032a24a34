"""Placing and cancelling orders."""

from sqlite3 import Row

from . import cart
from .cart import Refused
from .db import execute


def place(customer: str, coupon: str | None) -> int | None:
    lines = cart.lines(customer)
    if not lines:
        raise Refused("Your cart is empty.")
    for line in lines:
        if line["quantity"] > line["stock"]:
            raise Refused(f"We have only {line['stock']} of {line['name']}.")
    total = cart.totals(customer, coupon).total
    number = execute("INSERT INTO orders (customer, total) VALUES (?, ?)", customer, total).lastrowid
    for line in lines:
        execute("INSERT INTO order_lines VALUES (?, ?, ?)", number, line["id"], line["quantity"])
        execute("UPDATE products SET stock = stock - ? WHERE id = ?", line["quantity"], line["id"])
    cart.empty(customer)
    return number


def cancel(customer: str, number: int) -> None:
    change = execute(
        "UPDATE orders SET cancelled = 1 WHERE id = ? AND customer = ? AND NOT cancelled", number, customer
    )
    if not change.rowcount:
        raise Refused("That order cannot be cancelled.")
    execute(
        """UPDATE products
           SET stock = stock + (SELECT quantity FROM order_lines WHERE product_id = products.id AND order_id = ?)
           WHERE id IN (SELECT product_id FROM order_lines WHERE order_id = ?)""",
        number,
        number,
    )


def history(customer: str) -> list[Row]:
    return execute(
        """SELECT orders.*, group_concat(quantity || ' ' || name, ', ') AS goods
           FROM orders JOIN order_lines ON order_id = orders.id JOIN products ON product_id = products.id
           WHERE customer = ? GROUP BY orders.id ORDER BY orders.id DESC""",
        customer,
    ).fetchall()
