"""Steps per second of `gymnasium.make_vec` on all cores, compared with a synchronous vector environment on one."""

import multiprocessing
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np
from speed_peers import pin_to_last_core

ENV_COUNT = 16
ROUND_COUNT, STEPS_PER_ROUND = 12, 80


def _serve_rounds(mode: str | None, options: dict[str, Any], connection: Connection) -> None:
    """On each request, take `STEPS_PER_ROUND` masked random steps, and send their seconds and total reward."""
    if mode == "sync":
        pin_to_last_core()
    envs = gymnasium.make_vec("bugforge_env:BugForge/Debugger-v0", ENV_COUNT, mode, **options)
    observations, rng = envs.reset(seed=0)[0], np.random.default_rng(0)
    connection.send(None)
    while connection.recv():
        start_time, total_reward = perf_counter(), 0.0
        for _ in range(STEPS_PER_ROUND):
            observations, rewards, *_ = envs.step(rng.integers(observations["action_mask"].sum(axis=1)))
            total_reward += rewards.sum()
        connection.send((perf_counter() - start_time, total_reward))
    envs.close()


def measure_vector_rates(options: dict[str, Any]) -> tuple[float, float]:
    """Return the steps per second of the default vector environment and of the synchronous one, which take turns."""
    context, connections = multiprocessing.get_context("spawn"), []
    for mode in (None, "sync"):
        connection, child_connection = context.Pipe()
        context.Process(target=_serve_rounds, args=(mode, options, child_connection)).start()
        connection.recv()
        connections.append(connection)
    results = []
    for connection in connections * ROUND_COUNT:
        connection.send(True)
        results.append(connection.recv())
    for connection in connections:
        connection.send(False)
    seconds, rewards = np.reshape(results, (ROUND_COUNT, 2, 2)).sum(axis=0).T
    if rewards[0] != rewards[1]:
        print(f"the total rewards differ: {rewards[0]} and {rewards[1]} (synchronous)")
    return tuple(ENV_COUNT * ROUND_COUNT * STEPS_PER_ROUND / seconds)
