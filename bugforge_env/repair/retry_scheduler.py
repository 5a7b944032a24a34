"""Schedules retries of edits that exceeded their budget. Most loop forever, but one may be a fix that is only slow."""

from collections import deque
from typing import NamedTuple

from bugforge_env.env import Attempt
from bugforge_env.validation.budgets import has_only_timeouts
from bugforge_env.validation.patch_validator import TimeoutTier


class _Schedule(NamedTuple):
    """In test runs. The intervals keep retries to a small part of the time."""

    first_run: int
    interval: int


_SCHEDULES = {
    TimeoutTier.EXTENDED_WORK: _Schedule(1, 40),
    TimeoutTier.SHORT_TIMEOUT: _Schedule(20, 1200),
    TimeoutTier.FULL_LIMITS: _Schedule(1000, 8000),
}
_CALIBRATED_SLOWDOWN = 10
"""With a calibrated budget a timeout is more likely an endless loop, so retries are this many times rarer."""


class RetryScheduler:
    """A first-in, first-out queue of candidate rows for each `TimeoutTier`."""

    def __init__(self) -> None:
        self._rows: dict[TimeoutTier, deque[int]] = {tier: deque() for tier in TimeoutTier}
        self._due_runs = {tier: schedule.first_run for tier, schedule in _SCHEDULES.items()}

    def __bool__(self) -> bool:
        return any(self._rows.values())

    def record(self, row: int, attempt: Attempt, tier: TimeoutTier | None = None) -> None:
        """Queue `row` for the next tier if `attempt`, which ran under `tier` or the edit budget, only timed out."""
        report = attempt.result and attempt.result.report
        if report and report.timed_out and has_only_timeouts(report) and tier is not TimeoutTier.FULL_LIMITS:
            self._rows[TimeoutTier.EXTENDED_WORK if tier is None else TimeoutTier(tier + 1)].append(row)

    def pop_due_retry(
        self, test_runs: int, *, is_budget_calibrated: bool, is_queue_empty: bool
    ) -> tuple[int, TimeoutTier] | None:
        """Return the row and tier of a retry that is due after `test_runs`, or of any retry if `is_queue_empty`."""
        scaled_runs = test_runs / (_CALIBRATED_SLOWDOWN if is_budget_calibrated else 1)
        for tier, rows in self._rows.items():
            if rows and (is_queue_empty or scaled_runs >= self._due_runs[tier]):
                self._due_runs[tier] += _SCHEDULES[tier].interval
                return rows.popleft(), tier
        return None
