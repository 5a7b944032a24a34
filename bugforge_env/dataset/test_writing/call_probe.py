"""Runs in the harness with a program, and logs the calls that a test makes to it, or alters their outcomes.

This file is copied into the scratch directory, so it imports only the standard library.
"""

import json
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from datetime import date, timedelta
from enum import Enum
from functools import partial, wraps
from itertools import count
from types import FunctionType
from typing import Any
from zlib import crc32

_UNWRAPPED_METHODS = (
    "__new__",
    "__del__",
    "__hash__",
    "__getattr__",
    "__getattribute__",
    "__setattr__",
    "__annotate_func__",
)
_CONTAINER_TYPES = (list, tuple, deque, set, frozenset, dict)
_MAX_NODES = 1000
_MAX_DEPTH = 40
_MAX_INTEGER_BITS = 1000
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


def instrument(namespace: dict[str, Any], marker: str, comparison_methods: list[str], edits_json: str) -> None:
    """Wrap the functions, methods and constants of a module.

    Args:
        namespace: The module's globals.
        marker: The prefix of each line of the log.
        comparison_methods: The names of the methods for which `self` is an operand, and so part of the call's key.
        edits_json: Maps a call's id to the edits of its outcome. If it is empty, each call is printed as JSON.
    """
    probe = _CallProbe(namespace["__name__"], marker, json.loads(edits_json))
    sys.setrecursionlimit(3 * sys.getrecursionlimit())  # each recursive call passes through a wrapper
    for name, value in list(namespace.items()):
        if getattr(value, "__module__", None) == probe.module_name and callable(value):
            if isinstance(value, type):
                probe.wrap_class(value, comparison_methods)
            elif isinstance(getattr(value, "__wrapped__", value), FunctionType):
                namespace[name] = probe.wrap_function(name, value)
        elif isinstance(value, (int, float, str, *_CONTAINER_TYPES)) and not name.startswith("_"):
            namespace[name] = probe.observe_call(name, partial(namespace.get, name), (), {})


