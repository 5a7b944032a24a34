"""Inspects code objects and the callables that hold them."""

from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, then every code object that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def get_source_file(value: Any) -> str:
    """Return the file that defines a function, code object, class or instance, or "" if it has no Python source."""
    while type(value) in (classmethod, staticmethod, MethodType, partial, property):
        value = value.fget if type(value) is property else value.func if type(value) is partial else value.__func__
    if type(value) not in (FunctionType, CodeType):
        members = vars(value if isinstance(value, type) else type(value)).values()
        value = next((member for member in members if type(member) is FunctionType), None)
    code = getattr(value, "__code__", value)
    return str(code.co_filename) if code else ""
