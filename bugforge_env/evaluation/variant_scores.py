"""Robustness metrics: Pass@1 on each variant of a problem's description, compared with the original description."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from bugforge_env.dataset.robustness import ORIGINAL_VARIANT
from bugforge_env.evaluation.intervals import Estimate, estimate_proportion, estimate_statistic
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.stored_model import StoredModel


class VariantScores(StoredModel):
    STORED_KEYS = "samples pass_at_1 success_exec_rate original_pass_at_1 drop"

    samples: int
    pass_at_1: Estimate | None
    success_exec_rate: Estimate | None
    """The proportion of answers that ran every test to completion, whether it passed or failed."""
    original_pass_at_1: Estimate | None
    """Pass@1 of the original description, on the problems that have this variant."""
    drop: Estimate | None
    """Pass@1 of the original minus Pass@1 of this variant, paired by problem."""


def compute_variant_scores(records: Sequence[EpisodeRecord]) -> dict[str, VariantScores]:
    """Return the scores of each variant in `records`: the original first, then the others by name."""
    records_by_variant = defaultdict(list)
    for record in records:
        records_by_variant[record.variant].append(record)
    original_results = {record.problem: record.solved for record in records_by_variant.get(ORIGINAL_VARIANT, ())}
    variants = sorted(records_by_variant, key=lambda variant: (variant != ORIGINAL_VARIANT, variant))
    return {variant: _score_variant(records_by_variant[variant], original_results) for variant in variants}


def _score_variant(records: Sequence[EpisodeRecord], original_results: Mapping[str, bool]) -> VariantScores:
    pairs = [
        (original_results[record.problem], record.solved) for record in records if record.problem in original_results
    ]
    return VariantScores(
        samples=len(records),
        pass_at_1=estimate_proportion(sum(record.solved for record in records), len(records)),
        success_exec_rate=estimate_proportion(sum(record.execution == "OK" for record in records), len(records)),
        original_pass_at_1=estimate_proportion(sum(original for original, _ in pairs), len(pairs)),
        drop=estimate_statistic(np.mean, (original - variant for original, variant in pairs)),
    )