class _CallProbe:
    def __init__(self, module_name: str, marker: str, edits: dict[str, list[Any]]) -> None:
        self.module_name, self._marker, self._edits = module_name, marker, edits
        self._is_in_call = False

    def wrap_class(self, owner: type, comparison_methods: list[str]) -> None:
        for name, member in list(vars(owner).items()):
            label = f"{owner.__name__}.{name}"
            if name in _UNWRAPPED_METHODS or issubclass(owner, Enum):
                continue
            if isinstance(member, FunctionType):
                setattr(owner, name, self.wrap_function(label, member, is_method=name not in comparison_methods))
            elif isinstance(member, staticmethod | classmethod):
                setattr(owner, name, type(member)(self.wrap_function(label, member.__func__)))
            elif isinstance(member, property) and member.fget:
                setattr(owner, name, member.getter(self.wrap_function(label, member.fget, is_method=True)))

    def wrap_function(self, name: str, function: Any, *, is_method: bool = False) -> Callable[..., Any]:
        @wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._is_in_call:
                return function(*args, **kwargs)
            return self.observe_call(name, function, args, kwargs, is_method=is_method)

        for attribute in ("cache_clear", "cache_info"):
            if hasattr(function, attribute):
                setattr(wrapper, attribute, getattr(function, attribute))
        return wrapper

    def observe_call(
        self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *, is_method: bool = False
    ) -> Any:
        """Call `function`, and log or edit its outcome.

        If `is_method`, the key omits `self`, whose attributes may differ between two versions of a program.
        """
        was_in_call, self._is_in_call = self._is_in_call, True
        try:
            arguments = [*args, *kwargs.values()]
            before = list(map(self._take_snapshot, arguments))
            result, error = None, None
            try:
                result = function(*args, **kwargs)
            except Exception as raised:
                error = raised
            after = list(map(self._take_snapshot, arguments))
            key = _compute_digest([name, before[is_method:]])
            outcome = {"result": self._take_snapshot(result), "error": error and [type(error).__name__, str(error)]}
            call = {"name": name, "is_method": is_method, "key": key, **outcome, "before": before, "after": after}
            call_id = _compute_digest(call)
            if not self._edits:
                print(f"\n{self._marker}{json.dumps({'id': call_id, **call})}")
            for (argument_index, *path), operation, operand in self._edits.get(call_id, ()):
                if operation == "raise":
                    error = copy(error) if operand and error else _UnexpectedError()
                    error.args = (operand,)
                elif argument_index is None:
                    result, error = self._apply_edit(result, path, operation, operand, in_place=False), None
                else:
                    self._apply_edit(arguments[argument_index], path, operation, operand, in_place=True)
        finally:
            self._is_in_call = was_in_call
        if error is not None:
            raise error
        if isinstance(result, FunctionType):
            return self.wrap_function(f"{key}()", result)
        if isinstance(result, Iterator) and not self._is_program_object(result):
            return self._observe_iterator(key, result)
        return result

    def _observe_iterator(self, key: str, iterator: Iterator[Any]) -> Iterator[Any]:
        """Yield the items of `iterator`. Each item, and the final `StopIteration`, is observed as a call."""
        with suppress(StopIteration):
            for index in count():
                yield self.observe_call(f"{key}[{index}]", iterator.__next__, (), {})

    def _is_program_object(self, value: object) -> bool:
        return type(value).__module__ == self.module_name and not isinstance(value, Enum | type)

    def _list_children(self, value: Any) -> tuple[str, list[tuple[Any, Any]]] | None:
        """Return the container kind of `value` and its (key, child) pairs, or None if it is not a container."""
        if isinstance(value, dict):
            return "mapping", list(value.items())
        if isinstance(value, set | frozenset):
            return "set", list(enumerate(sorted(value, key=_describe_value)))
        if isinstance(value, _CONTAINER_TYPES):
            return "sequence", list(enumerate(value))
        if self._is_program_object(value):
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
            return "object", [(name, getattr(value, name, None)) for name in names]
        return None

    def _take_snapshot(self, root: object) -> Any:
        """Return `root` as a JSON scalar, or as an object with `kind`, `type` and `text` or `size`, `keys`, `items`."""
        node_counter = count()

        def visit_value(value: Any, depth: int) -> Any:
            value_type, is_within_limits = type(value), next(node_counter) < _MAX_NODES and depth < _MAX_DEPTH
            if (
                value is None
                or value_type in (bool, float, str)
                or (value_type is int and value.bit_length() < _MAX_INTEGER_BITS)
            ):
                return value
            if not is_within_limits or not (container := self._list_children(value)):
                return {
                    "kind": "opaque",
                    "type": value_type.__name__,
                    "text": _describe_value(value) if is_within_limits else "",
                }
            kind, pairs = container
            keys = [_describe_value(key) for key, _ in pairs[:_MAX_NODES]]
            items = [visit_value(item, depth + 1) for _, item in pairs[:_MAX_NODES]]
            return {"kind": kind, "type": value_type.__name__, "size": len(pairs), "keys": keys, "items": items}

        return visit_value(root, 0)

    def _apply_edit(self, value: Any, path: list[int], operation: str, operand: Any, *, in_place: bool) -> Any:
        """Return `value` with the descendant at `path` edited. Mutable containers are copied, unless `in_place`."""
        if not path and operation in ("set", "shift"):
            return operand if operation == "set" else _shift_value(value, operand)
        kind, pairs = self._list_children(value) or ("", [])
        if path:
            key, child = pairs[path[0]]
            pairs[path[0]] = key, self._apply_edit(child, path[1:], operation, operand, in_place=in_place)
        elif operation == "select":
            pairs = [pairs[index] for index in operand]
        elif operation == "rename":
            pairs[operand] = "renamed", pairs[operand][1]
        else:  # "extend": a sequence repeats its last item, so that its items keep their type
            fillers = [(f"extra {number}", pairs[-1][1] if pairs else number) for number in operand]
            pairs += (
                [(key, number) for (key, _), number in zip(fillers, operand, strict=True)] if kind == "set" else fillers
            )
        return _rebuild_container(value, kind, pairs, in_place=in_place)


class _UnexpectedError(Exception):
    """An exception type that no test can name."""


def _rebuild_container(value: Any, kind: str, pairs: list[tuple[Any, Any]], *, in_place: bool) -> Any:
    items = [item for _, item in pairs]
    if isinstance(value, tuple | frozenset):
        fields = getattr(value, "_fields", None)
        return type(value)(items) if fields is None else tuple.__new__(type(value), items)  # type: ignore[type-var]
    value = value if in_place else copy(value)
    if kind == "object":
        for name, item in pairs:
            object.__setattr__(value, name, item)
        return value
    value.clear()
    if kind == "mapping":
        for key, item in pairs:
            value[key] = item
    else:
        (value.update if kind == "set" else value.extend)(items)
    return value


def _shift_value(value: Any, offset: int) -> Any:
    if isinstance(value, Enum):
        others = [member for member in type(value) if member is not value]
        return others[offset % len(others)] if others else None
    try:
        return value + (timedelta(offset) if isinstance(value, date | timedelta) else offset)
    except TypeError, OverflowError:
        return object()


def _describe_value(value: object) -> str:
    try:
        return _ADDRESS.sub("", hex(value) if type(value) is int else repr(value))[:200]
    except Exception:  # raised by the program's own `__repr__`
        return ""


def _compute_digest(value: object) -> str:
    data = json.dumps(value).encode()
    return f"{crc32(data):x}-{len(data)}"
