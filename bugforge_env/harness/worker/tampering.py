"""Reverts the code's replacements of objects that the tests rely on. The tests' own patches are kept."""

from bisect import bisect_left
from collections.abc import Callable
from sys import modules

from bugforge_env.harness.worker.code_objects import get_source_file
from bugforge_env.harness.worker.integrity import IntegrityCheck, Replacement, TestClassSnapshot


class TamperCheck:
    """Watches `library_names` for replacements by the code of `filename`.

    The `frameworks` snapshot is large, so the fork server creates it once.
    """

    def __init__(
        self, library_names: tuple[str, ...], filename: str, frameworks: IntegrityCheck, *, checks_frameworks: bool
    ) -> None:
        self._filename, self._libraries = filename, IntegrityCheck()
        self._frameworks = frameworks if checks_frameworks else IntegrityCheck()
        self._test_classes = IntegrityCheck()
        self._class_snapshots: dict[type, TestClassSnapshot] = {}
        self._namespace: dict[str, object] = {}
        self._tests: list[tuple[int, str]] = []
        for name in library_names:
            if name.partition(".")[0] in modules:
                self._libraries.watch_name(name, frameworks)

    def watch_test_classes(self, namespace: dict[str, object], tests: list[tuple[int, str]]) -> None:
        """Watch the classes that the tests define in `namespace`. `tests` has the unit and name of each test to run."""
        classes = [value for value in namespace.values() if isinstance(value, type) and value.__module__ == "__main__"]
        self._test_classes.watch_owners(classes)
        self._namespace, self._tests = namespace, tests
        self._class_snapshots = {owner: TestClassSnapshot(owner) for owner in classes}

    def _are_test_classes_unchanged(self, unit: int) -> bool:
        """Check only the test of `unit` and the next one, so that a suite's checks take linear time."""
        index = bisect_left(self._tests, (unit, ""))
        for _, test_name in self._tests[index : index + 2]:
            class_name, _, method_name = test_name.partition("[")[0].rpartition(".")
            if not isinstance(owner := self._namespace.get(class_name), type):
                return False
            if not all(
                self._class_snapshots[base].is_unchanged(method_name)
                for base in owner.__mro__
                if base in self._class_snapshots
            ):
                return False
        return True

    def run_load(self, load: Callable[[], None]) -> None:
        """Call `load`, and revert the replacements that it makes."""
        values_before = {(id(item.owner), item.name): item.value for item in self._find_all_replacements()}
        try:
            load()
        finally:
            for item in self._find_all_replacements():
                item.assign_value(values_before.get((id(item.owner), item.name), item.original))

    def revert_libraries(self) -> str:
        """Revert the library attributes that the code replaced with its own objects. Return a message, or ""."""
        return _revert_replacements([item for item in self._libraries.find_replacements() if self._is_from_code(item)])

    def revert_frameworks(self, unit: int | None = None) -> str:
        """Revert replacements in pytest, unittest and the test classes likewise. It takes longer than most tests.

        With the running `unit`, a replaced test is found only once it is the next to run.
        """
        is_unchanged = unit is not None and self._are_test_classes_unchanged(unit)
        in_classes = () if is_unchanged else filter(self._is_from_code, self._test_classes.find_replacements())
        replacements = self._frameworks.find_replacements()
        return _revert_replacements([*(item for item in replacements if not _is_from_harness(item)), *in_classes])

    def _find_all_replacements(self) -> list[Replacement]:
        replacements = (*self._libraries.find_replacements(), *self._frameworks.find_replacements())
        return list({(id(item.owner), item.name): item for item in replacements}.values())

    def _is_from_code(self, item: Replacement) -> bool:
        return item.name.startswith(("__code__", "__unittest_")) or get_source_file(item.value) == self._filename


def _is_from_harness(item: Replacement) -> bool:
    return item.name != "__code__" and getattr(item.value, "__builtins__", None) is globals()["__builtins__"]


def _revert_replacements(replacements: list[Replacement]) -> str:
    if not replacements:
        return ""
    for item in replacements:
        item.assign_value(item.original)
    return f"the code replaced {replacements[0].describe_attribute()}, which the tests rely on"
