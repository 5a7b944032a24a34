"""What is on a card: its checklist and its comments."""

from sqlite3 import Row

from .db import execute


def steps(card: Row) -> list[Row]:
    return execute("SELECT * FROM steps WHERE card_id = ? ORDER BY id", card["id"]).fetchall()


def add_step(card: Row, text: str) -> None:
    execute("INSERT INTO steps (card_id, text) VALUES (?, ?)", card["id"], text)


def set_step(card: Row, step: int, done: bool) -> None:
    execute("UPDATE steps SET done = ? WHERE id = ? AND card_id = ?", done, step, card["id"])


def progress(card: Row) -> str:
    found = steps(card)
    return f"{sum(step['done'] for step in found)} of {len(found)} done" if found else ""


def comments(card: Row) -> list[Row]:
    return execute("SELECT * FROM comments WHERE card_id = ? ORDER BY id", card["id"]).fetchall()


def add_comment(card: Row, author: str, text: str) -> None:
    execute("INSERT INTO comments (card_id, author, text) VALUES (?, ?, ?)", card["id"], author, text)


def note_visit(card: Row, member: str) -> None:
    last = max((comment["id"] for comment in comments(card)), default=0)
    execute("INSERT OR REPLACE INTO visits VALUES (?, ?, ?)", card["id"], member, last)


def unread(card: Row, member: str) -> int:
    visit = execute("SELECT last_comment FROM visits WHERE card_id = ? AND member = ?", card["id"], member).fetchone()
    seen = visit["last_comment"] if visit else 0
    return sum(comment["id"] > seen for comment in comments(card))
