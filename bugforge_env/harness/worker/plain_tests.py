"""Collects and runs plain `test_*` functions and unittest classes, without pytest."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from itertools import groupby
from sys import _getframe, exception, modules
from types import CoroutineType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

from bugforge_env.harness.worker.code_objects import get_source_file
from bugforge_env.harness.worker.failures import FrameworkSkip, is_skip, select_primary_error
from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.protocol import PROXY_MODULE

_MAX_WRAPPERS = 100
_OPTIONAL_MARKS = ("__unittest_skip__", "__unittest_expecting_failure__")


class CollectedTest(NamedTuple):
    name: str
    is_optional: bool
    """Whether the test is marked to be skipped or as an expected failure."""
    item: Any


def is_test_function(name: str, value: object, monitor: Monitor) -> bool:
    return name.startswith("test") and is_written_as_test(name, value, monitor)


def is_written_as_test(name: str, value: Any, monitor: Monitor) -> bool:
    """Return whether `value` is a function of the tests, and neither a helper nor a function of the code."""
    if name in monitor.plan.helpers or not callable(value) or isinstance(value, type):
        return False
    for _ in range(_MAX_WRAPPERS):
        if type(value).__module__ == PROXY_MODULE or "__wrapped__" not in getattr(value, "__dict__", ()):
            break
        value = value.__wrapped__
    return type(value) in (FunctionType, MethodType, partial) and get_source_file(value) != monitor.code.filename


def is_test_case(value: object) -> bool:
    case_module = modules.get("unittest.case")
    return bool(case_module and isinstance(value, type) and issubclass(value, case_module.TestCase))


def is_defined_by_code(kind: type, monitor: Monitor) -> bool:
    return kind.__module__ != "__main__" and get_source_file(kind) == monitor.code.filename


def get_case_name(case: Any) -> str:
    return str(case.id()).removeprefix("__main__.")


def call_test(function: Callable[..., object], **arguments: object) -> None:
    result = function(**arguments)
    if isinstance(result, CoroutineType):
        import_module("asyncio").run(result)
    elif isinstance(result, GeneratorType):
        raise TypeError("a test with `yield` in it would never run")


def detect_silent_stops(monitor: Monitor) -> None:
    """Make it a violation to raise unittest's private `_ShouldStop`, which unittest counts as a pass."""
    case_module = modules.get("unittest.case")

    def check_caller(*_: object) -> None:
        if _getframe(1).f_globals is not vars(case_module):
            monitor.violation = "the code tried to stop the test early"

    if stop_exception := getattr(case_module, "_ShouldStop", None):
        stop_exception.__init__ = check_caller


class PlainFramework:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect_tests(self, module: ModuleType, excluded: Collection[type]) -> list[CollectedTest]:
        """List the tests of `module`, except those of the `excluded` classes."""
        monitor, members = self._monitor, list(vars(module).items())
        if monitor.plan.sorts_classes:
            members.sort(key=lambda member: member[0] if is_test_case(member[1]) else "")
        load_tests = vars(module).get("load_tests")
        has_loader = callable(load_tests) and get_source_file(load_tests) != monitor.code.filename
        tests = []
        for name, value in members:
            if is_test_function(name, value, monitor):
                tests.append(CollectedTest(name, is_optional=False, item=value))
            elif has_loader or not is_test_case(value) or value in excluded:
                continue
            elif value.__module__.partition(".")[0] != "unittest" and not is_defined_by_code(value, monitor):
                tests += _flatten_suite(import_module("unittest").TestLoader().loadTestsFromTestCase(value))
        if has_loader:
            loaded = _flatten_suite(import_module("unittest").TestLoader().loadTestsFromModule(module))
            tests += [test for test in loaded if type(test.item) not in excluded]
        return tests

    def run_tests(self, tests: list[tuple[int, Any]]) -> None:
        """Run each (unit, item) pair of `tests`, under the warning filter that unittest's runner sets."""
        warnings = modules.get("warnings")
        with warnings.catch_warnings(action="default") if warnings else nullcontext():
            for are_cases, group in groupby(tests, lambda test: is_test_case(type(test[1]))):
                if are_cases:
                    self._run_cases(group)
                else:
                    for unit, function in group:
                        self._monitor.run_unit(unit, call_test, function)

    def detects_canary_failure(self) -> bool:
        """Return whether a canary test fails, as it must. Plain functions have no framework to hide a failure."""
        if not (case_module := modules.get("unittest.case")):
            return True
        case_module.FunctionTestCase(lambda: case_module.TestCase().assertEqual(0, 1)).run(result := CaseResult())
        return isinstance(result.pop_error(), AssertionError)

    def _run_cases(self, cases: Iterable[tuple[int, Any]]) -> None:
        """Run `cases` in a unittest suite, so that class and module fixtures run in the unit of the adjacent test."""
        monitor, result = self._monitor, CaseResult()

        def iterate_cases(_: object) -> Iterator[Any]:
            for unit, case in cases:
                monitor.end_unit(result.pop_error())
                if monitor.begin_unit(unit):
                    yield case

        suite = type("Suite", (modules["unittest"].TestSuite,), {"__iter__": iterate_cases, "_cleanup": False})()
        while True:
            try:
                suite.run(result)
                return monitor.end_unit(result.pop_error())
            except BaseException as error:  # a timeout in a fixture, or KeyboardInterrupt
                result.pop_error()
                monitor.end_unit(error)


def _flatten_suite(suite: Any) -> Iterator[CollectedTest]:
    for test in suite:
        if not is_test_case(type(test)):
            yield from _flatten_suite(test)
            continue
        owners = test, getattr(test, test._testMethodName, None)
        is_optional = any(getattr(owner, mark, False) for owner in owners for mark in _OPTIONAL_MARKS)
        yield CollectedTest(get_case_name(test), is_optional, test)


class CaseResult:
    """The part of `unittest.TestResult` that test cases and suites call."""

    failfast = shouldStop = _testRunEntered = _moduleSetUpFailed = False
    _previousTestClass = None

    def __init__(self) -> None:
        self._errors: list[BaseException] = []
        self._fixture_error: BaseException | None = None
        self._has_passed = False

    def pop_error(self) -> BaseException | None:
        """Return and clear the exception of the test since the last call, or return None if it passed."""
        errors, has_passed = self._errors, self._has_passed
        self._errors, self._has_passed = [], False
        if errors:
            return select_primary_error(errors)
        return None if has_passed else self._fixture_error or AssertionError("the test did not run to its end")

    def addSuccess(self, _: object) -> None:
        self._has_passed = True

    def addError(self, test: object, info: Any) -> None:
        self._add_error(test, info[1])

    addFailure = addError

    def addSubTest(self, test: object, _: object, info: Any) -> None:
        if info:
            self._add_error(test, info[1])

    def addSkip(self, test: object, _: str) -> None:
        error = exception()
        self._add_error(test, error if error and is_skip(error) else FrameworkSkip())

    def addExpectedFailure(self, test: object, _: object) -> None:
        self._add_error(test, FrameworkSkip())

    def addUnexpectedSuccess(self, test: object) -> None:
        self._add_error(test, AssertionError("the test passed, but is marked as an expected failure"))

    def _add_error(self, test: object, error: BaseException) -> None:
        self._errors.append(error)
        if not is_test_case(type(test)):  # a fixture failed, so the suite skips the other tests of its scope
            self._fixture_error = error

    def startTest(self, *_: object) -> None:
        pass

    stopTest = addDuration = startTest
