"""The globals of tests that do not run in the code's own globals."""

import builtins
from collections.abc import Callable, Iterator
from sys import modules
from types import ModuleType
from typing import Any

_BUILTINS = vars(builtins)


class _Placeholder:
    """Replaces any name of code that failed to load, so that its tests can still be counted."""

    def __call__(self, *_: object, **__: object) -> "_Placeholder":
        return self

    def __getattr__(self, name: str) -> "_Placeholder":
        return create_placeholder(name)

    def __iter__(self) -> Iterator[object]:
        return iter(())

    def __mro_entries__(self, _: object) -> tuple[()]:
        return ()


def create_placeholder(name: str) -> _Placeholder:
    if name.startswith("_") or name == "pytestmark":
        raise AttributeError(name)
    return _Placeholder()


def install_placeholder_module(*names: str) -> None:
    module = ModuleType(names[0])
    vars(module)["__getattr__"] = create_placeholder
    modules.update(dict.fromkeys(names, module))


class FallbackBuiltins(dict[str, Any]):
    """The `__builtins__` of tests. `look_up` resolves the names that are no builtins, or raises KeyError."""

    __slots__ = ("look_up", "shadowed")

    def __init__(self, look_up: Callable[[str], object], shadowed: frozenset[str] = frozenset()) -> None:
        """`shadowed` holds the builtin names that `look_up` also resolves."""
        self.look_up, self.shadowed = look_up, shadowed
        # The interpreter reads these without calling `__missing__`.
        self["__build_class__"], self["__import__"] = _BUILTINS["__build_class__"], _BUILTINS["__import__"]
        for name in ("iter", "getattr"):
            if name not in shadowed:
                self[name] = _BUILTINS[name]

    def __missing__(self, name: str) -> Any:
        return _BUILTINS[name] if name in _BUILTINS and name not in self.shadowed else self.look_up(name)

    def use_placeholders(self) -> None:
        self.look_up, self.shadowed = lambda _: _Placeholder(), frozenset()


def create_test_module(fallback: FallbackBuiltins, directory: str) -> ModuleType:
    module = ModuleType("__main__")
    vars(module).update(__builtins__=fallback, __file__=f"{directory}/tests.py")
    return module
