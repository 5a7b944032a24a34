"""The names that the standard library exports. Only `KNOWN_MODULES` are ever imported for inspection."""

import builtins
import re
from functools import cache
from importlib import import_module

KNOWN_MODULES = (
    *"collections typing math functools itertools heapq bisect copy string random operator re statistics".split(),
    *"fractions decimal dataclasses datetime queue enum json time sys os pathlib abc io array builtins".split(),
)
"""In order of preference, for a name that several modules export."""
BUILTIN_SCOPE_NAMES = frozenset(
    (*dir(builtins), "__file__", "__class__", "__builtins__", "__annotations__", "exit", "quit")
)
_STAR_IMPORT_PATTERN = re.compile(r"^[ \t]*from +([\w.]+) +import *\*", re.MULTILINE)


@cache
def get_exported_names(module_name: str) -> frozenset[str]:
    """Return the names that `from module_name import *` binds."""
    module = import_module(module_name)
    return frozenset(getattr(module, "__all__", None) or (name for name in dir(module) if name[0] != "_"))


@cache
def get_module_attributes(module_name: str) -> frozenset[str]:
    return frozenset(dir(import_module(module_name)))


def get_predefined_names(code: str) -> frozenset[str] | None:
    """Return the builtins and the star-imported names of `code`, or None if it star-imports an unknown module."""
    module_names = set(_STAR_IMPORT_PATTERN.findall(code))
    if not module_names.issubset(KNOWN_MODULES):
        return None
    return BUILTIN_SCOPE_NAMES.union(*map(get_exported_names, module_names))
