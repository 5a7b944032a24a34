"""The shop's pages and forms."""

import secrets
from sqlite3 import Row

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from werkzeug import Response

from . import cart, orders
from .cart import Refused
from .db import execute

pages = Blueprint("pages", __name__)
pages.add_app_template_filter(cart.money)


def owner() -> str:
    if "customer" in session:
        return f"customer:{session['customer'].casefold()}"
    return f"guest:{session.setdefault('guest', secrets.token_hex(8))}"


def find_product(number: int) -> Row:
    product: Row = execute("SELECT * FROM products WHERE id = ?", number).fetchone() or abort(404)
    return product


def go(page: str) -> Response:
    return redirect(url_for(f".{page}"))


@pages.errorhandler(Refused)
def refuse(error: Refused) -> Response:
    flash(str(error))
    return go("show_cart")


@pages.get("/")
def catalogue() -> str:
    return render_template("catalogue.html", products=execute("SELECT * FROM products ORDER BY name").fetchall())


@pages.post("/sign-in")
def sign_in() -> Response:
    name = request.form["name"].strip()[:40]
    if name and "customer" not in session:
        guest = owner()
        session["customer"] = name
        cart.hand_over(guest, owner())
    return go("catalogue")


@pages.post("/sign-out")
def sign_out() -> Response:
    session.clear()
    return go("catalogue")


@pages.get("/cart")
def show_cart() -> str:
    totals = cart.totals(owner(), session.get("coupon"))
    return render_template("cart.html", lines=cart.lines(owner()), totals=totals, removed=session.pop("removed", None))


@pages.post("/cart/<int:number>/add")
def add(number: int) -> Response:
    product = find_product(number)
    cart.set_quantity(owner(), product, cart.quantity_of(owner(), product) + request.form.get("quantity", 1, int))
    flash(f"{product['name']} is in your cart.")
    return go("show_cart" if request.form.get("back") == "cart" else "catalogue")


@pages.post("/cart/<int:number>/update")
def update(number: int) -> Response:
    cart.set_quantity(owner(), find_product(number), request.form.get("quantity", 0, int))
    return go("show_cart")


@pages.post("/cart/<int:number>/remove")
def remove(number: int) -> Response:
    product = find_product(number)
    if quantity := cart.quantity_of(owner(), product):
        session["removed"] = {"id": number, "name": product["name"], "quantity": quantity}
        cart.remove(owner(), product)
    return go("show_cart")


@pages.post("/cart/coupon")
def apply_coupon() -> Response:
    code = request.form["code"].strip().upper()
    cart.check_coupon(owner(), code)
    session["coupon"] = code
    return go("show_cart")


@pages.get("/orders")
def show_orders() -> str:
    return render_template("orders.html", orders=orders.history(owner()))


@pages.post("/orders")
def place_order() -> Response:
    if "customer" not in session:
        raise Refused("Sign in to place your order.")
    number = orders.place(owner(), session.get("coupon"))
    session.pop("coupon", None)
    flash(f"Thank you. Order {number} is placed.")
    return go("show_orders")


@pages.post("/orders/<int:number>/cancel")
def cancel_order(number: int) -> Response:
    orders.cancel(owner(), number)
    return go("show_orders")
