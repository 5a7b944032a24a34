"""Collects and runs tests with the real pytest."""

import os
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from bugforge_env.harness.worker.failures import FrameworkSkip, is_skip, omit_traceback, select_primary_error
from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.plain_tests import CollectedTest, call_test, is_defined_by_code, is_written_as_test
from bugforge_env.harness.worker.pytest_replay import RecordedCollection, Replay

# Of pytest's own plugins, those that provide no fixture.
_UNUSED_PLUGINS = (
    "faulthandler lfplugin nfplugin pastebin setuponly setupplan stepwise "
    "terminal terminalprogress threadexception unraisableexception"
)
_ARGUMENTS = [
    *("--assert=plain", "--capture=no", "--noconftest"),
    *("-c", os.devnull, "--rootdir=.", "--disable-plugin-autoload"),
    *(f"-pno:{name}" for name in _UNUSED_PLUGINS.split()),
]
_MAX_SESSION_RUNS = 60  # a session keeps the fixtures of every run, and searches them all


class PytestFramework:
    """Starting pytest takes longer than most tests, so the fork server starts one session and runners inherit it."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._errors: list[BaseException] = []
        self._has_passed = False
        self._session: Any = None
        self._module: Any = None
        self._run_count = 0
        self._recordings: dict[object, RecordedCollection | None] = {}
        """For the plan and linkage of each job that this process has run: its collection, if it can be replayed."""
        self._replay: Replay | None = None

    @property
    def is_reusable(self) -> bool:
        """Whether the session can run another job. It cannot if a run ended before its fixtures were torn down."""
        return not self._session or (self._run_count < _MAX_SESSION_RUNS and not self._session._setupstate.stack)

    def run_in_session(self, action: Callable[[], object]) -> None:
        """Call `action` inside a pytest session, unless pytest fails to start. The code loads only afterwards."""
        if self._session:
            action()
            return
        pytest: Any = import_module("pytest")
        framework, first_hook = self, pytest.hookimpl(tryfirst=True)

        class Plugin:
            @first_hook  # type: ignore[untyped-decorator]
            def pytest_collection(self, session: Any) -> bool:
                framework._session = session
                try:
                    action()
                finally:
                    framework._session = None
                return True

            @first_hook  # type: ignore[untyped-decorator]
            def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool:
                """Call the test as pytest's own hook does, except that a coroutine is awaited."""
                call_test(
                    pyfuncitem.obj, **{name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
                )
                return True

            @pytest.hookimpl(wrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
            def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, Any]:
                report = yield
                framework._add_report(report, call.excinfo and call.excinfo.value)
                return report

        pytest.main(list(_ARGUMENTS), plugins=[Plugin()])

    def _add_report(self, report: Any, error: BaseException | None) -> None:
        if report.failed:
            self._errors.append(error or AssertionError(str(report.longrepr)))
        elif error and is_skip(error):
            self._errors.append(error)
        elif report.skipped or hasattr(report, "wasxfail"):
            self._errors.append(FrameworkSkip())
        elif report.when == "call":
            self._has_passed = True

    def collect_tests(self, module: ModuleType, excluded: Collection[type]) -> list[CollectedTest]:
        """List the tests of `module`, except those of the `excluded` classes."""
        monitor, job, self._replay = self._monitor, self._monitor.job, None
        may_replay = job.reuses_process and job.boundary is None and monitor.is_loaded and not excluded
        may_replay = (
            may_replay and "PYTEST_" not in job.code and b"PYTEST_" not in job.plan
        )  # variables that pytest sets
        key = job.plan, job.linkage
        tests = None
        if may_replay and key not in self._recordings:
            self._recordings[key], tests = None, self._collect_with_pytest(module, excluded)
            with suppress(Exception):  # the tests need pytest
                self._recordings[key] = RecordedCollection(module, tests)
        if may_replay and (recording := self._recordings[key]):
            with suppress(Exception):  # this edit has changed the tests, so pytest collects them
                tests, self._replay = recording.collect_tests(module), Replay(module, monitor)
        return self._collect_with_pytest(module, excluded) if tests is None else tests

    def _collect_with_pytest(self, module: ModuleType, excluded: Collection[type]) -> list[CollectedTest]:
        session = self._session
        self._run_count += 1
        self._module = import_module("pytest").Module.from_parent(session, path=session.path / "tests.py")
        self._module._getobj = lambda: module
        session.items = items = list(self._collect_items(self._module, excluded))
        return [
            CollectedTest(item.nodeid.partition("::")[2].replace("::", "."), _is_optional(item), item) for item in items
        ]

    def _collect_items(self, parent: Any, excluded: Collection[type]) -> Iterator[Any]:
        for node in parent.collect():
            if not hasattr(node, "runtest"):
                if node.obj not in excluded and not is_defined_by_code(node.obj, self._monitor):
                    yield from self._collect_items(node, excluded)
            elif node.cls or is_written_as_test(node.originalname, node.obj, self._monitor):
                yield node

    def detects_canary_failure(self) -> bool:
        """Return whether a canary test fails, as it must."""

        def test_canary() -> None:
            raise AssertionError

        item = import_module("pytest").Function.from_parent(self._module, name="test_canary", callobj=test_canary)
        return self._run_item(item, None) is not None

    def run_tests(self, tests: list[tuple[int, Any]]) -> None:
        """Run each (unit, item) pair of `tests`."""
        if self._replay:
            self._replay.run_tests(tests)
            return
        for index, (unit, item) in enumerate(tests, 1):
            if self._monitor.begin_unit(unit):
                self._monitor.end_unit(self._run_item(item, tests[index][1] if index < len(tests) else None))

    def _run_item(self, item: Any, next_item: Any) -> BaseException | None:
        self._errors, self._has_passed = [], False
        item.repr_failure = item._repr_failure_py = omit_traceback
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        except BaseException as error:  # such as pytest.exit()
            return error
        if self._errors:
            return select_primary_error(self._errors)
        return None if self._has_passed else AssertionError("the test did not run to its end")


def _is_optional(item: Any) -> bool:
    marks = (mark for mark in item.iter_markers() if mark.name in ("skip", "skipif", "xfail"))
    return any(mark.name == "skip" or any(mark.args or [mark.kwargs.get("condition", True)]) for mark in marks)
