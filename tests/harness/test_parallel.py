"""`map_in_parallel` distributes items over threads that each have their own harness."""

import os
from threading import Barrier, get_ident

import pytest

from bugforge_env.harness import Harness, map_in_parallel


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)


def test_results_are_in_order_and_threads_do_not_share_a_harness():
    barrier, harness_ids = Barrier(2, timeout=60), {}

    def square(number, harness):
        harness_ids[get_ident()] = id(harness)
        barrier.wait()  # each thread gets one item of every pair
        return number * number

    assert map_in_parallel(square, range(6), Harness(), lambda: False) == [0, 1, 4, 9, 16, 25]
    assert len(set(harness_ids.values())) == 2


def test_stopping_returns_a_prefix_of_the_results():
    started = []

    def record_item(number, _):
        started.append(number)
        return number

    results = map_in_parallel(record_item, range(100), Harness(), lambda: len(started) >= 5)
    assert results in (list(range(5)), list(range(6)))  # the other thread may have passed its check already


def test_first_item_runs_even_if_already_stopped():
    assert map_in_parallel(lambda item, _: item, "abc", Harness(), lambda: True) == ["a"]
