"""Finding, rating and saving recipes."""

from functools import lru_cache
from sqlite3 import Row
from typing import NamedTuple

from .db import execute

COURSES = ("Starter", "Main", "Dessert")
SORTS = {"Title": "title", "Quickest": "minutes, title", "Best rated": "rating DESC, title"}
RECENT = 5


class Query(NamedTuple):
    words: str
    course: str
    vegetarian: bool
    sort: str


@lru_cache(maxsize=128)
def matching(query: Query) -> tuple[int, ...]:
    """The ids in order. They are kept, since every page of a search needs them."""
    values = query.words.split()
    conditions = ["instr(lower(title || ' ' || ingredients), ?)"] * len(values)
    if query.course:
        conditions.append("course = ?")
        values.append(query.course)
    if query.vegetarian:
        conditions.append("vegetarian")
    sql = f"SELECT id FROM recipes WHERE {' AND '.join(conditions) or 'TRUE'} ORDER BY {SORTS[query.sort]}"
    return tuple(row["id"] for row in execute(sql, *values))


def saved() -> tuple[int, ...]:
    return tuple(row["id"] for row in execute("SELECT id FROM recipes WHERE saved ORDER BY title"))


def get(number: int) -> Row:
    recipe: Row = execute("SELECT * FROM recipes WHERE id = ?", number).fetchone()
    return recipe


def rate(number: int, rating: int) -> None:
    execute("UPDATE recipes SET rating = ? WHERE id = ?", rating, number)
    matching.cache_clear()


def clear_rating(number: int) -> None:
    execute("UPDATE recipes SET rating = NULL WHERE id = ?", number)
    matching.cache_clear()


def set_saved(number: int, is_saved: bool) -> None:
    execute("UPDATE recipes SET saved = ? WHERE id = ?", is_saved, number)


def note_search(words: str) -> None:
    execute("INSERT OR REPLACE INTO searches (words) VALUES (?)", words)


def recent_searches() -> list[str]:
    rows = execute("SELECT words FROM searches ORDER BY id DESC LIMIT ?", RECENT)
    return [row["words"] for row in rows]
