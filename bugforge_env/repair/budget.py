"""The time and test runs that a repair may use."""

from collections.abc import Callable
from math import inf
from time import monotonic

from bugforge_env.errors import InputError

_RANKING_OVERTIME = 0.04
"""The fraction of `seconds` after the deadline in which a patch that was found late is still minimized."""
_MAX_FALLBACK_RUNS = 300
_MIN_FALLBACK_RANKING_SECONDS = 60


class SearchBudget:
    """Counts the test runs of a repair. Its timer starts when it is created.

    Args:
        seconds: The time for the search, or None for no limit.
        max_runs: The maximum number of test runs, or None for no limit.
        should_stop: Polled before each step. When it returns true, the budget is exhausted.
    """

    def __init__(
        self, seconds: float | None = None, max_runs: int | None = None, should_stop: Callable[[], bool] | None = None
    ) -> None:
        self.seconds, self.max_runs, self.should_stop = seconds, max_runs, should_stop
        self.deadline = inf if seconds is None else monotonic() + seconds
        self.ranking_deadline = self.deadline + _RANKING_OVERTIME * (seconds or 0)
        self._ranking_seconds = inf
        self.test_runs = 0

    def make_fallback_budget(self) -> SearchBudget:
        """Return the budget for an LLM, which comes on top of this one. It continues the count of test runs."""
        budget = SearchBudget(None, self.test_runs + _MAX_FALLBACK_RUNS, self.should_stop)
        budget.test_runs = self.test_runs
        budget._ranking_seconds = max(_MIN_FALLBACK_RANKING_SECONDS, self.seconds or inf)
        return budget

    def start_ranking(self) -> None:
        """Start the ranking timer of a fallback budget, in which the time that the LLM takes does not count."""
        self.ranking_deadline = min(self.ranking_deadline, monotonic() + self._ranking_seconds)

    @property
    def remaining_runs(self) -> float:
        return inf if self.max_runs is None else max(0, self.max_runs - self.test_runs)

    @property
    def remaining_steps(self) -> int | None:
        """`remaining_runs` as a value for `max_steps`."""
        return None if self.max_runs is None else int(self.remaining_runs)

    @property
    def is_cancelled(self) -> bool:
        return self.should_stop is not None and self.should_stop()

    @property
    def allows_search(self) -> bool:
        return self._allows_run(self.deadline)

    @property
    def allows_ranking(self) -> bool:
        """Whether a run to minimize or compare plausible patches may start."""
        return self._allows_run(self.ranking_deadline)

    def _allows_run(self, deadline: float) -> bool:
        return self.remaining_runs > 0 and monotonic() < deadline and not self.is_cancelled


def check_budget(seconds: float | None, max_runs: int | None, seed: int) -> None:
    """Raise InputError if `seconds`, `max_runs` or `seed` is out of range."""
    if seconds is not None and not seconds > 0:
        raise InputError(f"seconds must be above 0, not {seconds}")
    if max_runs is not None and max_runs < 1:
        raise InputError(f"max_runs must be at least 1, not {max_runs}")
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}")
