"""Runs tests for the minimization and ranking of plausible patches."""

from dataclasses import dataclass, replace
from time import monotonic

from bugforge_env.env.state import SearchState
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import DEFAULT_LIMITS, ExecutionMode, ProcessReuse, TestReport
from bugforge_env.repair.budget import SearchBudget
from bugforge_env.task import Program
from bugforge_env.validation.budgets import ExecutionBudget
from bugforge_env.validation.patch_validator import PatchValidator

_GENERATED_TESTS_BUDGET = ExecutionBudget(min_work=2_000, work_factor=10, base_cpu_seconds=0.05)
_MIN_GENERATED_TESTS_SECONDS, _MAX_GENERATED_TESTS_SECONDS = 0.01, 1.0


@dataclass(slots=True)
class PatchTester:
    """Every run is counted in both `state` and `budget`."""

    state: SearchState
    validator: PatchValidator
    budget: SearchBudget
    is_untrusted: bool = False
    """Whether a model wrote the patches, so that each runs sandboxed in a fresh process."""

    def count_runs(self, run_count: int) -> None:
        self.state.test_runs += run_count
        self.budget.test_runs += run_count

    def validate(self, program: Program) -> TestReport:
        """Run the user's tests on `program`."""
        self.count_runs(1)
        validator = self.validator
        return validator.validate_untrusted(program) if self.is_untrusted else validator.validate_edit(program, 0)

    def run_generated_tests(self, program: Program, tests: str, baseline_work: int) -> TestReport | None:
        """Run `tests`, which are not the user's, on `program`. Return None unless all of them ran.

        `baseline_work` is what the code needs for one of the user's tests. It limits the cost of an endless loop.
        """
        if not self.budget.allows_ranking:
            return None
        self.count_runs(1)
        start_time = monotonic()
        seconds = min(_MAX_GENERATED_TESTS_SECONDS, self.budget.ranking_deadline - start_time)
        seconds = max(_MIN_GENERATED_TESTS_SECONDS, seconds)
        limits = replace(DEFAULT_LIMITS, seconds=seconds, total_seconds=seconds)
        try:
            report = self.validator.harness.run(
                program,
                tests,
                limits=_GENERATED_TESTS_BUDGET.make_limits(baseline_work, limits=limits),
                untrusted=self.is_untrusted,
                mode=ExecutionMode.DIRECT,
                original=self.validator.original,
                reuse=ProcessReuse.SAME_TASK,
            )
        except InvalidTestsError:
            return None
        return report if monotonic() - start_time < seconds else None
