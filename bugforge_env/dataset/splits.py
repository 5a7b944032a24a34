"""The train, validation and test splits, which depend only on the name of the source problem."""

import hashlib
from collections.abc import Iterable
from typing import Protocol

from bugforge_env.errors import InputError

_PERCENT_BY_SPLIT = {"train": 70, "validation": 15, "test": 15}
_BUCKETS = [split for split, percent in _PERCENT_BY_SPLIT.items() for _ in range(percent)]
SPLITS = tuple(_PERCENT_BY_SPLIT)


class _HasProblem(Protocol):
    @property
    def problem(self) -> str: ...


def split_of(problem: str) -> str:
    """Return the split of `problem`, from a hash of that name.

    Adding problems therefore reassigns no other problem, and a program and its bugs are always in the same split.
    """
    digest = hashlib.sha256(problem.encode(errors="surrogatepass")).digest()
    return _BUCKETS[int.from_bytes(digest) % len(_BUCKETS)]


def filter_by_split[Item: _HasProblem](items: Iterable[Item], split: str | None) -> list[Item]:
    """Return the `items` (tasks or programs) in `split`, or all of them if `split` is None.

    Raises:
        InputError: If `split` is not in `SPLITS`.
    """
    if split is not None and split not in SPLITS:
        raise InputError(f"unknown split {split!r}: choose from {', '.join(SPLITS)}")
    return [item for item in items if split is None or split_of(item.problem) == split]
