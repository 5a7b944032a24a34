"""Computes the rewards of many replies at once, on all cores."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import batched, zip_longest
from threading import Condition
from time import monotonic
from typing import Any

from bugforge_env.env.debugger import DebuggerEnv
from bugforge_env.env.views import PatchView
from bugforge_env.errors import InputError
from bugforge_env.harness import borrow_harness
from bugforge_env.sandbox.cores import list_cores
from bugforge_env.task import Task

_SLOW_SECONDS = 0.25
_MAX_THREADS_PER_CORE = 4


class _CoreScheduler:
    """Gives each core to one job at a time. A job that has taken `_SLOW_SECONDS` must share it, so none waits long."""

    def __init__(self, cores: list[int]) -> None:
        self._condition = Condition()
        self._deadlines: dict[int, list[float]] = {core: [] for core in cores}
        """For each core, when each of its jobs becomes slow."""

    @contextmanager
    def acquire_core(self) -> Iterator[int]:
        with self._condition:
            while True:
                free_times = {core: max(deadlines, default=0.0) for core, deadlines in self._deadlines.items()}
                core = min(free_times, key=free_times.__getitem__)
                if (seconds := free_times[core] - monotonic()) <= 0:
                    break
                self._condition.wait(seconds)
            self._deadlines[core].append(deadline := monotonic() + _SLOW_SECONDS)
        try:
            yield core
        finally:
            with self._condition:
                self._deadlines[core].remove(deadline)
                self._condition.notify()


def score_replies(
    tasks: Sequence[Task], replies: Sequence[str], seeds: Sequence[int] | None = None, **options: Any
) -> list[float]:
    """Return the reward of each reply, as the only step of a Patch-v0 episode. It is safe to call from any thread.

    Args:
        tasks: The task of each reply. Its reference and starting code are run only once, also across calls.
        replies: The text of each reply.
        seeds: The seed of each episode, which only `correct_share` uses. By default 0.
        **options: The options of Patch-v0.

    Raises:
        InputError: The sequences differ in length, or an option is invalid.
        InvalidTaskError: One of `tasks` is invalid.

    Example:
        >>> from bugforge_env import Program
        >>> task = Task("half", Program("def half(n):\\n    return n * 2\\n"), "assert half(4) == 2")
        >>> score_replies([task] * 2, ["```python\\ndef half(n):\\n    return n // 2\\n```", "I cannot help."])
        [10.0, -0.5]
    """
    seeds = [0] * len(replies) if seeds is None else seeds
    if not len(tasks) == len(replies) == len(seeds):
        raise InputError(f"there are {len(replies)} replies, but {len(tasks)} tasks and {len(seeds)} seeds")
    # A harness or an app runtime serves one thread at a time, so a caller's gives only its permission.
    caller_harness, _ = options.pop("harness", None), options.pop("app_runtime", None)
    allow_uncontained = options.get("allow_uncontained") or bool(caller_harness and caller_harness.allow_uncontained)
    options |= {"view": PatchView.name, "max_steps": 1}
    cores = list_cores()
    scheduler = _CoreScheduler(cores)

    def score_reply(index: int) -> float:
        with (
            scheduler.acquire_core() as core,
            borrow_harness(allow_uncontained, core) as harness,
            closing(DebuggerEnv([tasks[index]], harness=harness, **options)) as env,
        ):
            env.reset(seed=int(seeds[index]), options={"task": tasks[index]})
            return env.step(replies[index])[1]

    order = _interleave_tasks(tasks, len(cores))
    with ThreadPoolExecutor(_MAX_THREADS_PER_CORE * len(cores)) as executor:
        rewards = dict(zip(order, executor.map(score_reply, order), strict=True))
    return [rewards[index] for index in range(len(replies))]


def _interleave_tasks(tasks: Sequence[Task], core_count: int) -> list[int]:
    """Return the indices of `tasks` such that each core starts on another task, and few tasks are in use at once."""
    indices_by_id: dict[str, list[int]] = {}
    for index, task in enumerate(tasks):
        indices_by_id.setdefault(task.id, []).append(index)
    rows = (row for groups in batched(indices_by_id.values(), core_count, strict=False) for row in zip_longest(*groups))
    return [index for row in rows for index in row if index is not None]
