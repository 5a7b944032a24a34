"""Evaluation, generation and training give the same results when a worker is killed."""

import multiprocessing
import os
import signal
from functools import partial
from itertools import islice, zip_longest
from random import Random

import numpy as np
import psutil

from bugforge_env import Program, Task, load_dataset
from bugforge_env.agents import RandomAgent
from bugforge_env.dataset.generation.scheduling import collect_round_robin
from bugforge_env.evaluation import evaluate
from bugforge_env.harness import Harness


def create_one_shot_killer(marker_path):
    """Return a function that kills the first worker that calls it."""

    def kill_worker_once():
        if multiprocessing.parent_process() and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return kill_worker_once


def test_episode_is_rerun_after_its_worker_is_killed(tmp_path):
    kill_worker_once = create_one_shot_killer(tmp_path / "killed")

    class CrashingAgent(RandomAgent):
        def act(self, observation, mask):
            kill_worker_once()
            return super().act(observation, mask)

    tasks = load_dataset("builtin", "test")[:4]
    serial_run, parallel_run = (
        evaluate(CrashingAgent(), tasks, max_runs=3, workers=n, out=tmp_path / str(n)) for n in (1, 2)
    )
    assert (tmp_path / "killed").exists()
    assert (parallel_run.folder / "episodes.jsonl").read_text().count("\n") == 4
    for key, record in serial_run.records.items():
        assert parallel_run.records[key].model_dump(exclude={"seconds"}) == record.model_dump(exclude={"seconds"})


def create_streams(lengths, on_item=lambda key, index: None):
    def generate_items(key, harness):
        for index in range(lengths[key]):
            on_item(key, index)
            yield key, index

    return [partial(generate_items, key) for key in range(len(lengths))]


def select_round_robin(lengths, target):
    rounds = zip_longest(*(stream(None) for stream in create_streams(lengths)))
    return sorted(islice((item for items in rounds for item in items if item), target))


def test_streams_match_round_robin_and_generate_no_surplus():
    rng = Random(0)
    for _ in range(500):
        lengths, target = [rng.randrange(8) for _ in range(rng.randrange(7))], rng.choice([None, *range(25)])
        generated, reported = [], []
        streams = create_streams(lengths, lambda *item, generated=generated: generated.append(item))
        selected = collect_round_robin(streams, target, Harness(), reported.append, 1, None)
        assert selected == sorted(reported) == sorted(generated) == select_round_robin(lengths, target)


def test_stream_resumes_after_its_worker_is_killed(tmp_path):
    kill_worker_once, lengths = create_one_shot_killer(tmp_path / "killed"), [1, 9, 9, 2]
    streams = create_streams(lengths, lambda key, index: (key, index) == (1, 5) and kill_worker_once())
    assert collect_round_robin(streams, 16, Harness(), str, 2, None) == select_round_robin(lengths, 16)
    assert (tmp_path / "killed").exists()


def test_environments_are_replayed_after_their_worker_is_killed():
    from bugforge_env.agents.dqn.config import TrainConfig
    from bugforge_env.agents.dqn.environments import make_environments

    invalid_tasks = [Task(f"passing{index}", Program("x = 1\n"), "assert x") for index in range(4)]
    tasks = [*load_dataset("builtin", "test")[:4], *invalid_tasks]

    def collect_rollout(workers):
        envs = make_environments(tasks, TrainConfig(envs=4, workers=workers, slots=8, episode_steps=4, wide_share=0))
        envs.seed(3)
        transitions, rng = [envs.reset()], np.random.default_rng(0)
        for step in range(30):
            if step == 18 and workers > 1:
                next(child for child in psutil.Process().children() if "serve_messages" in str(child.cmdline())).kill()
            transitions.append(envs.step(rng.integers(8, size=4))[:3])
        envs.close()
        return transitions

    np.testing.assert_equal(collect_rollout(2), collect_rollout(1))
