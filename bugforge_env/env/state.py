"""The hill-climbing state that an episode and the repair search share: the best variant, counters and rewards."""

from collections.abc import Callable
from math import inf
from sys import maxsize
from time import monotonic
from typing import NamedTuple

from bugforge_env.env.rewards import PotentialRewards, Rewards
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import TestReport
from bugforge_env.task import Program
from bugforge_env.validation.variant import Candidate, ProgramVariant


class Attempt(NamedTuple):
    """The result of one step."""

    reward: float
    base: ProgramVariant
    result: ProgramVariant | None = None
    """None if the action changed nothing, so that no test ran."""
    kept: bool = False
    is_solved: bool = False

    @property
    def edit(self) -> Edit | None:
        return self.result.edits[-1] if self.result else None

    @property
    def is_passing(self) -> bool:
        """Whether `result` passes the visible tests."""
        return self.result is not None and self.result.report.all_passed

    @property
    def regression_count(self) -> int:
        """The number of tests that passed before this step and do not pass after it."""
        pairs = zip(self.base.report.outcomes, self.result.report.outcomes, strict=False) if self.result else ()
        return sum(before.status == "passed" != after.status for before, after in pairs)


class SearchState:
    """Decides which attempts are kept, and computes their rewards.

    Args:
        start: The starting code and its report.
        rewards: The reward function.
        max_steps: The step limit, or None for no limit.
        rollback: Whether a non-improving step is undone.
        deadline: The `monotonic` time at which the search is truncated.
    """

    def __init__(
        self,
        start: ProgramVariant,
        rewards: Rewards | PotentialRewards,
        max_steps: int | None,
        *,
        rollback: bool,
        deadline: float = inf,
    ) -> None:
        self.start = self.current = start
        self.max_steps, self.rollback, self.deadline = max_steps, rollback, deadline
        self.step_count = self.test_runs = 0
        self.starts_correct = start.report.all_passed
        """Whether the right action is to change nothing."""
        self._best_passed = start.report.passed
        self._rewards = rewards

    @property
    def remaining_steps(self) -> int:
        return (self.max_steps or maxsize) - self.step_count

    @property
    def remaining_step_fraction(self) -> float:
        return 1.0 if self.max_steps is None else 1 - self.step_count / self.max_steps

    @property
    def is_past_deadline(self) -> bool:
        return monotonic() >= self.deadline

    @property
    def is_within_limits(self) -> bool:
        return self.remaining_steps > 0 and not self.is_past_deadline

    @property
    def max_failures(self) -> int:
        """The most tests that an improving step can fail. After a timeout, a run stops once it exceeds this."""
        return max(0, self.current.report.total - self._best_passed - 1)

    def record_no_op(self) -> Attempt:
        self.step_count += 1
        return Attempt(self._rewards.compute_reward(), self.current)

    def record_attempt(
        self,
        candidate: Candidate,
        program: Program,
        report: TestReport,
        complete_report: Callable[[Program, TestReport], TestReport] | None = None,
    ) -> Attempt:
        """Count the step that ran `candidate` as `program`, and compute its reward.

        A kept variant becomes `current`, unless it passes all tests: the search then continues from the one before.

        Args:
            candidate: The edit and its base.
            program: The result of the edit.
            report: The report of `program`.
            complete_report: Adds what further edits of a kept variant need to its report.
        """
        self.step_count += 1
        is_improving = (report.passed > self._best_passed or report.all_passed) and not self.starts_correct
        kept = is_improving or not self.rollback
        full_report = complete_report(program, report) if kept and complete_report else report
        result = candidate.make_variant(program, full_report)
        if kept and not full_report.all_passed:
            self.current, self._best_passed = result, max(self._best_passed, report.passed)
        is_solved = is_improving and report.all_passed and self._passes_hidden_tests(program)
        reward = self._rewards.compute_reward(
            is_solved=is_solved, is_improving=is_improving, timed_out=report.timed_out
        )
        return Attempt(reward, candidate.base, result, kept, is_solved)

    def _passes_hidden_tests(self, program: Program) -> bool:
        """A search outside an episode has no hidden tests."""
        return True
