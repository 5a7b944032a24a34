"""The types that cross between the two processes by value. Their modules are imported only when one is decoded."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple


class ValueType(NamedTuple):
    split: Callable[[Any], list[Any]]
    """Return the arguments of `build`. For a mutable type, these exclude the contents."""
    build: Callable[..., Any] | None = None
    """Called with the class, or a subclass of it, and the arguments. By default the class is called with them."""
    get_contents: Callable[[Any], list[Any]] | None = None
    """For a mutable type."""
    set_contents: Callable[[Any, list[Any]], object] | None = None
    is_binary: bool = False
    """Whether `get_contents` returns a single new `bytes` object, which is compared by value."""


def _get_attributes(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _split_nothing(_: object) -> list[Any]:
    return []


def _split_text(value: object) -> list[Any]:
    return [str(value)]


def _describe_mapping(base: Any, split: Callable[[Any], list[Any]] = _split_nothing) -> ValueType:
    def set_contents(mapping: Any, items: list[Any]) -> None:
        replacement = dict(zip(items, items[len(items) // 2 :], strict=False))
        base.clear(mapping)
        base.update(mapping, replacement)

    return ValueType(split, None, lambda mapping: [*base.keys(mapping), *base.values(mapping)], set_contents)


def _describe_collection(base: Any, extend: Any, split: Callable[[Any], list[Any]] = _split_nothing) -> ValueType:
    def set_contents(collection: Any, items: list[Any]) -> None:
        replacement = set(items) if base is set else items
        base.clear(collection)
        extend(collection, replacement)

    return ValueType(split, None, lambda collection: list(base.__iter__(collection)), set_contents)


def _set_bytes(target: Any, contents: list[Any]) -> None:
    target[:] = (
        contents[0] if isinstance(target, bytearray) else import_module("array").array(target.typecode, *contents)
    )


def _get_dtype(text: str) -> Any:
    if (dtype := import_module("numpy").dtype(text)).hasobject or dtype.kind == "V":
        raise TypeError(f"an array of dtype {text} cannot be copied")
    return dtype


def _set_array(array: Any, contents: list[Any]) -> None:
    array[...] = import_module("numpy").frombuffer(contents[0], array.dtype).reshape(array.shape)


def _build_time(kind: Any, fold: int, *fields: object) -> object:
    return kind(*fields, fold=fold)


_TIME_FIELDS = ("hour", "minute", "second", "microsecond", "tzinfo")
VALUE_TYPES: dict[tuple[str, str], ValueType] = {
    ("builtins", "list"): _describe_collection(list, list.extend),
    ("builtins", "set"): _describe_collection(set, set.update),
    ("collections", "deque"): _describe_collection(deque, deque.extend, lambda value: [(), value.maxlen]),
    ("builtins", "dict"): _describe_mapping(dict),
    ("collections", Counter.__name__): _describe_mapping(dict),
    ("collections", defaultdict.__name__): _describe_mapping(dict, _get_attributes("default_factory")),
    ("collections", OrderedDict.__name__): _describe_mapping(OrderedDict),
    ("builtins", "bytearray"): ValueType(
        _split_nothing, None, lambda value: [bytes(value)], _set_bytes, is_binary=True
    ),
    ("array", "array"): ValueType(
        _get_attributes("typecode"), None, lambda value: [value.tobytes()], _set_bytes, is_binary=True
    ),
    ("numpy", "ndarray"): ValueType(
        lambda array: [array.shape, _get_dtype(array.dtype.str).str],
        lambda kind, shape, dtype: kind(shape, _get_dtype(dtype)),
        lambda array: [import_module("numpy").asarray(array).tobytes()],
        _set_array,
        is_binary=True,
    ),
    ("numpy", "generic"): ValueType(
        lambda value: [value.dtype.str, value.tobytes()],
        lambda _, dtype, data: import_module("numpy").frombuffer(data, _get_dtype(dtype))[0],
    ),
    ("builtins", "int"): ValueType(lambda value: [int.__int__(value)]),
    ("builtins", "float"): ValueType(lambda value: [float.__float__(value)]),
    ("builtins", "complex"): ValueType(lambda value: [complex.__complex__(value)]),
    ("builtins", "str"): ValueType(lambda value: [str.__str__(value)]),
    ("builtins", "bytes"): ValueType(lambda value: [bytes.__bytes__(value)]),
    ("builtins", "tuple"): ValueType(lambda value: [tuple(tuple.__iter__(value))]),
    ("builtins", "frozenset"): ValueType(lambda value: [tuple(frozenset.__iter__(value))]),
    ("builtins", "range"): ValueType(_get_attributes("start", "stop", "step")),
    ("builtins", "slice"): ValueType(_get_attributes("start", "stop", "step")),
    ("builtins", "dict_keys"): ValueType(lambda view: [tuple(view)], lambda _, keys: dict.fromkeys(keys).keys()),
    ("builtins", "dict_items"): ValueType(lambda view: [tuple(view)], lambda _, items: dict(items).items()),
    ("builtins", "dict_values"): ValueType(
        lambda view: [tuple(view)], lambda _, items: dict(enumerate(items)).values()
    ),
    ("decimal", "Decimal"): ValueType(lambda value: [import_module("decimal").Decimal.__str__(value)]),
    ("fractions", "Fraction"): ValueType(_get_attributes("numerator", "denominator")),
    ("datetime", "datetime"): ValueType(_get_attributes("fold", "year", "month", "day", *_TIME_FIELDS), _build_time),
    ("datetime", "time"): ValueType(_get_attributes("fold", *_TIME_FIELDS), _build_time),
    ("datetime", "date"): ValueType(_get_attributes("year", "month", "day")),
    ("datetime", "timedelta"): ValueType(_get_attributes("days", "seconds", "microseconds")),
    ("datetime", "timezone"): ValueType(lambda zone: list(zone.__getinitargs__())),
    ("zoneinfo", "ZoneInfo"): ValueType(_get_attributes("key")),
    ("pathlib", "PosixPath"): ValueType(_split_text),
    ("pathlib", "PurePosixPath"): ValueType(_split_text),
    ("pathlib", "PureWindowsPath"): ValueType(_split_text),
    ("uuid", "UUID"): ValueType(_split_text),
    ("re", "Pattern"): ValueType(
        _get_attributes("pattern", "flags"), lambda _, *parts: import_module("re").compile(*parts)
    ),
}
"""Keyed by module and class name."""
NAMED_CLASSES = frozenset(
    {*VALUE_TYPES, ("builtins", "bool"), ("builtins", "object"), ("builtins", "type"), ("types", "NoneType")}
)
"""The classes that the test process accepts by name from the code's process."""


def find_value_type(kind: type) -> tuple[tuple[str, str], bool] | None:
    """Return the `VALUE_TYPES` key of `kind` or its nearest base, and whether `kind` is a subclass of that type."""
    for base in kind.__mro__:
        if (key := (base.__module__, base.__name__)) in VALUE_TYPES:
            return key, base is not kind and key != ("numpy", "generic")
    return None
