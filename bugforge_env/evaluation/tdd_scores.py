"""Metrics of multi-turn episodes, in which an agent writes code for tests or a test for code."""

from collections.abc import Sequence

import numpy as np

from bugforge_env.evaluation.intervals import Estimate, estimate_proportion, estimate_statistic
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.stored_model import StoredModel


class TddScores(StoredModel):
    STORED_KEYS = "pass_rate visible_pass_rate gap turns turns_to_pass regressions"

    pass_rate: Estimate | None
    """The proportion of tasks whose visible and hidden tests pass."""
    visible_pass_rate: Estimate | None
    gap: Estimate | None
    """The proportion of tasks that pass the visible tests but fail the hidden tests."""
    turns: Estimate | None
    turns_to_pass: Estimate | None
    regressions: Estimate | None
    """The mean number of times per task that a visible test went from passing to failing."""


def compute_tdd_scores(records: Sequence[EpisodeRecord]) -> TddScores:
    solved_count, fixed_count = sum(record.solved for record in records), sum(record.fixed for record in records)
    regression_counts = (sum(step.regressions for step in record.steps) for record in records)
    return TddScores(
        pass_rate=estimate_proportion(solved_count, len(records)),
        visible_pass_rate=estimate_proportion(fixed_count, len(records)),
        gap=estimate_proportion(fixed_count - solved_count, len(records)),
        turns=estimate_statistic(np.mean, (len(record.steps) for record in records)),
        turns_to_pass=estimate_statistic(np.mean, (len(record.steps) for record in records if record.solved)),
        regressions=estimate_statistic(np.mean, regression_counts),
    )
