"""Records the test functions and test cases that the tests run themselves, so that they are not run again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from sys import modules
from types import FunctionType
from typing import Any

from bugforge_env.harness.worker.code_objects import get_source_file
from bugforge_env.harness.worker.monitor import SKIPPED, Monitor, UnitRecord, is_failure
from bugforge_env.harness.worker.plain_tests import CaseResult, get_case_name, is_test_case, is_test_function

_CO_COROUTINE = 0x80


class TestObserver:
    def __init__(self, monitor: Monitor, namespace: dict[str, Any]) -> None:
        self._monitor, self._namespace = monitor, namespace
        self.records: dict[str, UnitRecord] = {}
        """The record of each test by name: its first failure, or else its last run."""
        self.classes: set[type] = set()
        """The classes of which a test ran, and their bases."""
        self.failure_count = 0
        self._is_in_test = False
        self._wrapped: list[tuple[Any, str, object, object]] = []
        if case_module := modules.get("unittest.case"):
            self._replace_attribute(case_module.TestCase, "run", self._wrap_case_run(case_module.TestCase.run))
            suite_class, name = modules["unittest.suite"].TestSuite, "_addClassOrModuleLevelException"
            self._replace_attribute(suite_class, name, self._wrap_fixture_error(getattr(suite_class, name)))

    def wrap_tests(self, names: tuple[str, ...]) -> None:
        """Wrap the test functions, and the methods of plain test classes, among the globals `names`."""
        main_module = modules["__main__"]
        for name in names:
            value = self._namespace.get(name)
            if is_test_function(name, value, self._monitor):
                self._replace_attribute(main_module, name, self._wrap_function(value, name))
            elif name.startswith("test") and name in self._monitor.plan.decorated_tests and not callable(value):
                self._add_record(name, None)  # its decorator has run it
            elif name.startswith("Test") and isinstance(value, type) and not is_test_case(value):
                for member, method in list(vars(value).items()):
                    if member.startswith("test") and type(method) is FunctionType:
                        self._replace_attribute(value, member, self._wrap_function(method, f"{name}.{member}", value))

    def remove_wrappers(self) -> None:
        self._is_in_test = True
        for owner, name, original, wrapper in reversed(self._wrapped):
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)

    def _replace_attribute(self, owner: Any, name: str, wrapper: object) -> None:
        self._wrapped.append((owner, name, vars(owner)[name], wrapper))
        setattr(owner, name, wrapper)

    @contextmanager
    def _record_test(self, name: str) -> Iterator[None]:
        if self._is_in_test:
            yield
            return
        self._is_in_test = True
        self._monitor.begin_nested_unit()
        try:
            yield
        except BaseException as error:
            self._add_record(name, error)
            raise
        self._add_record(name, None)

    def _add_record(self, name: str, error: BaseException | None) -> None:
        self._is_in_test, record = False, self._monitor.end_nested_unit(error)
        self.failure_count += is_failure(record)
        if not is_failure(self.records.get(name, SKIPPED)):
            self.records[name] = record

    def _wrap_function(self, function: Any, name: str, owner: type | None = None) -> Callable[..., Any]:
        """Return a wrapper that records `function` as the test `name`. `owner` is its class, if it is a method."""

        def add_classes(arguments: tuple[object, ...]) -> None:
            if owner:
                self.classes.update([owner, *(type(arguments[0]).__mro__ if arguments else ())])

        async def run_coroutine(*arguments: object, **keywords: object) -> object:
            add_classes(arguments)
            with self._record_test(name):
                return await function(*arguments, **keywords)

        def run_function(*arguments: object, **keywords: object) -> object:
            add_classes(arguments)
            with self._record_test(name):
                return function(*arguments, **keywords)

        is_coroutine = type(function) is FunctionType and function.__code__.co_flags & _CO_COROUTINE
        return wraps(function)(run_coroutine if is_coroutine else run_function)

    def _wrap_fixture_error(self, add_error: Callable[..., None]) -> Callable[..., None]:
        """Return a wrapper of `add_error`, with which a suite reports a failed class or module fixture."""

        def record_error(suite: Any, result: Any, error: BaseException, name: str, *rest: Any) -> None:
            if not self._is_in_test:
                self._add_record(name, error)
            add_error(suite, result, error, name, *rest)

        return record_error

    def _wrap_case_run(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def run_case(case: Any, result: Any = None) -> Any:
            if self._is_in_test or get_source_file(type(case)) == self._monitor.code.filename:
                return run(case, result)
            result = case.defaultTestResult() if result is None else result
            name, tee = get_case_name(case), _TeeResult(result)
            self.classes.update(type(case).__mro__)
            self._is_in_test = True
            self._monitor.begin_nested_unit()
            try:
                run(case, tee)
            finally:
                self._add_record(name, tee.case_result.pop_error())
            return result

        return run_case


class _TeeResult:
    """Forwards the calls of a `TestCase` both to the tests' `result` and to a `CaseResult`."""

    def __init__(self, result: Any) -> None:
        self._result, self.case_result = result, CaseResult()

    def __getattr__(self, name: str) -> Any:
        original_method = getattr(self._result, name)
        if not name.startswith("add") or not (own_method := getattr(self.case_result, name, None)):
            return original_method
        return lambda *arguments: (own_method(*arguments), original_method(*arguments))[1]
