"""Long lists, a page at a time."""

from math import ceil
from typing import NamedTuple

PAGE_SIZE = 4


class Page(NamedTuple):
    ids: tuple[int, ...]
    number: int
    last: int
    total: int


def page_of(ids: tuple[int, ...], wanted: int) -> Page:
    last = max(1, ceil(len(ids) / PAGE_SIZE))
    number = min(max(1, wanted), last)
    start = (number - 1) * PAGE_SIZE
    return Page(ids[start : start + PAGE_SIZE], number, last, len(ids))
