"""Snapshots of the modules and classes that tests rely on, to find and revert replaced attributes."""

from collections.abc import Iterable, Iterator
from operator import attrgetter, is_
from sys import modules
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

MISSING = object()
_BUILTIN_NAMES = frozenset(vars(modules["builtins"]))
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_FRAMEWORK_PREFIXES = ("_pytest", "pytest", "pluggy", "unittest.case", "unittest.async_case", "contextlib")
_CONTROL_PREFIXES = ("__getattr", "__setattr__", "__unittest_", "__test__", "pytestmark")
_get_code = attrgetter("__code__")


class Replacement(NamedTuple):
    """An attribute whose `value` is no longer `original`. Either may be MISSING."""

    owner: Any
    name: str
    original: object
    value: object

    def describe_attribute(self) -> str:
        return self.name if self.owner is modules else f"{self.owner.__name__}.{self.name}"

    def assign_value(self, value: object) -> None:
        if self.owner is modules:
            modules[self.name] = value
        elif value is MISSING:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


def _is_constant(value: object) -> bool:
    """Return whether `value` is of a type that libraries never rebind, unlike state such as `sys.stdout`."""
    return callable(value) or isinstance(value, (ModuleType, float, classmethod, property))


class _Snapshot:
    """The attributes of one module or class."""

    def __init__(self, owner: Any) -> None:
        self._owner, self._live_attributes = owner, vars(owner)
        self._originals = dict(self._live_attributes)
        self._values = list(self._originals.values())
        self._functions = [value for value in self._values if type(value) is FunctionType]
        self._codes = list(map(_get_code, self._functions))

    def find_replacements(self) -> Iterator[Replacement]:
        if not all(map(is_, map(_get_code, self._functions), self._codes)):
            for function, code in zip(self._functions, self._codes, strict=True):
                if function.__code__ is not code:
                    yield Replacement(function, "__code__", code, function.__code__)
        if len(self._live_attributes) == len(self._values) and all(
            map(is_, self._live_attributes.values(), self._values)
        ):
            return
        for name in sorted(self._live_attributes.keys() | self._originals.keys(), key=str):
            original, value = self._originals.get(name, MISSING), self._live_attributes.get(name, MISSING)
            if value is not original and (
                self._is_shadowing_name(name) if original is MISSING else _is_constant(original)
            ):
                yield Replacement(self._owner, name, original, value)

    def _is_shadowing_name(self, name: str) -> bool:
        """Return whether a new attribute `name` hides an inherited one or a builtin, or controls a test framework."""
        if not isinstance(self._owner, type):
            return name in _BUILTIN_NAMES
        inherited = (vars(base).get(name) for base in self._owner.__mro__[1:])
        return name.startswith(_CONTROL_PREFIXES) or any(map(_is_constant, inherited))


class TestClassSnapshot:
    """The attributes of a test class. Checking them for one test takes no longer if the class has more tests."""

    def __init__(self, owner: type) -> None:
        self._live_attributes = vars(owner)
        self._originals = {name: (value, getattr(value, "__code__", None)) for name, value in vars(owner).items()}
        self._shared_names = [name for name in self._originals if not name.startswith("test")]

    def is_unchanged(self, test_name: str) -> bool:
        """Return whether no attribute was added, and none that the test `test_name` uses was replaced."""
        live, originals = self._live_attributes, self._originals
        return next(reversed(live), "") == next(reversed(originals), "") and all(
            live.get(name, MISSING) is (value := originals[name][0])
            and getattr(value, "__code__", None) is originals[name][1]
            for name in (*self._shared_names, test_name)
            if name in originals
        )


class IntegrityCheck:
    """Finds the watched attributes that were replaced since they were first watched."""

    def __init__(self) -> None:
        self._snapshots: dict[int, _Snapshot] = {}
        self._attributes: list[tuple[Any, str, object]] = []
        self._modules: dict[str, ModuleType] = {}

    @classmethod
    def watch_frameworks(cls) -> "IntegrityCheck":
        """Watch the loaded modules of pytest and unittest, with their classes."""
        check = cls()
        for name in [name for name in modules if name.startswith(_FRAMEWORK_PREFIXES)]:
            check.watch_module(modules[name])
        return check

    def watch_owners(self, owners: Iterable[Any], cache: "IntegrityCheck | None" = None) -> None:
        """Watch all attributes of each module or class in `owners`, reusing the snapshots of `cache`."""
        for owner in owners:
            if id(owner) not in self._snapshots:
                self._snapshots[id(owner)] = (cache and cache._snapshots.get(id(owner))) or _Snapshot(owner)

    def watch_module(self, module: ModuleType, cache: "IntegrityCheck | None" = None) -> None:
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        mutable = [kind for kind in classes if kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE]
        self.watch_owners([module, *(kind for kind in mutable if kind.__module__ == module.__name__)], cache)

    def watch_name(self, dotted_name: str, cache: "IntegrityCheck | None" = None) -> None:
        """Watch a name of a loaded module, such as `math.isclose`. If it is written in Python, watch its module too."""
        root, *path = dotted_name.split(".")
        owner = self._modules[root] = modules[root]
        for name in path:
            if not _is_constant(value := vars(owner).get(name)):
                return
            self._attributes.append((owner, name, value))
            if not isinstance(value, ModuleType):
                defining_module = modules.get(getattr(value, "__module__", None) or "")
                if (
                    defining_module
                    and root != "builtins"
                    and isinstance(getattr(value, "__wrapped__", value), (FunctionType, type))
                ):
                    self.watch_module(defining_module, cache)
                return
            owner = value

    def find_replacements(self) -> list[Replacement]:
        replacements = [item for snapshot in self._snapshots.values() for item in snapshot.find_replacements()]
        for owner, name, original in self._attributes:
            if (value := vars(owner).get(name, MISSING)) is not original and id(owner) not in self._snapshots:
                replacements.append(Replacement(owner, name, original, value))
        for name, module in self._modules.items():
            if modules.get(name) is not module:
                replacements.append(Replacement(modules, name, module, modules.get(name, MISSING)))
        return replacements
