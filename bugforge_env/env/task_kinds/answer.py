"""Task kind: write a function from its description, without seeing any test."""

from typing import override

from bugforge_env.dataset.robustness.entry_point_binding import bind_entry_points
from bugforge_env.env import prompts
from bugforge_env.env.prompts import Observation
from bugforge_env.env.task_kinds.patching import PatchEpisode
from bugforge_env.env.task_kinds.validator import TaskValidator
from bugforge_env.harness import TestReport
from bugforge_env.task import Program


class AnswerValidator(TaskValidator):
    """Tests each function of the reply that may be its entry point, and reports the best."""

    @override
    def validate_patch(self, program: Program) -> TestReport:
        reports = []
        for code in bind_entry_points(program.code, self.task.entry_points):
            reports.append(self.validate_untrusted(program.with_code(code), max_failures=0))
            if reports[-1].all_passed:
                break
        return max(reports, key=lambda report: report.passed)


class AnswerEpisode(PatchEpisode):
    validator_type = AnswerValidator
    text_only_reason = "asks for text"
    step_limit = 1  # a second answer would know that the first one failed

    @override
    def make_prompt(self) -> Observation:
        return prompts.make_answer_prompt(
            self._options.get_instruction(self.task, prompts.ANSWER_INSTRUCTION), self.task
        )

    @override
    def describe_last_turn(self) -> str:
        return prompts.EPISODE_OVER_NOTICE
