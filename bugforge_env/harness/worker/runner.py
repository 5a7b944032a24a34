"""Runs one job: it loads the code, executes the steps of the tests, and then runs their test functions."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from marshal import loads
from os import close
from sys import modules
from time import process_time
from types import ModuleType
from typing import Any, Protocol

from bugforge_env.harness.worker.comparisons import ComparisonHooks
from bugforge_env.harness.worker.libraries import LibraryState, reset_interpreter
from bugforge_env.harness.worker.local_code import LocalCode
from bugforge_env.harness.worker.monitor import Monitor, MonitoredCode
from bugforge_env.harness.worker.observer import TestObserver
from bugforge_env.harness.worker.plain_tests import CollectedTest, PlainFramework, detect_silent_stops
from bugforge_env.harness.worker.protocol import (
    FIRST_STEP,
    INVALID_TESTS,
    PYTEST_SESSION,
    VIOLATION,
    Job,
    Linkage,
    Plan,
    PlanStep,
    SharedMemoryBuffer,
)
from bugforge_env.harness.worker.pytest_plugin import PytestFramework
from bugforge_env.harness.worker.steps import StepRunner
from bugforge_env.harness.worker.tampering import TamperCheck
from bugforge_env.harness.worker.wildcards import WildcardDetector
from bugforge_env.sandbox.kernel import limit_resources

_MAX_REUSED_CPU_SECONDS = 30
_MAX_CACHED_PLANS = 32  # the environments of a vector environment take turns
_WARM_UP_COUNT, _PYTEST_WARM_UP_COUNT = 10, 2


class CodeUnderTest(MonitoredCode, Protocol):
    tamper_check: TamperCheck | None

    def snapshot_frameworks(self) -> None: ...

    def start_job(self, job: Job, plan: Plan, linkage: Linkage) -> None: ...

    def create_test_module(self) -> ModuleType:
        """Run the unit LOAD, and return the module whose globals the tests run in."""

    def find_entry_point(self, parameter: str) -> object: ...

    def run_script(self, stdin: str = "") -> str: ...

    def check_tampering(self) -> None: ...

    def stop_job(self) -> None: ...


@lru_cache(maxsize=_MAX_CACHED_PLANS)
def _load_plan(data: bytes) -> Plan:
    steps, *rest = loads(data)
    return Plan(tuple(map(PlanStep._make, steps)), *rest)


class SuiteJobRunner:
    def __init__(self, buffer: SharedMemoryBuffer, settings: dict[str, Any]) -> None:
        self._buffer, self._warm_up_job = buffer, settings.get("warm_up_job", b"")
        self._monitor = Monitor(buffer)
        self._pytest = PytestFramework(self._monitor) if PYTEST_SESSION in settings["preload"] else None
        self._framework = self._pytest or PlainFramework(self._monitor)
        self._comparisons, self._libraries = ComparisonHooks(self._monitor), LibraryState()
        detect_silent_stops(self._monitor)
        self._code = self._create_code(settings)
        if not self._warm_up_job:
            self._code.snapshot_frameworks()
        self._needs_limits = not self._warm_up_job
        self._plan: Plan
        sys.dont_write_bytecode = True

    def _create_code(self, settings: dict[str, Any]) -> CodeUnderTest:
        return LocalCode(self._monitor)

    def warm_up(self, serve: Callable[[], object]) -> None:
        """Run the warm-up job, so that each fork need not specialize the same code again. Then call `serve`."""
        for _ in range(_PYTEST_WARM_UP_COUNT if self._pytest else _WARM_UP_COUNT):
            self._buffer.write_job(self._warm_up_job)
            self.run_job()
            self._buffer.drain_records()
            _load_plan.cache_clear()
        self._needs_limits = True
        # Freeing these would make each fork write to all their pages.
        _retained = modules["__main__"], self._monitor.job, self._plan, vars(self._code).copy()

        def snapshot_and_serve() -> None:
            self._code.snapshot_frameworks()
            serve()

        self._run_in_session(snapshot_and_serve)

    def _run_in_session(self, action: Callable[[], object]) -> None:
        if self._pytest:
            self._pytest.run_in_session(action)
        else:
            action()

    def run_job(self, pipes: tuple[int, ...] = ()) -> bool:
        """Run the job in the buffer. Return True if this process may run another."""
        job = Job(*loads(self._buffer.read_job()))
        linkage = Linkage._make(job.linkage)
        if not job.reuses_process:
            for pipe in pipes:
                close(pipe)
        if not self._prepare_job(job, linkage):
            return False
        reset_interpreter()
        if job.reuses_process:
            self._libraries.snapshot_imported_modules(job.code, linkage)
        self._run_in_session(partial(self._run_tests, job, linkage))
        is_reusable = job.reuses_process and (not self._pytest or self._pytest.is_reusable)
        return is_reusable and process_time() < _MAX_REUSED_CPU_SECONDS and self._libraries.restore_state(job.code)

    def _prepare_job(self, job: Job, linkage: Linkage) -> bool:
        """Set the resource limits, and import the libraries before any timeout starts."""
        if self._needs_limits:
            self._needs_limits = False
            limit_resources(
                job.memory_mb, int(job.total_seconds) + 1 + job.reuses_process * 3 * _MAX_REUSED_CPU_SECONDS
            )
        self._plan = _load_plan(job.plan)
        for name in linkage.libraries:
            try:
                if name not in modules:
                    import_module(name)
            except Exception as error:
                self._buffer.append_record(INVALID_TESTS, f"the tests import {name}, which fails: {error!r}")
                return False
        for name in () if job.boundary else job.early_imports:
            if name not in modules:
                with suppress(Exception):  # the code raises the same error, if it executes the import
                    import_module(name)
        return True

    def _run_tests(self, job: Job, linkage: Linkage) -> None:
        monitor, code, plan, comparisons = self._monitor, self._code, self._plan, self._comparisons
        code.start_job(job, plan, linkage)
        monitor.start_job(job, plan, code)
        modules["__main__"] = module = code.create_test_module()
        namespace = vars(module)
        namespace.update(comparisons.hooks)
        namespace["@entry"] = code.find_entry_point
        if plan.is_script:
            namespace["run_script"] = code.run_script
        comparisons.detector = WildcardDetector(monitor, job.probe_level, job.code) if job.probe_level else None
        comparisons.check_tampering = code.check_tampering if job.guard else None
        observer = TestObserver(monitor, namespace) if plan.may_run_tests else None
        steps = StepRunner(monitor, namespace, observer)
        steps.run_steps((linkage.module, *linkage.aliases))
        if observer:
            observer.remove_wrappers()
        if plan.framework and not steps.is_skipped:
            self._run_functions(module, observer)
        if code.tamper_check and (violation := code.tamper_check.revert_frameworks()):
            self._buffer.append_record(VIOLATION, violation)
        monitor.watchdog.stop_job()
        self._buffer.mark_finished()
        code.stop_job()

    def _run_functions(self, module: ModuleType, observer: TestObserver | None) -> None:
        """Collect the tests of `module`. Those that a step has run keep the result that they had there."""
        monitor, framework, collection_unit = self._monitor, self._framework, FIRST_STEP + len(self._plan.steps)
        records, excluded = (observer.records, observer.classes) if observer else ({}, set())
        tests: list[CollectedTest] = []
        monitor.run_unit(collection_unit, lambda: tests.extend(framework.collect_tests(module, excluded)))
        names = {test.name for test in tests}
        tests += [CollectedTest(name, is_optional=False, item=None) for name in records if name not in names]
        pending = []
        for unit, test in enumerate(tests, collection_unit + 1):
            monitor.record_collected_test(test.name, is_optional=test.is_optional)
            if test.name in records:
                monitor.report_unit(unit, records[test.name])
            elif unit not in monitor.job.skipped_units:
                pending.append((unit, test.item))
        if not monitor.is_loaded or not pending:
            return
        if check := self._code.tamper_check:
            check.watch_test_classes(
                vars(module), [(unit, tests[unit - collection_unit - 1].name) for unit, _ in pending]
            )
        framework.run_tests(pending)
        if monitor.job.guard and not framework.detects_canary_failure():
            self._buffer.append_record(VIOLATION, "the code changed the test framework: a test that must fail passed")
