"""Imports the code under test from its compiled form, whether or not it is on disk."""

import builtins
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from os import getcwd, sep
from os.path import dirname
from sys import modules
from types import CodeType, FunctionType, ModuleType
from typing import Any

from bugforge_env.harness.worker.code_objects import walk_code
from bugforge_env.harness.worker.protocol import CODE_FILE, TESTS_FILE, Linkage

_BUILTINS = vars(builtins)


def get_filename(directory: str, path: str, on_disk: bool) -> str:
    return f"{directory}/{path}".replace("/", sep) if on_disk else CODE_FILE


class CodeLoader:
    """The meta path finder and loader of the code's module and of its aliases."""

    def __init__(self) -> None:
        self.directory = getcwd()
        self.filename = CODE_FILE
        self.parts: Sequence[CodeType] = ()
        """The module's code objects, to execute in order."""
        self.hooks: dict[str, object] = {}
        """The globals that `parts` need."""
        self.run_load: Callable[[Callable[[], None]], None] = _call_directly
        """Wraps each execution of the module."""
        self._name, self._is_in_package, self._is_on_disk = "", False, False
        self._library_names: frozenset[str] = frozenset()
        self._names: tuple[str, ...] = ()
        sys.meta_path.insert(0, self)

    def configure_module(self, linkage: Linkage, on_disk: bool) -> None:
        """Unload the previous job's module, and serve the module that `linkage` describes."""
        previous_names, self._name, self._names = self._names, linkage.module, (linkage.module, *linkage.aliases)
        for name in previous_names + self._names:
            modules.pop(name, None)
        self._is_in_package, self._is_on_disk = "/" in linkage.path, on_disk
        self.filename = get_filename(self.directory, linkage.path, on_disk)
        self.run_load, self.hooks = _call_directly, {}
        if on_disk and sys.path[0] != self.directory:
            sys.path.insert(0, self.directory)
            self._library_names = frozenset(modules)

    def clear_modules(self) -> None:
        """Unload the tests, the code and its other modules, and empty their globals."""
        names = ["__main__", self._name]
        if self._is_on_disk:
            names += [name for name in modules.keys() - self._library_names if self._is_own_module(modules[name])]
        for name in names:
            if type(module := modules.pop(name, None)) is ModuleType:
                vars(module).clear()
        modules["__main__"] = ModuleType("__main__")

    def _is_own_module(self, module: object) -> bool:
        members = getattr(module, "__dict__", {})
        paths = [members.get("__file__") or "", *members.get("__path__", ())]
        return any(path.startswith(self.directory) for path in paths)

    def load_module(self) -> ModuleType:
        """Import the module. Outside a package, the import system is bypassed, as it is slow in a new fork."""
        if self._is_in_package:
            return import_module(self._name)
        module = modules[self._name] = ModuleType(self._name)
        vars(module)["__file__"] = self.filename
        self.exec_module(module)
        return module

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        spec = ModuleSpec(name, self, origin=self.filename)  # type: ignore[arg-type]
        spec.has_location = True
        if self.filename.endswith("__init__.py"):
            spec.submodule_search_locations = [dirname(self.filename)]
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._names[1:]:
            modules[module.__name__] = import_module(self._name)
        else:
            self.run_load(partial(self.execute_parts, vars(module)))

    def get_code(self, _name: str) -> CodeType:
        """Return the module's code object. `runpy` calls this."""
        return self.parts[-1]

    def execute_parts(self, namespace: dict[str, Any]) -> None:
        namespace.update(self.hooks, __builtins__=_BUILTINS)
        for part in self.parts:
            exec(part, namespace)


def _call_directly(action: Callable[[], None]) -> None:
    action()


def find_entry_point(namespace: dict[str, Any], parameter: str) -> object:
    """Return the argument for an uncalled `check`: the function named `parameter`, or the last one that none calls."""
    if callable(namespace.get(parameter)):
        return namespace[parameter]
    solution_class = namespace.get("Solution")
    members = vars(solution_class) if isinstance(solution_class, type) else namespace
    functions = {
        name: function
        for name, value in members.items()
        if isinstance(function := getattr(value, "__wrapped__", value), FunctionType)
        and function.__globals__ is namespace
        and function.__code__.co_filename != TESTS_FILE
        and not name.startswith("_")
        and name != "main"
    }
    if not functions:
        raise NameError("the code defines no function for `check` to test")
    called_names = {
        called_name
        for name, function in functions.items()
        for code in walk_code(function.__code__)
        for called_name in code.co_names
        if called_name != name
    }
    name = ([name for name in functions if name not in called_names] or list(functions))[-1]
    return getattr(solution_class(), name) if isinstance(solution_class, type) else members[name]
