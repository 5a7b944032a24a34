"""Task kind: find an input that exposes an unreported bug, then fix the bug."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import override

from bugforge_env import source
from bugforge_env.dataset.test_writing import make_test_stub
from bugforge_env.env import prompts
from bugforge_env.env.prompts import Observation
from bugforge_env.env.state import Attempt
from bugforge_env.env.task_kinds.patching import PatchEpisode
from bugforge_env.env.task_kinds.validator import TaskValidator
from bugforge_env.env.task_kinds.write_test import WriteTestValidator, make_exposure_outcome
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.patches import PatchError, apply_reply, format_code_block
from bugforge_env.task import Program


class FindInputValidator(WriteTestValidator):
    """Validates a test, and then patches against that test. A report has one outcome for each of the two.

    Neither outcome depends on the reference or on the task's tests. Those run only for the final verdict, because an
    agent that was told whether its test is right could query the reference's result for any input.
    """

    exposing_test = ""
    """The agent's first test that fails on the buggy code."""
    _rejection_reason = "no test has been sent"

    def submit_test(self, test: str) -> None:
        self._rejection_reason = self._test_checker.validate_on_buggy_code(test)
        self.exposing_test = "" if self._rejection_reason else test

    @override
    def validate_patch(self, program: Program) -> TestReport:
        exposure, patch_outcome = make_exposure_outcome(self._rejection_reason), Outcome("passes the test", "passed")
        if not self.exposing_test:
            return TestReport((exposure, patch_outcome._replace(status="failed")), 0)
        try:
            report = self._test_checker.run_on_patch(self.exposing_test, program.code)
        except InvalidTestsError as error:
            return TestReport((exposure, patch_outcome._replace(status="error", message=str(error))), 1)
        # All asserts share one outcome. Otherwise fixing them one at a time would be rewarded each time.
        outcomes = exposure, report.first_failure or patch_outcome
        return replace(report, outcomes=outcomes, passed=1 + report.all_passed)

    @override
    def passes_hidden_tests(self, program: Program) -> bool:
        return (
            self.validate_untrusted(program, max_failures=0).all_passed
            and TaskValidator.passes_hidden_tests(self, program)
            and not self._test_checker.validate_on_reference(self.exposing_test)
        )

    @override
    def restore_state(self, replies: Sequence[object]) -> None:
        for reply in replies:
            if isinstance(reply, str) and not self.exposing_test:
                with suppress(PatchError):
                    self.submit_test(apply_reply(make_test_stub(self.original).code, reply).code)


class FindInputEpisode(PatchEpisode):
    validator_type = FindInputValidator
    text_only_reason = "asks for text"
    validator: FindInputValidator

    @property
    @override
    def _expects_test(self) -> bool:
        return not self.validator.exposing_test

    @property
    @override
    def _edited_file(self) -> Program:
        return make_test_stub(self.current.program) if self._expects_test else self.current.program

    @override
    def _run_patch(self, code: str) -> Attempt:
        if not self._expects_test:
            return super()._run_patch(code)
        self.validator.submit_test(code)
        return super()._run_patch(self.current.program.code)

    @override
    def make_prompt(self) -> Observation:
        """The `prompt` option applies only to the fix."""
        task = self.task
        if self._expects_test:
            assert task.subject is not None
            return prompts.make_test_prompt(
                prompts.FIND_INPUT_INSTRUCTION, task.description, task.subject.buggy, self._edited_file, self._turns
            )
        return prompts.make_fix_prompt(
            self._options.get_instruction(task),
            task.description,
            self.current.program,
            self.validator.exposing_test,
            self._visible_report,
            self._turns,
        )

    @override
    def describe_last_turn(self) -> str:
        return prompts.describe_test_turn(self._turns[-1]) if self._expects_test else self.make_prompt().task_text

    @override
    def make_reference_reply(self) -> str:
        return (
            format_code_block(source.normalize_source(self.task.tests))
            if self._expects_test
            else super().make_reference_reply()
        )
