"""The literal values that make up one input, and their nested structure."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_MAX_RECORD_LENGTH = 4
_TOP_LEVEL_PATH_LENGTH = 2
_ANY_KEY = "*"

ArgumentPath = tuple[object, ...]
"""Two items that identify a parameter or variable, then a key, an index or `"*"` for each level of nesting.

Values with equal paths have the same role, and so share a range and invariants.
"""


class Argument(NamedTuple):
    path: ArgumentPath
    value: Any

    @property
    def is_nested(self) -> bool:
        return len(self.path) > _TOP_LEVEL_PATH_LENGTH


def list_children(argument: Argument) -> list[Argument]:
    """Return the items of `argument` if its value is a container. For a dict, these are its values."""
    path, value = argument
    if isinstance(value, dict):
        return [Argument((*path, key if isinstance(key, str) else _ANY_KEY), item) for key, item in value.items()]
    if isinstance(value, list | tuple | set):
        items, is_indexed = sorted(value, key=repr) if isinstance(value, set) else value, is_record(argument)
        return [Argument((*path, index if is_indexed else _ANY_KEY), item) for index, item in enumerate(items)]
    return []


def replace_children(container: Any, items: list[Any]) -> Any:
    """Return a container of the type of `container` that holds `items`. A dict keeps its keys."""
    return dict(zip(container, items, strict=True)) if isinstance(container, dict) else type(container)(items)


def walk_argument(argument: Argument) -> Iterator[Argument]:
    """Yield `argument` and all of its descendants, in preorder."""
    yield argument
    for child in list_children(argument):
        yield from walk_argument(child)


def is_record(argument: Argument) -> bool:
    """Return whether each index of the sequence `argument` has its own role, as in an edge or a (name, age) pair."""
    path, value = argument
    is_short = len(value) <= _MAX_RECORD_LENGTH and (isinstance(value, tuple) or path[-1] == _ANY_KEY)
    return not isinstance(value, set) and (is_short or (isinstance(value, tuple) and len(set(map(type, value))) > 1))


def format_literal(value: Any) -> str:
    """Return `repr(value)` with the items of sets sorted, so that the text does not depend on the hash seed."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{format_literal(key)}: {format_literal(item)}' for key, item in value.items())}}}"
    if not (isinstance(value, list | tuple | set) and value):
        return repr(value)
    items = list(map(format_literal, value))
    if isinstance(value, set):
        return f"{{{', '.join(sorted(items))}}}"
    return f"[{', '.join(items)}]" if isinstance(value, list) else f"({', '.join(items)}{',' * (len(items) == 1)})"
