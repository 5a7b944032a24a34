"""Validators for code that an agent wrote."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Condition
from typing import Any, override

from cachetools import LRUCache, cached

from bugforge_env.dataset.validity import get_reference_code
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import Harness, Limits, TestReport
from bugforge_env.task import Program, Task
from bugforge_env.validation.hidden_tests import run_hidden_tests
from bugforge_env.validation.patch_validator import PatchValidator

_MAX_CACHED_OUTCOMES = 200_000


@cached(LRUCache(_MAX_CACHED_OUTCOMES, lambda report: report.total + 20), lambda key, _: key, condition=Condition())
def _get_starting_report(key: int, run_tests: Callable[[], TestReport]) -> TestReport:
    """`key` is a hash, so that the cache keeps no task alive. A thread waits for a report that another is computing."""
    return run_tests()


class TaskValidator(PatchValidator):
    """Runs the visible and hidden tests of `task` on a patch, always under the full `limits`."""

    def __init__(self, task: Task, harness: Harness, limits: Limits) -> None:
        super().__init__(task.program, task.tests, harness, limits, reference=get_reference_code(task))
        self.task = task

    def run_starting_code(self, max_work: int | None) -> TestReport:
        """Run the starting code in the same way as its patches, but stop an endless loop after `max_work` lines."""
        return self.run_untrusted(self.original, self.tests, replace(self.limits, work=max_work))

    @override
    def run_untrusted(
        self, program: Program, tests: str, limits: Limits, max_failures: int | None = None
    ) -> TestReport:
        """All episodes of a task share the report on its starting code. Patches are always run."""
        run_tests = partial(super().run_untrusted, program, tests, limits, max_failures)
        if program is not self.original:
            return run_tests()
        self.harness.check_sandbox()
        return _get_starting_report(hash((program, tests, limits, max_failures, self._reference)), run_tests)

    def validate_patch(self, program: Program) -> TestReport:
        """Return the report on `program` that the agent may see."""
        return self.validate_untrusted(program)

    def passes_hidden_tests(self, program: Program) -> bool:
        """Return the hidden verdict on `program`. `Task.hidden_screen` is not used, since it depends on timing."""
        options: dict[str, Any] = {"limits": self.limits, "untrusted": True, "reference": self._reference}
        try:
            return run_hidden_tests(self.task, program, self.harness, **options)
        except InvalidTestsError:  # they were usable when the task was checked, so the patch made them unusable
            return False

    def restore_state(self, replies: Sequence[object]) -> None:
        """Restore whatever the `replies` of a recorded episode changed in the validator. By default, nothing."""


class StagedValidator(TaskValidator):
    """Reveals the next stage whenever the current one passes. Later stages do not run, so they cannot leak."""

    _later_stages: Sequence[str] = ()

    @override
    def run_starting_code(self, max_work: int | None) -> TestReport:
        if not self.task.stages:
            return super().run_starting_code(max_work)
        self.tests, *self._later_stages = (*self.task.stages, self.task.tests)
        return self.validate_patch(self.original)

    @override
    def validate_patch(self, program: Program) -> TestReport:
        while (report := super().validate_patch(program)).all_passed and self._later_stages:
            self.tests, *self._later_stages = self._later_stages
        return report
