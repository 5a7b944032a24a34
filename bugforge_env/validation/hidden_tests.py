"""Whether a program that passes the visible tests of a task also passes its hidden tests."""

from dataclasses import replace
from functools import partial
from typing import Any

from bugforge_env.analysis.statelessness import is_stateless
from bugforge_env.harness import DEFAULT_LIMITS, Harness, Limits, Outcome, TestReport, map_in_parallel
from bugforge_env.harness.requirements import scan_requirements
from bugforge_env.harness.suite import read_suite
from bugforge_env.harness.worker.protocol import FIRST_STEP
from bugforge_env.sandbox.cores import list_cores
from bugforge_env.task import Program, Task
from bugforge_env.validation.budgets import depends_on_machine

SCREEN_SECONDS = 0.05
"""How long the first test of `Task.hidden_screen` checks cases."""
_FIRST_RUN_CPU_SECONDS = 0.005
_MAX_LIGHT_REFERENCE_WORK = 10_000
_MAX_EDIT_WORK = 1_000_000
_SHARDS_PER_CORE, _MAX_SHARDS = 2, 16


def passes_hidden_tests(task: Task, program: Program, harness: Harness, limits: Limits = DEFAULT_LIMITS) -> bool:
    """Return whether the trusted `program` passes the hidden tests of `task`. True if there are none."""
    # The screen's cases share one timeout, so it is used only where that time is a negligible part of the limit.
    if task.hidden_screen and limits.seconds >= 20 * SCREEN_SECONDS:
        report = harness.run(program, task.hidden_screen, limits=limits, original=task.program, fails_fast=True)
        cases_outcome, completeness_outcome = report.outcomes
        if cases_outcome.status != "passed" or completeness_outcome.status == "passed":
            return cases_outcome.status == "passed"
    return run_hidden_tests(task, program, harness, limits=limits)


def run_hidden_tests(task: Task, program: Program, harness: Harness, **options: Any) -> bool:
    """Return whether `program` passes `task.hidden_tests`, with the `options` of `Harness.run`. True if there are none.

    The cases of a task with a `hidden_screen` are many and independent. If `program` keeps no state between calls,
    their order does not matter either, and they are distributed over the cores.
    """
    if (tests := task.hidden_tests) is None:
        return True
    options |= {"original": task.program, "fails_fast": True}
    if (core_count := len(list_cores())) == 1 or not _can_shard(task, program):
        return harness.run(program, tests, **options).all_passed
    units = [unit for unit, step in enumerate(read_suite(tests).steps, FIRST_STEP) if step.is_test]
    shard_count = min(_SHARDS_PER_CORE * core_count, _MAX_SHARDS, len(units))
    verdicts: list[bool] = []

    def run_shard(index: int, shard_harness: Harness) -> None:
        shard = units[index::shard_count]  # slow cases tend to be adjacent
        report = shard_harness.run(program, tests, skipped_units=frozenset(units).difference(shard), **options)
        verdicts.append(report.passed == len(shard))

    map_in_parallel(run_shard, range(shard_count), harness, lambda: not all(verdicts))
    return verdicts.count(True) == max(1, shard_count)


def _can_shard(task: Task, program: Program) -> bool:
    if not (task.hidden_screen and task.hidden_tests) or program.files or read_suite(task.hidden_tests).framework:
        return False
    return not scan_requirements(program.code).side_effects and is_stateless(program.code)


def edit_passes_hidden_tests(task: Task, program: Program, harness: Harness, limits: Limits) -> bool:
    """Return `passes_hidden_tests` for the result of a fix action, without waiting for the timeout.

    An overfitted edit often loops forever on a hidden test. If the reference executes at most 10,000 lines per hidden
    test, the edit is limited to about 1,000,000. Projects have no work limit, so they always get the full `limits`.
    """
    if task.hidden_tests is None or task.reference is None or program.project or limits.work or limits.cpu_seconds:
        return passes_hidden_tests(task, program, harness, limits)
    run_tests = partial(
        harness.run, tests=task.hidden_tests, original=task.program, fails_fast=True, estimates_work=True
    )
    report = run_tests(program, limits=replace(limits, cpu_seconds=_FIRST_RUN_CPU_SECONDS))
    if _get_deciding_outcome(report).status != "timeout":
        return report.all_passed
    if run_tests(program.with_code(task.reference), limits=replace(limits, work=_MAX_LIGHT_REFERENCE_WORK)).all_passed:
        report = run_tests(program, limits=replace(limits, work=_MAX_EDIT_WORK))
        if not depends_on_machine(_get_deciding_outcome(report)):
            return report.all_passed
    return passes_hidden_tests(task, program, harness, limits)


def _get_deciding_outcome(report: TestReport) -> Outcome:
    return report.first_failure or report.outcomes[0]
