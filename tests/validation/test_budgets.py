"""The formula for execution budgets."""

from random import Random

from bugforge_env.harness import Limits
from bugforge_env.validation.budgets import ExecutionBudget


def test_limits_follow_the_baseline_above_their_minimum():
    budget = ExecutionBudget(min_work=100, base_work=10, work_factor=3, min_cpu_seconds=0.5, slowdown_factor=4)
    assert budget.make_limits(1, 0.1) == Limits(work=100, cpu_seconds=0.5)
    assert budget.make_limits(50, 0.25, Limits(seconds=7)) == Limits(seconds=7, work=160, cpu_seconds=1)


def test_limit_without_coefficients_keeps_its_value():
    limits = Limits(work=5, cpu_seconds=2)
    assert ExecutionBudget(work_factor=2).make_limits(10, 1, limits) == Limits(work=20, cpu_seconds=2)
    assert ExecutionBudget(slowdown_factor=3).make_limits(10, 1, limits) == Limits(work=5, cpu_seconds=3)


def test_rounded_work_is_the_next_power_of_two():
    budget, rng = ExecutionBudget(work_factor=4, rounds_work=True), Random(0)
    for baseline_work in (rng.randrange(1, 10**6) for _ in range(200)):
        work = budget.compute_work(baseline_work)
        assert work.bit_count() == 1 and 4 * baseline_work < work <= 8 * baseline_work
