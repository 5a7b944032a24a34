"""Resets the state of libraries between runs, and detects changes after which a process must not be reused."""

import builtins
import sys
from functools import lru_cache
from re import compile as compile_pattern
from sys import modules
from types import ModuleType
from typing import Any

from bugforge_env.harness.worker.protocol import Linkage

_RECURSION_LIMIT = 1100  # Python's default, plus the frames of the harness and of pytest
_RANDOM_SEED = 20270101
_MAX_INT_DIGITS = sys.get_int_max_str_digits()
_IMPORT_CLAUSE = compile_pattern(r"import\b(?:\\\n|.)*")
_IDENTIFIER = compile_pattern(r"\w+")
_BUILTINS, _STDIN = vars(builtins), sys.stdin


def reset_interpreter() -> None:
    """Restore the state that every job starts with, so that equal runs give equal verdicts."""
    sys.setrecursionlimit(_RECURSION_LIMIT)
    sys.set_int_max_str_digits(_MAX_INT_DIGITS)
    sys.argv[:] = [""]
    if "random" in modules:
        modules["random"].seed(_RANDOM_SEED)
    if "numpy.random" in modules:
        modules["numpy.random"].seed(_RANDOM_SEED)
    if decimal := modules.get("decimal"):
        decimal.setcontext(decimal.DefaultContext)


class LoggingState:
    """The settings of all loggers, if `logging` is loaded."""

    def __init__(self) -> None:
        self._logging: Any = modules.get("logging")
        self._settings = {
            logger: (logger.handlers[:], logger.filters[:], logger.level, logger.propagate, logger.disabled)
            for logger in self._list_loggers()
        }
        self._disabled_level = self._logging.root.manager.disable if self._logging else 0

    def _list_loggers(self) -> list[Any]:
        if not (logging := self._logging):
            return []
        return [logging.root, *(item for item in logging.root.manager.loggerDict.values() if hasattr(item, "handlers"))]

    def restore(self) -> None:
        """Undo `basicConfig`, `disable` and any later change to a logger."""
        for logger in self._list_loggers():
            settings = self._settings.get(logger) or ([], [], 0, True, False)
            logger.handlers, logger.filters, logger.level, logger.propagate, logger.disabled = settings
        if self._logging:
            self._logging.disable(self._disabled_level)  # it also clears the cached levels


class LibraryState:
    """The globals of the modules that the jobs of a reused process could change."""

    def __init__(self) -> None:
        self._snapshots: dict[ModuleType, dict[str, Any]] = {}
        self._watched_modules: list[ModuleType] = []
        self._import_key: object = None
        self._logging_state: LoggingState | None = None

    def snapshot_imported_modules(self, code: str, linkage: Linkage) -> None:
        """Record the state of the loaded modules that `code` or its tests import, and so could change."""
        self._logging_state = LoggingState() if "logging" in modules else None
        import_key = "import" in code and _IMPORT_CLAUSE.findall(code), linkage, len(modules)
        if import_key == self._import_key:
            return
        names = {"builtins", *_list_identifiers("\n".join(import_key[0] or ())), *linkage.libraries}
        self._import_key = import_key
        self._watched_modules = [modules[name] for name in names - {linkage.module, "__main__"} if modules.get(name)]
        for module in self._watched_modules:
            if module not in self._snapshots:
                self._snapshots[module] = vars(module).copy()

    def restore_state(self, code: str) -> bool:
        """Reset what the job of `code` changed. Return False if it changed more than can be reset."""
        _BUILTINS.pop("_", None)  # the last result of a doctest example
        if self._logging_state:
            self._logging_state.restore()
        for module in self._watched_modules:
            if vars(module) != (before := self._snapshots[module]):
                if module is builtins or not _is_lazy_initialization(before, vars(module), code):
                    return False
                before.update(vars(module))
        return sys.stdin is _STDIN and not _STDIN.closed  # `exit()` closes it


@lru_cache(maxsize=16)
def _list_identifiers(text: str) -> frozenset[str]:
    return frozenset(_IDENTIFIER.findall(text))


def _is_lazy_initialization(before: dict[str, Any], after: dict[str, Any], code: str) -> bool:
    """Return whether `before` and `after` differ only in names that the library initializes on first use."""
    changed = [name for name, value in after.items() if name not in before or before[name] is not value]
    return before.keys() <= after.keys() and all(
        (name not in before and getattr(after[name], "__name__", "") == f"{after['__name__']}.{name}")  # a submodule
        or (f".{name}" not in code and (before.get(name) is None or "lazy" in type(before[name]).__name__.lower()))
        for name in changed
    )
