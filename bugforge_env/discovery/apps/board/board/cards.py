"""Cards, and their places on the board."""

from sqlite3 import Row

from .db import execute

LANES = ("To do", "Doing", "Done")
LIMITS = {"Doing": 3}


class Refused(Exception):
    """Its message is for the member."""


def in_lane(lane: str) -> list[Row]:
    return execute("SELECT * FROM cards WHERE lane = ? AND NOT archived ORDER BY position", lane).fetchall()


def archived() -> list[Row]:
    return execute("SELECT * FROM cards WHERE archived ORDER BY title").fetchall()


def free_position(lane: str) -> int:
    """The place at the bottom of the lane."""
    count, last = execute(
        "SELECT count(*), coalesce(max(position), 0) FROM cards WHERE lane = ? AND NOT archived", lane
    ).fetchone()
    if lane in LIMITS and count >= LIMITS[lane]:
        raise Refused(f"{lane} is full: it holds at most {LIMITS[lane]} cards.")
    return int(last) + 1


def add(title: str) -> None:
    execute("INSERT INTO cards (title, lane, position) VALUES (?, ?, ?)", title, LANES[0], free_position(LANES[0]))


def move(card: Row, lane: str) -> None:
    if lane != card["lane"]:
        execute("UPDATE cards SET lane = ?, position = ? WHERE id = ?", lane, free_position(lane), card["id"])


def move_up(card: Row) -> None:
    above = execute(
        "SELECT * FROM cards WHERE lane = ? AND NOT archived AND position < ? ORDER BY position DESC",
        card["lane"],
        card["position"],
    ).fetchone()
    if above:
        execute("UPDATE cards SET position = ? WHERE id = ?", above["position"], card["id"])
        execute("UPDATE cards SET position = ? WHERE id = ?", card["position"], above["id"])


def archive(card: Row) -> None:
    execute("UPDATE cards SET archived = 1 WHERE id = ?", card["id"])


def restore(card: Row) -> None:
    if card["archived"]:
        execute("UPDATE cards SET archived = 0, position = ? WHERE id = ?", free_position(card["lane"]), card["id"])
