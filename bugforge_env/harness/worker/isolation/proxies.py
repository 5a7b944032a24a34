"""Proxies for the objects of the other process."""

from functools import lru_cache
from types import FunctionType
from typing import Any, ClassVar, Protocol

from bugforge_env.harness.worker.protocol import PROXY_MODULE, RICH_COMPARISON_METHODS

_OPERATOR_NAMES = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or".split()
OPERATORS = frozenset(f"__{prefix}{name}__" for name in _OPERATOR_NAMES for prefix in ("", "r", "i"))
_OTHER_NAMES = (
    "call get hash bool len iter next reversed contains getitem setitem delitem enter exit str repr format bytes int "
    "float complex index round trunc floor ceil abs neg pos invert instancecheck subclasscheck fspath"
)
SPECIAL_METHODS = OPERATORS | RICH_COMPARISON_METHODS | {f"__{name}__" for name in _OTHER_NAMES.split()}
_UNHASHABLE = "unhashable"


class Forwarder(Protocol):
    def forward_operation(self, operation: str, target: object, *arguments: object) -> Any:
        """Apply a special method, or "getattr", "setattr", "delattr" or "copy", to the original of `target`."""


class CurrentRun:
    """Proxy classes are cached across runs, so they find the forwarder here."""

    forwarder: ClassVar[Forwarder]


def list_special_methods(kind: type) -> tuple[str, ...]:
    """Return the special methods that `kind` has beyond those of `object`."""
    if kind is FunctionType:
        return "__call__", "__get__", "__repr__"
    names = {name for base in kind.__mro__[:-1] for name in SPECIAL_METHODS.intersection(vars(base))}
    if kind.__hash__ is None:
        names = names - {"__hash__"} | {_UNHASHABLE}
    return tuple(sorted(names | {"__repr__"}))


def _create_method(name: str) -> Any:
    return lambda self, *arguments: CurrentRun.forwarder.forward_operation(name, self, *arguments)


def _forward_call(self: object, /, *arguments: object, **keywords: object) -> Any:
    return CurrentRun.forwarder.forward_operation("__call__", self, arguments, tuple(keywords.items()))


_METHODS = {name: _create_method(name) for name in SPECIAL_METHODS} | {"__call__": _forward_call}
_ATTRIBUTE_METHODS = {f"__{name}__": _create_method(name) for name in ("getattr", "setattr", "delattr")}


@lru_cache(maxsize=256)
def create_proxy_class(name: str, methods: tuple[str, ...]) -> type:
    """Return a class with only those special `methods`, so that `callable` and the ABCs answer as for the original."""
    members: dict[str, Any] = {method: _METHODS[method] for method in methods if method != _UNHASHABLE}
    members.setdefault("__hash__", None if _UNHASHABLE in methods else object.__hash__)
    members |= {
        "__copy__": lambda self: CurrentRun.forwarder.forward_operation("copy", self, False),
        "__deepcopy__": lambda self, _: CurrentRun.forwarder.forward_operation("copy", self, True),
        "__doc__": property(lambda self: CurrentRun.forwarder.forward_operation("getattr", self, "__doc__")),
    }
    return type(name, (_ObjectProxy,), {"__module__": PROXY_MODULE, "__slots__": (), **members, **_ATTRIBUTE_METHODS})


class _ObjectProxy:
    __slots__ = ("__weakref__",)


def is_proxy(value: object) -> bool:
    return issubclass(type(value), _ObjectProxy)


@lru_cache(maxsize=256)
def create_value_subclass(name: str, base: type) -> type:
    """Return a subclass that compares as `base` does, and forwards only its other attributes and its text."""
    members = {method: _METHODS[method] for method in ("__repr__", "__str__")}
    return type(
        name, (base,), {"__module__": PROXY_MODULE, **members, "__getattr__": _ATTRIBUTE_METHODS["__getattr__"]}
    )
