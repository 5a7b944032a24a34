import numpy as np
import pytest

from bugforge_env.evaluation.intervals import estimate_proportion, estimate_statistic


@pytest.mark.parametrize(
    ("count", "n", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (29, 29, 0.8830, 1)]
)
def test_proportion_has_the_wilson_interval(count, n, low, high):
    estimate = estimate_proportion(count, n)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((count / n, low, high), abs=1e-4)


def test_bootstrap_interval_of_a_mean_approximates_the_normal_interval_in_any_order():
    values = np.random.default_rng(1).normal(10, 2, 400)
    estimate = estimate_statistic(np.mean, values)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.15)
    assert estimate == estimate_statistic(np.mean, values[::-1])


def test_empty_sample_has_no_estimate():
    assert estimate_proportion(0, 0) is estimate_statistic(np.median, []) is None


def test_single_observation_has_no_bounds():
    assert estimate_statistic(np.median, [3]).model_dump() == {"value": 3, "low": None, "high": None, "n": 1}
