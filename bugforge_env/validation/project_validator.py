"""Validates the edits of one file of a project, with as few tests as are needed to reject them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import inf
from typing import NamedTuple, override

from bugforge_env.analysis.diffs import diff_lines
from bugforge_env.analysis.functions import list_functions
from bugforge_env.harness import Harness, Limits, TestReport
from bugforge_env.harness.projects import (
    BaselineRun,
    ProjectRunner,
    TestRunRequest,
    get_cached_baseline_run,
    get_changed_files,
)
from bugforge_env.harness.projects.project_run import apply_limits
from bugforge_env.harness.projects.results import NOT_RUN, SuiteResult, TestResult, make_load_failure_report
from bugforge_env.harness.projects.runner import ChangedFiles
from bugforge_env.task import Program, Project
from bugforge_env.validation.budgets import ExecutionBudget
from bugforge_env.validation.failing_test_filter import FailingTestFilter
from bugforge_env.validation.patch_validator import PatchValidator, TimeoutTier

_EDIT_BUDGET = ExecutionBudget(base_cpu_seconds=0.04, slowdown_factor=3)
_LOAD_BUDGET = replace(_EDIT_BUDGET, base_cpu_seconds=1)
_RETRY_BUDGETS = {
    TimeoutTier.EXTENDED_WORK: replace(_EDIT_BUDGET, base_cpu_seconds=0.4),
    TimeoutTier.SHORT_TIMEOUT: replace(_EDIT_BUDGET, base_cpu_seconds=2),
    TimeoutTier.FULL_LIMITS: replace(_EDIT_BUDGET, base_cpu_seconds=inf),
}
_MAX_COUNTED_FAILURES = 3
_PASSED = TestResult("passed")


def run_full_suite(runner: ProjectRunner, project: Project, changes: ChangedFiles) -> tuple[SuiteResult, bool]:
    """Run the tests of `project` in a fresh process, up to the first failure. Return the run, and whether all pass."""
    run = runner.run_in_fresh_process(changes, TestRunRequest(None, project.set_aside, max_failures=0))
    return run, run.to_report("", project.set_aside, project.min_test_count).all_passed


class _ValidationJob(NamedTuple):
    program: Program
    runner: ProjectRunner
    budget: ExecutionBudget


class ProjectValidator(PatchValidator):
    """Runs an edit on one failing test, then on the passing tests that reach it, then on the other failing tests.

    Args:
        original: The file to edit, as a program with a `project`.
        harness: Runs the tests.
        limits: Those that differ from the defaults replace the project's own.
        deadline: The `monotonic` time at which runs of edits are cut short.
        baseline: The run of the tests on `original`, which the validator updates. By default it makes its own.
        region_lines: The lines that reports may show as covered, which confines the edits to them. Empty for all.
    """

    def __init__(
        self,
        original: Program,
        harness: Harness,
        limits: Limits,
        deadline: float = inf,
        baseline: BaselineRun | None = None,
        region_lines: frozenset[int] = frozenset(),
    ) -> None:
        super().__init__(original, "", harness, limits, deadline)
        assert original.project
        self._project, self._changes = apply_limits(original.project, limits), get_changed_files(original)
        self._baseline = baseline or get_cached_baseline_run(self._get_runner(None), self._project, self._changes)
        self._results = self._baseline.results
        self._indices = {name: index for index, name in enumerate(self._results)}
        self._filter_tests = self._baseline.independent_failures[:1]
        """The failing tests that an edit must pass before any other test runs."""
        self._regressed_tests: dict[str, None] = {}
        """The passing tests that earlier edits broke. They are the most likely to break again."""
        durations = sorted(result.seconds for result in self._results.values())
        self._typical_seconds = durations[len(durations) * 9 // 10] if durations else 0.0
        self._start_report = self._make_start_report(region_lines)
        self._best_passed = self._start_report.passed

    @override
    def calibrate(self, reference_work: int | None) -> TestReport:
        return self._start_report

    def _make_start_report(self, region_lines: frozenset[int]) -> TestReport:
        path = self.original.path

        @cache
        def select_lines(lines: frozenset[int]) -> frozenset[int]:
            """Return the `lines` in the region, with the header of each entered function for its default values."""
            lines = lines & region_lines if region_lines else lines
            functions = list_functions(self.original.code) if lines else ()
            entered = (function for function in functions if not lines.isdisjoint(function.body_lines))
            return lines.union(*(range(function.first_line, function.first_body_line) for function in entered))

        outcomes = tuple(
            result.to_outcome(name, path, select_lines(result.lines.get(path, frozenset())))
            for name, result in self._results.items()
        )
        load_lines = self._baseline.load_lines.get(path, frozenset())
        if region_lines:
            failing_lines = (outcome.lines for outcome in outcomes if outcome.status != "passed")
            load_lines = (load_lines & region_lines).difference(*failing_lines)
        return TestReport(outcomes, sum(result.passed for result in self._results.values()), load_lines=load_lines)

    def _get_runner(self, harness: Harness | None) -> ProjectRunner:
        return (harness or self.harness).get_project_runner(self._project)

    @override
    def make_filter(self, program: Program, report: TestReport) -> None:
        """Return None, because `validate_edit` filters every edit."""

    @override
    def validate_edit(
        self,
        program: Program,
        max_failures: int | None,
        test_filter: FailingTestFilter | None = None,
        harness: Harness | None = None,
    ) -> TestReport:
        return self._validate(_ValidationJob(program, self._get_runner(harness), _EDIT_BUDGET))

    @override
    def retry_edit(self, program: Program, tier: TimeoutTier) -> TestReport:
        return self._validate(_ValidationJob(program, self._get_runner(None), _RETRY_BUDGETS[tier]))

    def _validate(self, job: _ValidationJob) -> TestReport:
        if not self._filter_tests:  # the tests fail only after others have run
            return self._confirm_pass(job)
        filter_tests = [name for name in self._filter_tests if name not in self._baseline.exclusion_reasons]
        filter_run = self._run_selected_tests(job, filter_tests, 0)
        if filter_run.error_message:
            return make_load_failure_report(filter_run.error_message, self._start_report.total)
        results = filter_run.results
        if not all(results.get(name, NOT_RUN).passed for name in filter_tests):
            if any(result.status == "timeout" for result in results.values()):
                results = dict.fromkeys(self._baseline.failing_tests, NOT_RUN) | results
            return self._make_report(results)
        if regression := self._find_regression(job):
            return self._make_report(results | regression)
        other_tests = [name for name in self._baseline.failing_tests if name not in results]
        results |= self._run_selected_tests(job, other_tests, _MAX_COUNTED_FAILURES).results
        failing = [name for name in other_tests if not results.get(name, NOT_RUN).passed]
        if failing:
            self._baseline.is_deterministic(job.runner, failing[0])  # excludes the test if it is flaky
        if self._baseline.exclusion_reasons.keys() >= set(failing):
            return self._confirm_pass(job)
        # A test that now fails differently may fail only because it runs without the others.
        fails_as_before = any(
            name in results and results[name].has_same_failure(self._results[name]) for name in failing
        )
        if not fails_as_before and (report := self._confirm_pass(job)).all_passed:
            return report
        return self._make_report(results)

    def _run_selected_tests(self, job: _ValidationJob, tests: Sequence[str], max_failures: int) -> SuiteResult:
        if not tests:
            return SuiteResult()
        baseline_seconds = max(self._typical_seconds, *(self._results[name].seconds for name in tests))
        request = TestRunRequest(
            tests,
            cpu_seconds=job.budget.compute_cpu_seconds(baseline_seconds),
            load_seconds=_LOAD_BUDGET.compute_cpu_seconds(self._baseline.load_seconds),
            max_failures=max_failures,
            deadline=self.deadline,
        )
        if self._changes_import(job.program):
            return job.runner.run_in_fresh_process(get_changed_files(job.program), request)
        return job.runner.run_in_warm_process(self._changes, request, (self.original, job.program))

    def _changes_import(self, program: Program) -> bool:
        """Return whether `program` changes a line that only the import executes, so that a hot patch has no effect."""
        load_lines = self._baseline.load_lines.get(program.path, ())
        test_lines = self._results[self._filter_tests[0]].lines.get(program.path, ())
        changed_lines = {change.old_start + 1 for change in diff_lines(self.original.code, program.code)}
        return any(line in load_lines and line not in test_lines for line in changed_lines)

    def _find_regression(self, job: _ValidationJob) -> dict[str, TestResult]:
        """Return the result of the first passing test that the edit breaks, or {} if there is none."""
        pending = list(dict.fromkeys([*self._regressed_tests.copy(), *self._list_reaching_tests(job.program)]))
        while pending and not self.is_past_deadline:
            results = self._run_selected_tests(job, pending, 0).results
            name = next((name for name, result in results.items() if not result.passed), None)
            if name is None:
                break
            # Some tests fail only because they run without the tests that precede them.
            if name in self._regressed_tests or (
                not self._run_selected_tests(job, [name], 0).results.get(name, NOT_RUN).passed
                and self._baseline.is_deterministic(job.runner, name)
            ):
                self._regressed_tests[name] = None
                return {name: results[name]}
            pending = [other for other in pending if other not in results]
        return {}

    def _list_reaching_tests(self, program: Program) -> list[str]:
        """Return the passing tests that execute a function that `program` changes, or all if it changes other code."""
        functions, lines = list_functions(self.original.code), set[int]()
        passing = [name for name, result in self._results.items() if result.passed]
        for change in diff_lines(self.original.code, program.code):
            changed = [span for span in functions if span.first_line <= change.old_start + 1 <= span.last_line + 1]
            if not changed or self._changes_import(program):
                return passing
            lines.update(*(function.body_lines for function in changed))
        return [name for name in passing if not lines.isdisjoint(self._results[name].lines.get(program.path, ()))]

    def _confirm_pass(self, job: _ValidationJob) -> TestReport:
        """Run all tests in a fresh process, and again whenever the first failure turns out to be flaky."""
        baseline = self._baseline
        while True:
            project = baseline.validated_project
            run, all_passed = run_full_suite(job.runner, project, get_changed_files(job.program))
            if run.error_message:
                return make_load_failure_report(run.error_message, self._start_report.total)
            if all_passed:
                return self._make_report(dict.fromkeys(self._indices, _PASSED))
            failed = [name for name, result in run.get_included_results(project.set_aside).items() if not result.passed]
            name = failed[0] if failed and failed[0] in self._indices else None
            if name and baseline.is_deterministic(job.runner, name) and self._results[name].passed:
                self._regressed_tests[name] = None
            if name not in baseline.exclusion_reasons:
                return self._make_report({name: run.results.get(name, NOT_RUN)} if name else {})

    def _make_report(self, results: dict[str, TestResult]) -> TestReport:
        """Return the starting code's report, updated with `results`."""
        outcomes, passed = list(self._start_report.outcomes), self._start_report.passed
        for name, result in results.items():
            if (index := self._indices.get(name)) is not None:
                passed += result.passed - (outcomes[index].status == "passed")
                outcomes[index] = result.to_outcome(name, self.original.path, outcomes[index].lines)
        return replace(self._start_report, outcomes=tuple(outcomes), passed=passed, is_partial=passed < len(outcomes))

    @override
    def complete_report(self, program: Program, report: TestReport) -> TestReport:
        """Map the starting code's coverage to the lines of `program`, since tracing again would take seconds."""
        if report.passed > self._best_passed and not report.all_passed:
            self._best_passed = report.passed
            failing = {outcome.name for outcome in report.outcomes if outcome.status != "passed"}
            self._filter_tests = (
                self._filter_tests + [name for name in self._baseline.failing_tests if name in failing][:1]
            )
        changes = diff_lines(self.original.code, program.code)

        @cache
        def map_lines(lines: frozenset[int]) -> frozenset[int]:
            for change in reversed(changes):
                first_line, growth = change.old_start + 1, change.new_length - change.old_length
                is_reached = not lines.isdisjoint(range(change.old_start, change.old_stop + 2))
                unchanged_lines = (line for line in lines if not first_line <= line <= change.old_stop)
                shifted_lines = (line + growth * (line > change.old_stop) for line in unchanged_lines)
                new_lines = range(first_line, first_line + change.new_length) if is_reached else ()
                lines = frozenset((*shifted_lines, *new_lines))
            return lines

        outcomes = tuple(outcome._replace(lines=map_lines(outcome.lines)) for outcome in report.outcomes)
        return replace(report, outcomes=outcomes, load_lines=map_lines(report.load_lines))
