"""The base class of the task kinds in which each reply is a patch of one file."""

from typing import Any, ClassVar, Self, override

import numpy as np

from bugforge_env import source
from bugforge_env.analysis.diffs import find_changed_span
from bugforge_env.env import prompts
from bugforge_env.env.episode import EpisodeSettings, run_starting_code
from bugforge_env.env.prompts import Turn
from bugforge_env.env.rewards import PotentialRewards
from bugforge_env.env.state import Attempt
from bugforge_env.env.task_kinds.base import StepInfo, TextEpisode, TextOptions
from bugforge_env.env.task_kinds.validator import TaskValidator
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import TestReport
from bugforge_env.patches import (
    CUT_OFF,
    PatchError,
    apply_reply,
    compute_changed_fraction,
    format_code_block,
    is_same_code,
)
from bugforge_env.task import Program, Task
from bugforge_env.validation.variant import Candidate

PATCH_OPERATOR = "patch"
"""The operator name of an edit that an agent wrote."""


class PatchEpisode(TextEpisode):
    """A reply holds a whole file, a unified diff or search/replace blocks.

    Args:
        task: The task.
        settings: The environment's settings.
        options: The view's options.
        max_start_work: The work limit for the run of the starting code.
        may_pass: Whether the starting code is meant to be correct.
    """

    step_limit: ClassVar[int | None] = None
    """Replaces the environment's `max_steps`."""
    always_rolls_back: ClassVar[bool] = False
    validator: TaskValidator

    def __init__(
        self,
        task: Task,
        settings: EpisodeSettings,
        options: TextOptions,
        max_start_work: int | None = None,
        *,
        may_pass: bool = False,
    ) -> None:
        deadline = settings.compute_deadline()
        self.task, self._options = task, options
        self.validator = self.validator_type(task, settings.harness, settings.limits)
        self._turns: list[Turn] = []
        super().__init__(
            run_starting_code(task, lambda: self.validator.run_starting_code(max_start_work), may_pass=may_pass),
            PotentialRewards(settings.rewards),
            self.step_limit or settings.max_steps,
            rollback=settings.rollback or self.always_rolls_back,
            deadline=deadline,
        )

    @classmethod
    @override
    def create(
        cls,
        task: Task,
        settings: EpisodeSettings,
        options: TextOptions,
        reference_work: int | None,
        rng: np.random.Generator,
    ) -> Self:
        return cls(task, settings, options)

    @override
    def step(self, action: Any) -> Attempt:
        patch_format = ""
        try:
            if not isinstance(action, str):
                raise PatchError(f"the reply must be text, not {type(action).__name__}")
            code, patch_format = apply_reply(self._edited_file.code, action)
        except PatchError as error:
            turn = Turn(self.record_no_op(), str(error))
        else:
            test = code if self._expects_test else ""
            turn = Turn(self._submit_code(code, is_declared_correct=patch_format == "no changes"), test=test)
        self._turns.append(turn)
        # These terms apply once, to the whole change, so that splitting it over steps gains nothing.
        is_last_step = self.is_terminated or self.is_past_deadline
        size_reward, f1_reward = (
            (self._compute_size_reward(), self._compute_f1_reward()) if is_last_step else (0.0, 0.0)
        )
        is_cut_off = isinstance(action, str) and action.endswith(CUT_OFF)
        self._step_info = StepInfo(patch_format, turn.error, is_cut_off, turn.attempt.reward, size_reward, f1_reward)
        return turn.attempt._replace(reward=turn.attempt.reward + size_reward + f1_reward)

    @property
    def _edited_file(self) -> Program:
        """The file that the next reply changes."""
        return self.current.program

    @property
    def _expects_test(self) -> bool:
        """Whether the next reply is a test."""
        return False

    def _submit_code(self, code: str, *, is_declared_correct: bool) -> Attempt:
        if not is_same_code(self._edited_file.code, code):
            return self._run_patch(code)
        # If the code may be correct, resubmitting it must not be a free query of whether it is.
        if not (is_declared_correct or self._options.correct_share):
            return self.record_no_op()
        self.step_count += 1
        self._is_submitted, self.solved = True, self.starts_correct
        return Attempt(self._rewards.compute_reward(is_solved=self.solved), self.current, is_solved=self.solved)

    def _run_patch(self, code: str) -> Attempt:
        base, program = self.current, self.current.program.with_code(code)
        self._is_submitted = self.starts_correct
        report = self.validator.validate_patch(program)
        self.test_runs += 1
        candidate = Candidate(base, _make_edit(base.program.code, program.code))
        return self._commit_attempt(self.record_attempt(candidate, program, report))

    @override
    def _passes_hidden_tests(self, program: Program) -> bool:
        return self.validator.passes_hidden_tests(program)

    def _compute_size_reward(self) -> float:
        weight = self._options.edit_size_weight
        return (
            0.0 - weight * compute_changed_fraction(self.start.program.code, self.current.program.code)
            if weight
            else 0.0
        )

    def _compute_f1_reward(self) -> float:
        return 0.0

    @property
    def _visible_report(self) -> TestReport | None:
        return self.current.report if self._options.shows_errors else None

    @override
    def describe_last_turn(self) -> str:
        turn, shows_errors = self._turns[-1], self._options.shows_errors
        text = prompts.describe_turn(turn, shows_counts=shows_errors)
        result = turn.attempt.result
        if result and shows_errors:
            text += f"\n{prompts.describe_report(result.report)}"
        if result and self.task.stages and result.report.total > turn.attempt.base.report.total:
            text += f"\n{prompts.describe_new_tests(self.validator.tests)}"
        return text

    @override
    def make_reference_reply(self) -> str:
        return format_code_block(source.normalize_source(self.task.reference or ""))


def _make_edit(old_code: str, new_code: str) -> Edit:
    """Return one edit that replaces the lines from the first difference to the last."""
    old_lines, new_lines = source.split_lines(old_code), source.split_lines(new_code)
    span = find_changed_span(old_lines, new_lines)
    removed, added = "".join(old_lines[span.old_slice]), "".join(new_lines[span.new_slice])
    start = sum(map(len, old_lines[: span.old_start]))
    return Edit(PATCH_OPERATOR, "Module", span.old_start + 1, start, start + len(removed), removed, added)
