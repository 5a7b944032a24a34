"""Runs the tests on variants of one program, each under the smallest limits that decide it."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from math import inf
from time import monotonic

from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import Harness, Limits, Outcome, ProcessReuse, TestReport, map_in_parallel
from bugforge_env.task import Program
from bugforge_env.validation.budgets import ENDLESS_LOOP_BUDGET, ExecutionBudget, has_only_timeouts
from bugforge_env.validation.failing_test_filter import FailingTestFilter

# About one edit in fifty loops forever, so the budgets for edits are tight.
_REFERENCE_BUDGET = ExecutionBudget(
    min_work=600, work_factor=4, rounds_work=True, base_cpu_seconds=0.25, cpu_seconds_per_line=1e-6
)
"""Relative to the reference. It sets the work limit of edits, and all limits of the starting code."""
_STARTING_CODE_BUDGET = ExecutionBudget(min_work=3_000, work_factor=10)
"""The work limit of edits if there is no reference."""
_RETRY_BUDGET = ExecutionBudget(work_factor=3)
_TRACED_EDIT_BUDGET = ExecutionBudget(min_cpu_seconds=0.015, cpu_seconds_per_line=1e-6, slowdown_factor=5)
_UNTRACED_EDIT_BUDGET = ExecutionBudget(min_cpu_seconds=0.015, slowdown_factor=3)
_EXTENDED_WORK = 100_000
_MIN_ESTIMATED_WORK = 16_384
"""From this work limit on, edits run without coverage and their work is estimated, which is faster for long tests."""
_SHORT_TIMEOUT_SECONDS = 0.4
_MIN_TOTAL_SECONDS = 0.05


class TimeoutTier(IntEnum):
    """The limits for another run of an edit that exceeded its budget."""

    EXTENDED_WORK, SHORT_TIMEOUT, FULL_LIMITS = range(3)


class PatchValidator:
    """Validates edits and untrusted patches of `original` against `tests`.

    Call `calibrate` before validating an edit. Untrusted patches need no calibration.

    Args:
        original: The starting code.
        tests: The visible tests.
        harness: Runs the tests.
        limits: The full limits, under which a pass is confirmed.
        deadline: The `monotonic` time at which runs of edits are cut short.
        reference: The correct code, from which the harness selects the execution mode of untrusted patches.
        reuse: Which runs the edits may share a process with.
    """

    def __init__(
        self,
        original: Program,
        tests: str,
        harness: Harness,
        limits: Limits,
        deadline: float = inf,
        reference: str | None = None,
        reuse: ProcessReuse = ProcessReuse.SAME_TASK,
    ) -> None:
        self.original, self.tests, self.harness, self.limits, self.deadline = original, tests, harness, limits, deadline
        self._reference, self._reuse = reference, reuse
        self._candidate_limits = limits
        self.is_budget_calibrated = True
        """False until some variant has run its tests to completion. The budget for edits is then only a guess."""

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - monotonic()

    @property
    def is_past_deadline(self) -> bool:
        return monotonic() >= self.deadline

    def calibrate(self, reference_work: int | None) -> TestReport:
        """Run the starting code with coverage, set the budget for its edits, and return its report.

        Args:
            reference_work: The most lines that the reference executes in one test, or None without a reference.
        """
        if reference_work is None:
            return self._calibrate_without_reference()
        report = self._run_tests(self.original, _REFERENCE_BUDGET.make_limits(reference_work, limits=self.limits))
        self._set_traced_limits(_REFERENCE_BUDGET.compute_work(reference_work), report)
        if has_only_timeouts(report):
            limits = ENDLESS_LOOP_BUDGET.make_limits(reference_work)
            extended_report = self._run_tests(self.original, limits, is_fresh=True, max_failures=0, coverage=False)
            return extended_report if extended_report.all_passed else report
        return report

    def _calibrate_without_reference(self) -> TestReport:
        report = self._run_tests(self.original, replace(self._short_limits, work=_EXTENDED_WORK), max_failures=2)
        self._set_traced_limits(_STARTING_CODE_BUDGET.compute_work(report.max_executed_lines), report)
        self.is_budget_calibrated = _ran_to_completion(report)
        if not report.timed_out and not report.all_passed:
            return report
        # The code is endless or only slow. If it may be passing, it gets the full limits.
        limits = self.limits if has_only_timeouts(report) else self._short_limits
        untraced_report = self._run_tests(self.original, limits, is_fresh=True, max_failures=0, coverage=False)
        if untraced_report.timed_out:
            return report
        self._set_untraced_limits(untraced_report)
        self.is_budget_calibrated = _ran_to_completion(untraced_report)
        return _copy_coverage(report, untraced_report)

    @property
    def _short_limits(self) -> Limits:
        return replace(self.limits, seconds=min(self.limits.seconds, _SHORT_TIMEOUT_SECONDS))

    def _set_traced_limits(self, work: int, baseline: TestReport) -> None:
        cpu_seconds = _TRACED_EDIT_BUDGET.compute_cpu_seconds(baseline.max_test_seconds, work)
        seconds = min(self.limits.seconds, 0.5 + 10 * cpu_seconds)
        self._candidate_limits = replace(self.limits, work=work, cpu_seconds=cpu_seconds, seconds=seconds)

    def _set_untraced_limits(self, baseline: TestReport) -> None:
        """Limit edits by CPU time alone, because `baseline` is too slow to trace."""
        self._candidate_limits = _UNTRACED_EDIT_BUDGET.make_limits(0, baseline.max_test_seconds, self.limits)

    def make_filter(self, program: Program, report: TestReport) -> FailingTestFilter | None:
        """Return a filter for the edits of `program`, or None if its tests depend on each other or are few."""
        test_filter = FailingTestFilter.from_report(report)
        if test_filter is None or self._candidate_limits.work is None:
            return None
        filter_report = self._run_tests(program, self._candidate_limits, skipped_units=test_filter.skipped_units)
        return test_filter if test_filter.is_independent(filter_report) else None

    def validate_edit(
        self,
        program: Program,
        max_failures: int | None,
        test_filter: FailingTestFilter | None = None,
        harness: Harness | None = None,
    ) -> TestReport:
        """Run the result of a fix action. A pass is confirmed in a fresh process, under the full limits.

        Args:
            program: The edited program.
            max_failures: After a timeout, stop once more than this many tests have not passed.
            test_filter: Runs first, and may reject `program` with a partial report.
            harness: Replaces the validator's own harness, for a call from another thread.
        """
        limits = self._candidate_limits
        coverage = limits.work is not None and limits.work < _MIN_ESTIMATED_WORK
        try:
            if test_filter:
                skipped_units = test_filter.skipped_units
                filter_report = self._run_tests(
                    program, limits, harness, max_failures=0, coverage=coverage, skipped_units=skipped_units
                )
                if rejection := test_filter.make_rejection_report(filter_report):
                    return rejection
            report = self._run_tests(program, limits, harness, max_failures=max_failures, coverage=coverage)
        except InvalidTestsError as error:
            return _make_broken_tests_report(error)
        if not report.all_passed:
            return report
        return _copy_coverage(report, self._run_tests(program, self.limits, harness, is_fresh=True, coverage=False))

    def validate_edits(
        self, programs: Sequence[tuple[Program, FailingTestFilter | None]], max_failures: int | None
    ) -> list[TestReport]:
        """Run `validate_edit` in parallel. After the deadline, return the reports of only a prefix of `programs`."""
        return map_in_parallel(
            lambda item, harness: self.validate_edit(item[0], max_failures, item[1], harness),
            programs,
            self.harness,
            lambda: self.is_past_deadline,
        )

    def retry_edit(self, program: Program, tier: TimeoutTier) -> TestReport:
        """Rerun an edit that exceeded its budget under `tier`. If it was only slow, recalibrate a guessed budget."""
        coverage = tier is TimeoutTier.EXTENDED_WORK
        limits = self.limits if tier is TimeoutTier.FULL_LIMITS else self._short_limits
        limits = replace(limits, work=_EXTENDED_WORK if coverage else None)
        try:
            report = self._run_tests(program, limits, is_fresh=True, max_failures=0, coverage=coverage)
        except InvalidTestsError as error:
            return _make_broken_tests_report(error)
        if not (self.is_budget_calibrated or report.timed_out):
            if coverage and (work := self._candidate_limits.work):
                self._set_traced_limits(max(work, _RETRY_BUDGET.compute_work(report.max_executed_lines)), report)
            else:
                self._set_untraced_limits(report)
            self.is_budget_calibrated = _ran_to_completion(report)
        return report

    def complete_report(self, program: Program, report: TestReport) -> TestReport:
        """Return `report` with every test run and with coverage, as needed to propose edits of `program`."""
        if report.is_partial:
            report = self.validate_edit(program, 1)
        if report.all_passed or report.load_lines or not report.loaded:
            return report
        limits = replace(self.limits, work=max(_EXTENDED_WORK, self._candidate_limits.work or 0))
        return _copy_coverage(self._run_tests(program, limits), report)

    def run_untrusted(
        self, program: Program, tests: str, limits: Limits, max_failures: int | None = None
    ) -> TestReport:
        """Run `tests` on code that a model wrote, in a fresh process. The deadline does not apply."""
        return self.harness.run(
            program,
            tests,
            limits=limits,
            untrusted=True,
            original=self.original,
            reference=self._reference,
            max_failures=max_failures,
        )

    def validate_untrusted(self, program: Program, max_failures: int | None = None) -> TestReport:
        """Run the visible tests on code that a model wrote, under the full limits."""
        try:
            return self.run_untrusted(program, self.tests, self.limits, max_failures)
        except InvalidTestsError as error:
            return _make_broken_tests_report(error)

    def _run_tests(
        self,
        program: Program,
        limits: Limits,
        harness: Harness | None = None,
        *,
        is_fresh: bool = False,
        max_failures: int | None = None,
        coverage: bool = True,
        skipped_units: frozenset[int] = frozenset(),
    ) -> TestReport:
        if self.deadline < inf and (seconds := max(_MIN_TOTAL_SECONDS, self.remaining_seconds)) < limits.total_seconds:
            limits = replace(limits, total_seconds=seconds)
        return (harness or self.harness).run(
            program,
            self.tests,
            limits=limits,
            coverage=coverage,
            original=self.original,
            reuse=ProcessReuse.NEVER if is_fresh else self._reuse,
            max_failures=max_failures,
            skipped_units=skipped_units,
            estimates_work=limits.work != self.limits.work,  # the caller's own limit is exact
        )


def _ran_to_completion(report: TestReport) -> bool:
    return all(outcome.status in ("passed", "failed") for outcome in report.outcomes)


def _make_broken_tests_report(error: InvalidTestsError) -> TestReport:
    """The tests were usable on the starting code, so `error` is a failure of the changed program."""
    return TestReport((Outcome("the tests", "error", str(error)),), 0)


def _copy_coverage(traced_report: TestReport, report: TestReport) -> TestReport:
    """Return `report` with the coverage of `traced_report`, if both have the same number of tests."""
    if report.total != traced_report.total:
        return report
    outcomes = tuple(
        outcome._replace(lines=traced_outcome.lines, last_line=traced_outcome.last_line)
        for outcome, traced_outcome in zip(report.outcomes, traced_report.outcomes, strict=True)
    )
    return replace(report, outcomes=outcomes, load_lines=traced_report.load_lines)
