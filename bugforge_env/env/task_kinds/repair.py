"""Task kind: fix the bugs in a program."""

from dataclasses import replace
from random import Random
from typing import Self, override

import numpy as np

from bugforge_env.env import prompts
from bugforge_env.env.episode import EpisodeSettings
from bugforge_env.env.prompts import Observation
from bugforge_env.env.task_kinds.base import FeedbackLevel, TextOptions
from bugforge_env.env.task_kinds.patching import PatchEpisode
from bugforge_env.task import Task
from bugforge_env.validation.budgets import ENDLESS_LOOP_BUDGET


class RepairEpisode(PatchEpisode):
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
        """With probability `options.correct_share`, the episode starts from the reference."""
        starts_correct = False
        if options.correct_share and task.reference is not None:
            # The seed includes the id, so that tasks that are run with one seed get independent draws.
            starts_correct = Random(f"{rng.integers(1 << 62)} {task.id}").random() < options.correct_share
            if starts_correct:
                task = replace(task, program=task.program.with_code(task.reference), bug_types=())
        max_start_work = None if reference_work is None else ENDLESS_LOOP_BUDGET.compute_work(reference_work)
        return cls(task, settings, options, max_start_work, may_pass=starts_correct)

    @override
    def _compute_f1_reward(self) -> float:
        weight, validator = self._options.f1_weight, self.validator
        if not weight or self.task.reference is None:
            return 0.0
        if self.starts_correct:
            return weight * float(self.solved)
        from bugforge_env.scoring import score_patch  # few environments need it

        score = score_patch(self.task, self.current.program.code, harness=validator.harness, limits=validator.limits)
        return weight * float(score.f1)

    @override
    def make_prompt(self) -> Observation:
        return prompts.make_patch_prompt(
            self._options.get_instruction(self.task),
            self.task.description,
            self.current.program,
            None if self._options.feedback == FeedbackLevel.ATTEMPTS else self.validator.tests,
            self._visible_report,
            self._turns,
            may_be_correct=self._options.correct_share > 0,
        )
