"""Collects tasks from several streams in round-robin order, with the streams distributed over worker processes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import methodcaller
from random import Random
from typing import NamedTuple

from bugforge_env.cluster import Workers
from bugforge_env.dataset.programs import CorrectProgram, log_invalid_program
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import Harness
from bugforge_env.task import Task

TaskStream = Callable[[Harness], Iterator[Task]]
"""Generates the tasks of one source. They must be identical on every call and on every machine.

The iterator of an unusable source raises InvalidTaskError before its first task."""


class _StreamCursor(NamedTuple):
    position: int
    tasks: Iterator[Task]


class _StreamReader:
    """The state of one worker: a cursor into each stream that it has read, so that the next read resumes there."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._cursors: dict[int, _StreamCursor] = {}

    def read_tasks(self, stream_id: int, stream: TaskStream, start: int, count: int) -> list[Task] | InvalidTaskError:
        """Return up to `count` tasks of `stream` from index `start`, or the error that makes the stream unusable."""
        cursor = self._cursors.get(stream_id)
        # Without a cursor at `start`, the earlier tasks were read by a worker that has died: regenerate and skip them.
        tasks = cursor.tasks if cursor and cursor.position == start else islice(stream(self._harness), start, None)
        self._cursors[stream_id] = _StreamCursor(start + count, tasks)
        try:
            return list(islice(tasks, count))
        except InvalidTaskError as error:
            return error

    def close(self) -> None:
        self._harness.close()


def shuffle_programs(programs: Sequence[CorrectProgram], seed: int) -> list[CorrectProgram]:
    """Return `programs` in an order that depends only on their names and `seed`.

    The last round of `collect_round_robin` is partial, so an alphabetical order would favor the first names.

    Raises:
        InputError: If two programs have the same name.
    """
    if duplicates := [name for name, count in Counter(program.name for program in programs).items() if count > 1]:
        raise InputError(f"two programs are named {duplicates[0]!r}")
    shuffled = sorted(programs, key=lambda program: program.name)
    Random(seed).shuffle(shuffled)
    return shuffled


def collect_round_robin(
    streams: Sequence[TaskStream],
    target: int | None,
    harness: Harness,
    on_task: Callable[[Task], object],
    workers: int | None,
    cluster: str | None,
    on_invalid: Callable[[InvalidTaskError], object] = log_invalid_program,
) -> list[Task]:
    """Take one task from each of `streams` per round, until there are `target` tasks or all streams are exhausted.

    The result is grouped by stream. If `target` is None, it holds every task. The other parameters are those of
    `generate_tasks`.
    """
    tasks_by_stream: list[list[Task]] = [[] for _ in streams]
    exhausted_ids: set[int] = set()
    with Workers(partial(_StreamReader, harness), workers, cluster) as pool:
        # A stream is known to be short only once it is exhausted. The next pass redistributes its quota.
        while quotas := _compute_quotas([len(tasks) for tasks in tasks_by_stream], exhausted_ids, target):
            stream_ids = list(quotas)
            jobs = [
                methodcaller("read_tasks", stream_id, streams[stream_id], len(tasks_by_stream[stream_id]), quota)
                for stream_id, quota in quotas.items()
            ]
            for job_index, result in pool.map(jobs, stream_ids):
                stream_id = stream_ids[job_index]
                if isinstance(result, InvalidTaskError):
                    on_invalid(result)
                    exhausted_ids.add(stream_id)
                    continue
                tasks_by_stream[stream_id] += result
                if len(result) < quotas[stream_id]:
                    exhausted_ids.add(stream_id)
                for task in result:
                    on_task(task)
    return [task for tasks in tasks_by_stream for task in tasks]


def _compute_quotas(task_counts: Sequence[int], exhausted_ids: set[int], target: int | None) -> dict[int, int]:
    """Return how many more tasks each stream must supply, assuming that no further stream becomes exhausted."""
    active_ids = [stream_id for stream_id in range(len(task_counts)) if stream_id not in exhausted_ids]
    if target is None or not active_ids:
        return dict.fromkeys(active_ids, sys.maxsize)
    share, remainder = divmod(target - sum(task_counts[stream_id] for stream_id in exhausted_ids), len(active_ids))
    quotas = {
        stream_id: share + (rank < remainder) - task_counts[stream_id] for rank, stream_id in enumerate(active_ids)
    }
    return {stream_id: quota for stream_id, quota in quotas.items() if quota > 0}
