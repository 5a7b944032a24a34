"""The board's pages and forms."""

from sqlite3 import Row

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from werkzeug import Response

from . import cards, details
from .cards import LANES, Refused
from .db import execute

MEMBERS = ("Ada", "Ben", "Cleo")
pages = Blueprint("pages", __name__)


def member() -> str:
    return str(session.get("member", MEMBERS[0]))


def find_card(number: int) -> Row:
    card: Row = execute("SELECT * FROM cards WHERE id = ?", number).fetchone() or abort(404)
    return card


def typed(field: str) -> str:
    if text := request.form[field].strip()[:200]:
        return text
    raise Refused("Write something first.")


def chosen(field: str, choices: tuple[str, ...]) -> str:
    return request.form[field] if request.form[field] in choices else abort(400)


def to_board() -> Response:
    return redirect(url_for(".show_board"))


@pages.context_processor
def for_templates() -> dict[str, object]:
    return {"member": member(), "members": MEMBERS, "progress": details.progress, "unread": details.unread}


@pages.errorhandler(Refused)
def refuse(error: Refused) -> Response:
    flash(str(error))
    return to_board()


@pages.get("/")
def show_board() -> str:
    return render_template("board.html", lanes={lane: cards.in_lane(lane) for lane in LANES})


@pages.get("/archive")
def show_archive() -> str:
    return render_template("archive.html", cards=cards.archived())


@pages.post("/member")
def switch_member() -> Response:
    session["member"] = chosen("member", MEMBERS)
    return to_board()


@pages.post("/cards")
def add_card() -> Response:
    cards.add(typed("title"))
    return to_board()


@pages.get("/cards/<int:number>")
def show_card(number: int) -> str:
    card = find_card(number)
    details.note_visit(card, member())
    return render_template("card.html", card=card, steps=details.steps(card), comments=details.comments(card))


@pages.post("/cards/<int:number>/move")
def move(number: int) -> Response:
    cards.move(find_card(number), chosen("lane", LANES))
    return to_board()


@pages.post("/cards/<int:number>/up")
def move_up(number: int) -> Response:
    cards.move_up(find_card(number))
    return to_board()


@pages.post("/cards/<int:number>/archive")
def archive(number: int) -> Response:
    cards.archive(find_card(number))
    return to_board()


@pages.post("/cards/<int:number>/restore")
def restore(number: int) -> Response:
    cards.restore(find_card(number))
    return to_board()


@pages.post("/cards/<int:number>/comments")
def add_comment(number: int) -> Response:
    details.add_comment(find_card(number), member(), typed("text"))
    return redirect(url_for(".show_card", number=number))


@pages.post("/cards/<int:number>/steps")
def add_step(number: int) -> Response:
    details.add_step(find_card(number), typed("text"))
    return redirect(url_for(".show_card", number=number))


@pages.post("/cards/<int:number>/steps/<int:step>")
def set_step(number: int, step: int) -> dict[str, str]:
    card = find_card(number)
    details.set_step(card, step, request.form["done"] == "true")
    return {"progress": details.progress(card)}
