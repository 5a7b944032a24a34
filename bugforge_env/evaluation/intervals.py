"""Estimates with 95% confidence intervals."""

from collections.abc import Callable, Iterable
from statistics import NormalDist
from typing import Any

import numpy as np

from bugforge_env.stored_model import StoredModel

_TAIL_PROBABILITY = 0.025
_Z = NormalDist().inv_cdf(1 - _TAIL_PROBABILITY)
_RESAMPLE_COUNT = 1000


class Estimate(StoredModel):
    """A point estimate from `n` observations. `low` and `high` are None for the average of a single observation."""

    STORED_KEYS = "value low high n"

    value: float
    low: float | None
    high: float | None
    n: int


def estimate_proportion(count: int, n: int) -> Estimate | None:
    """Return `count / n` with the Wilson score interval, which stays accurate near 0 and 1. None if `n` is 0."""
    if not n:
        return None
    center = (count + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * (count * (n - count) / n + _Z**2 / 4) ** 0.5 / (n + _Z**2)
    return Estimate(value=count / n, low=center - margin if count else 0, high=center + margin if count < n else 1, n=n)


def estimate_statistic(statistic: Callable[..., Any], values: Iterable[float]) -> Estimate | None:
    """Return `statistic` (`np.mean` or `np.median`) of `values`, with a percentile bootstrap interval.

    The interval is deterministic and independent of the order of `values`. Return None if `values` is empty.
    """
    sample = np.array(sorted(values), float)
    if len(sample) < 2:
        return Estimate(value=sample[0], low=None, high=None, n=1) if len(sample) else None
    resamples = np.random.default_rng(0).choice(sample, (_RESAMPLE_COUNT, len(sample)))
    low, high = np.quantile(statistic(resamples, axis=1), [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
    return Estimate(value=statistic(sample), low=low, high=high, n=len(sample))
