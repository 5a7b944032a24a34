"""Decides which mutants of a correct program count as bugs."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from cachetools import LRUCache

from bugforge_env.dataset.generation.mutants import Mutation, apply_mutations
from bugforge_env.harness import Harness, Limits, ProcessReuse, TestReport
from bugforge_env.task import Program
from bugforge_env.validation.budgets import (
    ENDLESS_LOOP_BUDGET,
    LINE_COUNTING_LIMITS,
    ExecutionBudget,
    depends_on_machine,
    has_only_timeouts,
)

# The time limits are short, since a mutant that reaches one is rejected.
_BASE_TIMEOUT_SECONDS, _TIMEOUT_SECONDS_PER_LINE = 0.5, 1e-5
_SCREENING_BUDGET = ExecutionBudget(base_work=500, work_factor=5, base_cpu_seconds=0.03, cpu_seconds_per_line=2e-6)
_CONFIRMATION_BUDGET = replace(
    _SCREENING_BUDGET, base_work=ENDLESS_LOOP_BUDGET.base_work, work_factor=ENDLESS_LOOP_BUDGET.work_factor
)
"""Distinguishes an infinite loop from a mutant that is only slower than the reference."""
_MAX_REFERENCE_WORK = 50_000
"""Above this many executed lines, a mutant would reach the timeout before it exhausts its line budget."""
# Mutants loop forever, or raise in every test, far more often than real bugs do. An infinite loop also slows every
# later run of the task.
INFINITE_LOOP_KEEP_PROBABILITY = 0.1
_ALWAYS_RAISING_KEEP_PROBABILITY = 0.3

_reference_work_cache = LRUCache[tuple[str, str], int | None](maxsize=16_384)


class MutantValidator:
    """Runs mutants of `reference` against `tests`. If `reference` is unusable, every mutant is rejected."""

    def __init__(self, reference: Program, tests: str, rng: Random, harness: Harness) -> None:
        self._reference, self._tests, self._rng, self._harness = reference, tests, rng, harness
        self._reference_work = self._measure_reference_work()

    def _measure_reference_work(self) -> int | None:
        """Return the reference's executed line count, or None if it fails or exceeds `_MAX_REFERENCE_WORK`.

        A machine-dependent result is not cached.
        """
        if (key := (self._reference.code, self._tests)) not in _reference_work_cache:
            report = self._run_mutant([], LINE_COUNTING_LIMITS)
            if not _is_reproducible(report):
                return None
            is_usable = report.all_passed and report.max_executed_lines <= _MAX_REFERENCE_WORK
            _reference_work_cache[key] = report.max_executed_lines if is_usable else None
        return _reference_work_cache[key]

    def is_valid_bug(self, mutations: Sequence[Mutation]) -> bool:
        """Return whether the mutant with all `mutations` loads and reproducibly fails a test.

        Infinite loops, and mutants that raise in every test, are accepted only with a fixed probability.
        """
        if self._reference_work is None:
            return False
        # Draw exactly once, whatever the outcome, so that later draws cannot depend on a timeout.
        random_value = self._rng.random()
        report = self._run_mutant(mutations, _make_limits(_SCREENING_BUDGET, self._reference_work))
        if report.timed_out and _is_reproducible(report):
            if random_value > INFINITE_LOOP_KEEP_PROBABILITY:
                return False
            if has_only_timeouts(report):
                report = self._run_mutant(mutations, _make_limits(_CONFIRMATION_BUDGET, self._reference_work))
        always_raises = all(outcome.status == "error" for outcome in report.outcomes)
        if always_raises and random_value > _ALWAYS_RAISING_KEEP_PROBABILITY:
            return False
        return report.loaded and not report.all_passed and _is_reproducible(report)

    def is_valid_typo(self, typo: Mutation) -> bool:
        """Return whether the mutant with `typo` raises an exception, in a test or while it loads."""
        if self._reference_work is None:
            return False
        report = self._run_mutant([typo], _make_limits(_SCREENING_BUDGET, self._reference_work))
        return any(outcome.status == "error" for outcome in report.outcomes) and _is_reproducible(report)

    def _run_mutant(self, mutations: Sequence[Mutation], limits: Limits) -> TestReport:
        mutant = self._reference.with_code(apply_mutations(self._reference.code, mutations))
        return self._harness.run(
            mutant, self._tests, limits=limits, reuse=ProcessReuse.SAME_TASK, original=self._reference, max_failures=0
        )


def _make_limits(budget: ExecutionBudget, reference_work: int) -> Limits:
    timeout = _BASE_TIMEOUT_SECONDS + budget.compute_work(reference_work) * _TIMEOUT_SECONDS_PER_LINE
    return budget.make_limits(reference_work, limits=Limits(seconds=timeout))


def _is_reproducible(report: TestReport) -> bool:
    return not any(map(depends_on_machine, report.outcomes))
