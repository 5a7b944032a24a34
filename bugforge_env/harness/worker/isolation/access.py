"""Restricts what isolated code may do with the test objects that are passed to it."""

from functools import partial
from io import BytesIO, StringIO
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from bugforge_env.harness.worker.isolation.channel import apply_operation
from bugforge_env.harness.worker.isolation.proxies import SPECIAL_METHODS
from bugforge_env.harness.worker.protocol import PROXY_MODULE

_SAFE_MODULES = ("__main__", "builtins", "abc", "enum", "typing", "collections", "collections.abc", PROXY_MODULE)
_SAFE_CLASSES = (object, SimpleNamespace, StringIO, BytesIO)
_CALLABLE_CLASSES = (FunctionType, MethodType, BuiltinFunctionType, partial, type(str.lower), type(int.__add__))
_PUBLIC_SPECIAL_NAMES = ("__name__", "__qualname__", "__doc__", "__dict__")
_FORMAT_METHODS = ("format", "format_map")  # a format string can name any attribute
_OPAQUE_OPERATIONS = frozenset(f"__{name}__" for name in "call get iter next repr str eq ne hash".split())


def _is_safe_object(value: object) -> bool:
    """Return whether `value` is a class of the tests, or an instance of one, that inherits only harmless classes."""
    kind = value if isinstance(value, type) else type(value)
    is_defined_by_tests = kind.__module__ == "__main__" and all(
        base.__module__ in _SAFE_MODULES for base in kind.__mro__
    )
    return is_defined_by_tests or type(value) in _SAFE_CLASSES


def can_export(value: object) -> bool:
    """Return whether `value` may cross by proxy. A function can then only be called, and an iterator advanced."""
    kind = type(value)
    is_operator = kind.__module__ == "operator"
    return _is_safe_object(value) or kind in _CALLABLE_CLASSES or is_operator or hasattr(kind, "__next__")


def check_export(value: object) -> None:
    if not can_export(value):
        raise TypeError(f"a {type(value).__name__} object of the tests cannot be passed to isolated code")


def apply_restricted(operation: str, target: Any, *arguments: Any) -> Any:
    """Call `apply_operation`, unless `operation` could expose a frame, module or namespace of the tests."""
    is_safe = _is_safe_object(target)
    if operation.endswith("attr"):
        name = str.__str__(arguments[0])
        if name.startswith("__"):
            is_allowed = operation == "getattr" and name in _PUBLIC_SPECIAL_NAMES
            is_allowed &= type(target) is FunctionType or (
                is_safe and not (name == "__dict__" and isinstance(target, type))
            )
        else:
            is_read_only = isinstance(target, type) or type(target) is FunctionType
            is_allowed = (is_safe or type(target) is FunctionType) and name not in _FORMAT_METHODS
            is_allowed &= operation == "getattr" or not is_read_only
        if not is_allowed:
            raise AttributeError(f"isolated code has no access to {type(target).__name__}.{name}")
        return apply_operation(operation, target, name, *arguments[1:])
    if operation == "copy" and type(target) is FunctionType:
        return target
    if operation in SPECIAL_METHODS and (is_safe or _is_opaque_operation(operation, target)):
        return apply_operation(operation, target, *arguments)
    if operation == "copy" and is_safe:
        return apply_operation(operation, target, *arguments)
    raise TypeError(f"isolated code cannot apply {operation} to a {type(target).__name__} object of the tests")


def _is_opaque_operation(operation: str, target: object) -> bool:
    """Return whether `operation` reveals no internals of `target`, which may be any class that crosses by name."""
    return not isinstance(target, type) and can_export(target) and operation in _OPAQUE_OPERATIONS
