"""`score_replies` gives the rewards of single Patch-v0 episodes."""

from contextlib import closing
from random import Random
from threading import Event, Thread

import pytest

from bugforge_env import DebuggerEnv, Program, Task, load_dataset, score_replies
from bugforge_env.env.batch_scoring import _CoreScheduler
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import Harness, Limits
from bugforge_env.patches import NO_CHANGES, format_code_block


@pytest.mark.parametrize("options", [{}, {"correct_share": 0.5, "edit_size_weight": 1}])
def test_rewards_equal_those_of_single_episodes(options):
    rng, options = Random(0), {"limits": Limits(seconds=0.2), **options}
    tasks = [*rng.sample(load_dataset("builtin"), 3), rng.choice(load_dataset("builtin-tdd"))]
    rows = [
        (task, reply)
        for task in tasks
        for reply in (
            format_code_block(task.reference),
            format_code_block(f"{task.program.code}\nx = 1"),
            "?",
            NO_CHANGES,
        )
    ]
    rows.append((tasks[0], format_code_block(f"{tasks[0].reference}\nwhile True: pass")))
    rng.shuffle(rows)
    expected_rewards = []
    with closing(DebuggerEnv(tasks, view="patch", max_steps=1, **options)) as env:
        for seed, (task, reply) in enumerate(rows):
            env.reset(seed=seed, options={"task": task})
            expected_rewards.append(env.step(reply)[1])
    assert score_replies(*zip(*rows, strict=True), range(len(rows)), **options) == expected_rewards
    assert len(set(expected_rewards)) >= 3


def test_starting_code_runs_once_and_every_reply_runs(monkeypatch):
    task = Task(
        "once", Program("def f():\n    return 'once'\n"), "assert f() == 1", reference="def f():\n    return 1\n"
    )
    programs, run = [], Harness.run
    monkeypatch.setattr(
        Harness,
        "run",
        lambda self, program, *args, **options: (programs.append(program), run(self, program, *args, **options))[1],
    )
    for _ in range(2):
        assert score_replies([task] * 6, ["def f():\n    return 2 - 1\n"] * 6) == [10] * 6
    codes = [program.code for program in programs]
    assert (codes.count(task.program.code), codes.count(task.reference), len(codes)) == (1, 1, 14)


def test_job_starts_while_slow_jobs_hold_every_core():
    scheduler, may_finish = _CoreScheduler([0, 1]), Event()
    has_started, cores = [Event(), Event()], []

    def hold_core(index):
        with scheduler.acquire_core() as core:
            cores.append(core)
            has_started[index].set()
            may_finish.wait()

    for index in range(2):
        Thread(target=hold_core, args=(index,), daemon=True).start()
        has_started[index].wait()
    with scheduler.acquire_core() as core:
        assert (cores, core) == ([0, 1], 0)
    may_finish.set()


def test_empty_batch_has_no_rewards():
    assert score_replies([], []) == []


def test_bad_input_is_named():
    task = Task("passing", Program("x = 1\n"), "assert x")
    with pytest.raises(InputError, match="2 replies, but 1 tasks"):
        score_replies([task], ["a", "b"])
    with pytest.raises(InvalidTaskError, match="passing: the starting code already passes"):
        score_replies([task], ["a"])
