"""Samples and checks the tasks of an environment."""

import os
from collections.abc import Callable, Sequence
from random import Random
from threading import Condition

import numpy as np
from cachetools import cached

from bugforge_env.dataset import check_reference, load_dataset
from bugforge_env.env.task_kinds import get_task_kind
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import Harness
from bugforge_env.logs import get_logger
from bugforge_env.task import Task

TaskFactory = Callable[[Random, Harness], Task]
"""Makes a new task on each call. The task depends only on the state of the random generator."""
TaskSource = str | os.PathLike[str] | Sequence[Task] | TaskFactory

_logger = get_logger(__name__)
_MAX_CONSECUTIVE_INVALID = 200


class TaskSampler:
    def __init__(self, source: TaskSource, split: str | None, harness: Harness, test_seconds: float = 0) -> None:
        self.invalid: dict[str, str] = {}
        """The reason for each excluded task, by id."""
        self._harness, self._test_seconds = harness, test_seconds
        self._factory = source if callable(source) else None
        self._last_seed_and_task: tuple[int, Task] | None = None
        """The factory's last seed and task. A reset that was prepared asks for it again."""
        if isinstance(source, str | os.PathLike):
            source = load_dataset(source, split)
        elif split is not None:
            raise InputError("split goes with a dataset's name or path; pass it to load_dataset instead")
        self._tasks = [] if callable(source) else list(source)
        self._tasks_by_id = {task.id: task for task in self._tasks}
        if not self._tasks and not self._factory:
            raise InputError("the dataset holds no task" + (f" in the {split} split" if split else ""))

    def find_task(self, task_or_id: str | Task) -> Task:
        if isinstance(task_or_id, Task):
            return task_or_id
        if task_or_id not in self._tasks_by_id:
            raise InputError(f"the dataset has no task with the id {task_or_id!r}")
        return self._tasks_by_id[task_or_id]

    def sample_task(self, rng: np.random.Generator) -> Task:
        """Return a random task that has not been excluded, or raise InputError if there is none.

        An excluded task takes one draw from `rng`, as when it was found invalid, so a seed always gives the same task.
        """
        if self._factory:
            seed = _draw_seed(rng)
            if not self._last_seed_and_task or self._last_seed_and_task[0] != seed:
                self._last_seed_and_task = seed, self._factory(Random(seed), self._harness)
            return self._last_seed_and_task[1]
        if self.invalid.keys() >= self._tasks_by_id.keys():
            raise InputError(f"the dataset holds no valid task ({next(iter(self.invalid.values()))})")
        while (task := Random(_draw_seed(rng)).choice(self._tasks)).id in self.invalid:
            pass
        return task

    def exclude_task(self, task: Task, error: InvalidTaskError) -> None:
        if task.id not in self.invalid:
            _logger.warning("left out %s", error)
        self.invalid[task.id] = str(error)

    def check_invalid_count(self, consecutive_count: int, last_error: InvalidTaskError) -> None:
        """Raise InputError if a task factory, which never runs out of tasks, keeps making invalid ones."""
        if self._factory and consecutive_count >= _MAX_CONSECUTIVE_INVALID:
            raise InputError(f"the dataset function made {consecutive_count} invalid tasks in a row ({last_error})")

    def get_reference_work(self, task: Task) -> int | None:
        """Check the reference of `task` and return its work, or None if there is no reference.

        The result is cached, so all the bugs of one program share one check.

        Raises:
            InvalidTaskError: The task has a defect, its reference fails, or its hidden tests are unusable.
        """
        if task.defect:
            raise InvalidTaskError(f"{task.id}: {task.defect}")
        if get_task_kind(task.goal).checks_own_reference:
            return None
        work = _check_reference_once(task, self._harness, self._test_seconds)
        return None if task.reference is None else work


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 62))


def _hash_reference(task: Task, _harness: Harness, seconds: float) -> int:
    """Return the cache key. It is a hash, so that the cache keeps no task alive."""
    tests = task.tests, task.hidden_tests, task.hidden_screen, task.entry_points, seconds
    return hash((task.goal, task.reference, task.program.with_code(""), task.subject, tests))


_check_reference_once = cached({}, _hash_reference, condition=Condition())(check_reference)
