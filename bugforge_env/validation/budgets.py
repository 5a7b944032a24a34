"""Execution budgets: the limits for a changed program, derived from what a baseline program needs.

Work is the number of lines executed in one test. Unlike time it is the same on every machine, so a work limit stops
endless loops cheaply and reproducibly. The CPU limit catches work that hides in one line, such as a huge power.
"""

import sys
from dataclasses import dataclass, replace

from bugforge_env.harness import DEFAULT_LIMITS, Limits, Outcome, TestReport

LINE_COUNTING_LIMITS = replace(DEFAULT_LIMITS, work=sys.maxsize)
"""Lines are counted only under a work limit, so this one is too large to reach."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExecutionBudget:
    """The coefficients of the budget formula.

    work        = max(min_work, base_work + work_factor * baseline_work)
    cpu_seconds = max(min_cpu_seconds, base_cpu_seconds + max(cpu_seconds_per_line * work,
                                                              slowdown_factor * baseline_seconds))
    """

    min_work: int = 0
    base_work: int = 0
    work_factor: int = 0
    rounds_work: bool = False
    """Whether to round up to a power of two, so that a timeout reveals almost nothing about the baseline."""
    min_cpu_seconds: float = 0
    base_cpu_seconds: float = 0
    cpu_seconds_per_line: float = 0
    slowdown_factor: float = 0

    def compute_work(self, baseline_work: int) -> int:
        work = self.base_work + self.work_factor * baseline_work
        return max(self.min_work, 1 << work.bit_length() if self.rounds_work else work)

    def compute_cpu_seconds(self, baseline_seconds: float, work: int = 0) -> float:
        scaled_seconds = max(self.cpu_seconds_per_line * work, self.slowdown_factor * baseline_seconds)
        return max(self.min_cpu_seconds, self.base_cpu_seconds + scaled_seconds)

    def make_limits(self, baseline_work: int, baseline_seconds: float = 0, limits: Limits = DEFAULT_LIMITS) -> Limits:
        """Return `limits` with this budget. A limit whose formula gives 0 keeps its value from `limits`."""
        work = self.compute_work(baseline_work)
        cpu_seconds = self.compute_cpu_seconds(baseline_seconds, work)
        return replace(limits, work=work or limits.work, cpu_seconds=cpu_seconds or limits.cpu_seconds)


ENDLESS_LOOP_BUDGET = ExecutionBudget(base_work=200_000, work_factor=100)
"""So far above the reference's work that code which exceeds it is broken, not merely slower."""


def make_timeout_limits(seconds: float) -> Limits:
    """Return the default limits with a timeout of `seconds` for each test."""
    return Limits(seconds=seconds, total_seconds=max(DEFAULT_LIMITS.total_seconds, 2 * seconds))


def depends_on_machine(outcome: Outcome) -> bool:
    """Return whether `outcome` hit a limit other than the work limit.

    A value that grows without bound exceeds the timeout on one machine and the memory limit on another.
    """
    return outcome.limit not in (None, "work")


def has_only_timeouts(report: TestReport) -> bool:
    """Return whether every test of `report` passed or timed out, so that the program may only be slow."""
    return all(outcome.status in ("passed", "timeout") for outcome in report.outcomes)
