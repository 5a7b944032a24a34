"""Task kind: write a test that fails on the buggy code and passes on the correct code."""

from functools import cached_property
from typing import override

from bugforge_env.dataset.test_writing.validator import WrittenTestValidator
from bugforge_env.env import prompts
from bugforge_env.env.prompts import Observation
from bugforge_env.env.task_kinds.patching import PatchEpisode
from bugforge_env.env.task_kinds.validator import TaskValidator
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.task import Program


class WriteTestValidator(TaskValidator):
    """The program is a test. Its failure on the buggy code is visible, and its pass on the correct code is hidden."""

    @cached_property
    def _test_checker(self) -> WrittenTestValidator:
        assert self.task.subject is not None
        return WrittenTestValidator(self.task.subject, self.harness, self.limits)

    @override
    def run_starting_code(self, max_work: int | None) -> TestReport:
        return self.validate_patch(self.original)

    @override
    def validate_patch(self, program: Program) -> TestReport:
        rejection_reason = self._test_checker.validate_on_buggy_code(program.code)
        return TestReport((make_exposure_outcome(rejection_reason),), int(not rejection_reason))

    @override
    def passes_hidden_tests(self, program: Program) -> bool:
        return not self._test_checker.validate_on_reference(program.code)


def make_exposure_outcome(rejection_reason: str) -> Outcome:
    """Return the outcome for whether a test exposes the bug, which it does if `rejection_reason` is empty."""
    return Outcome("fails on the buggy code", "failed" if rejection_reason else "passed", rejection_reason)


class WriteTestEpisode(PatchEpisode):
    validator_type = WriteTestValidator
    text_only_reason = "asks for text"
    always_rolls_back = True  # a test that exposes nothing is no base for the next one

    @property
    @override
    def _expects_test(self) -> bool:
        return True

    @override
    def make_prompt(self) -> Observation:
        task = self.task
        assert task.subject is not None
        instruction = self._options.get_instruction(task, prompts.WRITE_TEST_INSTRUCTION)
        return prompts.make_test_prompt(
            instruction, task.description, task.subject.buggy, self._edited_file, self._turns
        )

    @override
    def describe_last_turn(self) -> str:
        return prompts.describe_test_turn(self._turns[-1])
