"""The baseline run of a project's tests: the failing tests, the excluded tests and the line coverage of each."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, reduce
from math import inf
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import Self
from weakref import WeakKeyDictionary

from bugforge_env.errors import InputError, InvalidTestsError
from bugforge_env.harness.projects.layout import list_project_files, select_source_files
from bugforge_env.harness.projects.results import NOT_RUN, SKIPPED, LinesByPath, SuiteResult, TestResult
from bugforge_env.harness.projects.runner import ChangedFiles, ProjectRunner, TestRunRequest
from bugforge_env.harness.report import TestReport
from bugforge_env.task import Project

_MAX_TRACED_LINES_IN_SUITE = 10_000
"""Tracing is slow, so the run of the whole suite traces only the start of each test."""
_MAX_TRACED_LINES_ALONE = 300_000
_MAX_TESTS_TRACED_ALONE = 10
_MAX_REPEATS = 12
_MAX_REPEAT_SECONDS = 0.5
FLAKY_REASON = "it is flaky"

_RunSuite = Callable[[TestRunRequest], SuiteResult]


class BaselineRun:
    """The results of a project's tests before any candidate is applied.

    It is mutable: `exclude_test` and `is_deterministic` update it. The validators of one search may share it between
    threads, but two searches or episodes must each have their own.
    """

    def __init__(
        self,
        runner: ProjectRunner,
        project: Project,
        changes: ChangedFiles,
        deadline: float = inf,
        run_suite: _RunSuite | None = None,
    ) -> None:
        """Run the tests of `project` with `changes` applied. Nothing is cached.

        Args:
            runner: Runs the tests.
            project: The project, with the tests that are already excluded.
            changes: The files that differ from the project's own.
            deadline: The `monotonic` time by which the run must end.
            run_suite: Replaces the fresh run of the whole suite by `runner`.

        Raises:
            InvalidTestsError: pytest cannot collect the tests, or finds none.
            InputError: The run does not end by `deadline`.
        """
        self.project, self.changes, self._deadline = project, changes, deadline
        request = TestRunRequest(
            None, project.set_aside, max_traced_lines=_MAX_TRACED_LINES_IN_SUITE, deadline=deadline
        )
        run = run_suite(request) if run_suite else runner.run_in_fresh_process(changes, request)
        if run.error_message:
            raise InvalidTestsError(f"{project.root}: {run.error_message}")
        if not (run.collected_tests or run.results):
            raise InvalidTestsError(f"{project.root}: pytest finds no tests in this directory")
        if monotonic() > deadline:
            raise InputError(f"{project.root}: the baseline run timed out; increase `seconds`, or select fewer tests")
        self.results = run.get_included_results(project.set_aside)
        """The result of each test that is not excluded, by test id."""
        self.load_lines: LinesByPath = run.load_lines
        self.load_seconds = run.load_seconds
        self.exclusion_reasons: dict[str, str] = {}
        """The reason for each excluded test, apart from those in `project.set_aside`."""
        self.over_limit_results = {
            name: result for name, result in self.results.items() if result.limit and result.obstacle
        }
        """The results of the tests that exceed a resource limit, and may only be slow or large."""
        self.independent_failures: list[str] = []
        """A sample of the tests that also fail when run alone, in ascending order of executed lines."""
        self._test_files = run.test_files
        self._is_deterministic: dict[str, bool] = {}
        self._lock = Lock()
        for name, result in list(self.results.items()):
            # With a `min_test_count`, the tests pass on the correct code, so the bug causes any skip or obstacle.
            if (result.status == SKIPPED or result.obstacle) and not project.min_test_count:
                self.exclude_test(name, result.obstacle or result.message)
        self._rerun_failures_alone(runner)

    def copy(self) -> Self:
        """Return a baseline run that can be updated without affecting this one."""
        duplicate = copy(self)
        duplicate.results, duplicate.exclusion_reasons = dict(self.results), dict(self.exclusion_reasons)
        duplicate.over_limit_results = dict(self.over_limit_results)
        duplicate.independent_failures = list(self.independent_failures)
        duplicate._is_deterministic, duplicate._lock = dict(self._is_deterministic), Lock()
        return duplicate

    @property
    def failing_tests(self) -> list[str]:
        return [name for name, result in self.results.items() if not result.passed]

    @property
    def validated_project(self) -> Project:
        """`project` with the excluded tests added, and `min_test_count` set to the number of remaining tests."""
        set_aside = (*self.project.set_aside, *self.exclusion_reasons)
        test_count = (
            self.project.min_test_count - len(self.exclusion_reasons)
            if self.project.min_test_count
            else len(self.results)
        )
        return self.project._replace(set_aside=set_aside, min_test_count=test_count)

    def to_report(self, *, as_passing: bool = False) -> TestReport:
        """Return the results as a report. With `as_passing`, every included test is reported as passed."""
        results = (
            dict.fromkeys(self.results, TestResult("passed")) if as_passing else self.results | self.over_limit_results
        )
        return SuiteResult(results).to_report("", (), 0)

    @cached_property
    def source_files(self) -> list[str]:
        """The relative paths of the files that a patch may edit."""
        root = Path(self.project.root)
        return select_source_files(
            (path for path in list_project_files(root) if not (root / path).is_symlink()), self._test_files
        )

    def exclude_test(self, name: str, reason: str) -> None:
        self.results = {other: result for other, result in self.results.items() if other != name}
        self.exclusion_reasons[name] = reason

    def _rerun_failures_alone(self, runner: ProjectRunner) -> None:
        """Trace failing tests one at a time. Alone, a test also executes the lines that an earlier test had cached."""
        pending = sorted(
            (name for name in self.failing_tests if self.results[name] != NOT_RUN), key=self._estimate_cost
        )
        passing_alone = []
        while pending and monotonic() < self._deadline:
            for name in pending[:: len(pending) // _MAX_TESTS_TRACED_ALONE + 1]:
                pending.remove(name)
                if self.results[name].status == "timeout":
                    self.independent_failures.append(name)
                elif (single_result := self._run_alone(runner, name, _MAX_TRACED_LINES_ALONE)).passed:
                    passing_alone.append(name)
                elif single_result.has_same_failure(self.results[name]):
                    self.results[name] = self.results[name]._replace(
                        seconds=single_result.seconds,
                        lines=single_result.lines,
                        is_fully_traced=single_result.is_fully_traced,
                    )
                    self.independent_failures.append(name)
            self.independent_failures.sort(key=self._estimate_cost)
            while self.independent_failures and not self.is_deterministic(runner, self.independent_failures[0]):
                self.independent_failures.pop(0)
            if self.independent_failures:
                break
        if passing_alone:
            self._exclude_flaky_tests(runner, passing_alone)
        self._add_common_lines()

    def _estimate_cost(self, name: str) -> tuple[bool, bool, int]:
        result = self.results[name]
        return result.status == "timeout", not result.is_fully_traced, sum(map(len, result.lines.values()))

    def _run_alone(self, runner: ProjectRunner, name: str, max_traced_lines: int = 0) -> TestResult:
        request = TestRunRequest([name], max_traced_lines=max_traced_lines, deadline=self._deadline)
        return runner.run_in_warm_process(self.changes, request).results.get(name, NOT_RUN)

    def _exclude_flaky_tests(self, runner: ProjectRunner, names: list[str]) -> None:
        rerun = runner.run_in_fresh_process(
            self.changes, TestRunRequest(None, self.project.set_aside, deadline=self._deadline)
        ).results
        for name in names:
            if rerun.get(name, NOT_RUN).passed or False in self._repeat_alone(runner, name):
                self.exclude_test(name, FLAKY_REASON)

    def _repeat_alone(self, runner: ProjectRunner, name: str) -> set[bool]:
        """Run test `name` alone several times, and return the distinct values of `passed`."""
        end_time, verdicts = monotonic() + _MAX_REPEAT_SECONDS, set()
        for repeat_index in range(_MAX_REPEATS):
            verdicts.add(self._run_alone(runner, name).passed)
            if len(verdicts) > 1 or (repeat_index and monotonic() > end_time):
                break
        return verdicts

    def is_deterministic(self, runner: ProjectRunner, name: str) -> bool:
        """Return whether test `name` always has the same verdict alone as in the suite. Exclude it if it is flaky."""
        with self._lock:
            if name not in self._is_deterministic and (result := self.results.get(name)):
                verdicts = {False} if result.status == "timeout" else self._repeat_alone(runner, name)
                self._is_deterministic[name] = verdicts == {result.passed}
                if len(verdicts) > 1 and monotonic() < self._deadline:
                    self.exclude_test(name, FLAKY_REASON)
            return self._is_deterministic.get(name, False)

    def _add_common_lines(self) -> None:
        """Add the lines common to the tests that fail alone to the truncated traces of the other failing tests."""
        traced = [self.results[name].lines for name in self.independent_failures]
        common = reduce(_intersect_lines, traced) if traced else {}
        for name in set(self.failing_tests) - set(self.independent_failures):
            self.results[name] = self.results[name]._replace(lines=merge_lines((self.results[name].lines, common)))


_cached_baselines: WeakKeyDictionary[ProjectRunner, BaselineRun] = WeakKeyDictionary()
"""The latest unmodified baseline run of each runner."""


def get_cached_baseline_run(runner: ProjectRunner, project: Project, changes: ChangedFiles) -> BaselineRun:
    """Return a new copy of `BaselineRun(runner, project, changes)`.

    The tests run only if `project` or `changes` differ from the previous call for `runner`. Updates of the returned
    copy never reach a later caller.
    """
    baseline = _cached_baselines.get(runner)
    if baseline is None or (baseline.project, baseline.changes) != (project, changes):
        baseline = _cached_baselines[runner] = BaselineRun(runner, project, changes)
    return baseline.copy()


def _intersect_lines(left: LinesByPath, right: LinesByPath) -> LinesByPath:
    return {path: left[path] & right[path] for path in left.keys() & right.keys()}


def merge_lines(line_maps: Iterable[LinesByPath]) -> LinesByPath:
    """Return the union of `line_maps`, for each path."""
    union: dict[str, frozenset[int]] = {}
    for lines in line_maps:
        for path, numbers in lines.items():
            union[path] = numbers | union[path] if path in union else numbers
    return union
