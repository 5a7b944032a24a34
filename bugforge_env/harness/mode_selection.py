"""Chooses, once for each task, whether untrusted code runs isolated or guarded."""

import os
from collections.abc import Callable
from dataclasses import replace
from threading import Condition
from typing import NamedTuple

from cachetools import LRUCache, cached

from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import modes
from bugforge_env.harness.jobs import RunOptions
from bugforge_env.harness.linkage import link_suite
from bugforge_env.harness.report import ExecutionMode, Outcome, TestReport
from bugforge_env.harness.suite import Suite
from bugforge_env.sandbox.limits import Limits
from bugforge_env.task import Program

_MAX_TRIAL_LINES = 100_000
"""The limit of executed lines per test when the starting code is run in both modes."""
RunSuite = Callable[[Program, Suite, RunOptions], TestReport]


class ModeSelection(NamedTuple):
    mode: ExecutionMode
    test_count: int = 0
    """The number of tests that the reference passes. Code must not pass by preventing tests from running."""

    def add_missing_tests(self, report: TestReport) -> TestReport:
        """Return `report` with a failed outcome for each test by which it falls short of `test_count`."""
        if (missing_count := self.test_count - report.total) <= 0:
            return report
        outcome = Outcome("a test", "failed", "it was skipped or not collected, although the correct code passes it")
        return replace(report, outcomes=report.outcomes + (outcome,) * missing_count)


def select_mode(program: Program, suite: Suite, options: RunOptions, run: RunSuite) -> ModeSelection:
    """Return the mode for `suite`, making trial runs with `run`.

    The result depends only on the task. `program` is used only if `options.original` is None.
    """
    limits = options.limits if options.limits.work is None else replace(options.limits, work=None)
    trial_options = RunOptions(limits, original=options.original, reference=options.reference, max_failures=0)
    return _select_task_mode(options.original or program, suite, trial_options, run)


def _hash_task(original: Program, suite: Suite, options: RunOptions, _run: RunSuite) -> int:
    """Return the cache key. It is a hash, so that the cache keeps no task alive."""
    return hash((suite.source, original, options.reference, options.original is None, options.limits))


@cached(LRUCache(100_000), key=_hash_task, condition=Condition())
def _select_task_mode(original: Program, suite: Suite, options: RunOptions, run: RunSuite) -> ModeSelection:
    linkage = link_suite(suite, original).linkage
    may_isolate = hasattr(os, "fork") and not modes.needs_shared_process(suite, linkage)

    def try_run(program: Program, mode: ExecutionMode, limits: Limits = options.limits) -> TestReport | None:
        try:
            return run(program, suite, options._replace(mode=mode, limits=limits))
        except InvalidTestsError:
            return None

    if options.reference is not None:
        reference = original.with_code(options.reference)
        isolated = try_run(reference, ExecutionMode.ISOLATED) if may_isolate else None
        # The tests may import more tests from the program's other files, which the test process does not load.
        if isolated and isolated.all_passed and not original.files:
            return ModeSelection(ExecutionMode.ISOLATED, isolated.total)
        direct = try_run(reference, ExecutionMode.DIRECT)
        if direct and direct.all_passed:
            is_equivalent = isolated and isolated.all_passed and isolated.total == direct.total
            return ModeSelection(ExecutionMode.ISOLATED if is_equivalent else ExecutionMode.GUARDED, direct.total)
    may_isolate = may_isolate and modes.is_portable(suite, linkage, original.code)
    if may_isolate and options.original:
        limits = replace(options.limits, work=_MAX_TRIAL_LINES)
        reports = [try_run(original, mode, limits=limits) for mode in (ExecutionMode.ISOLATED, ExecutionMode.DIRECT)]
        may_isolate = len({report and tuple(outcome.status for outcome in report.outcomes) for report in reports}) == 1
    return ModeSelection(ExecutionMode.ISOLATED if may_isolate else ExecutionMode.GUARDED)
