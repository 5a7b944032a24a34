"""Approximate types. They rank edits and filter out implausible ones; correctness never depends on them."""

from enum import StrEnum


class Kind(StrEnum):
    """The inferred type of an expression or variable."""

    UNKNOWN = "unknown"
    NUMBER = "number"
    BOOL = "bool"
    STRING = "string"
    LIST = "list"
    TUPLE = "tuple"
    DICT = "dict"
    SET = "set"
    COLLECTION = "collection"
    """Indexed, iterated or passed to `len`, but of unknown type."""
    NONE = "none"
    FUNCTION = "function"


COLLECTION_KINDS = frozenset({Kind.STRING, Kind.LIST, Kind.TUPLE, Kind.DICT, Kind.SET, Kind.COLLECTION})
MAYBE_COLLECTION = COLLECTION_KINDS | {Kind.UNKNOWN}
MAYBE_NUMBER = frozenset({Kind.NUMBER, Kind.UNKNOWN})


def _compute_similarity(first: Kind, second: Kind) -> float:
    if Kind.UNKNOWN in (first, second):
        return 0.8 if first is second else 0.5
    if first is second:
        return 1.0
    if first in COLLECTION_KINDS and second in COLLECTION_KINDS:
        return 0.8 if Kind.COLLECTION in (first, second) else 0.3
    return 0.0


KIND_SIMILARITY = {first: {second: _compute_similarity(first, second) for second in Kind} for first in Kind}
"""How well a value of one kind substitutes for a value of another, from 0 (incompatible) to 1."""
