"""Steps environments in lockstep, several to a worker.

A reset or a solved episode takes as long as a dozen steps. With one environment to a process, every process would
wait for each of them. In a group those costs average out, and a worker that waits prepares its next resets.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from bugforge_env.cluster import Workers
from bugforge_env.env.vector.batches import SharedBatch, join_batches
from bugforge_env.env.vector.group import EnvFactory, EnvGroup, EpisodeJournal, GroupSettings, Info, Transition
from bugforge_env.errors import InputError

type _GroupJob = Callable[[EnvGroup], object]


class EnvPool:
    """The environments of `factories`. A lost worker's are created again and replayed, transparently to the caller.

    Args:
        factories: One for each environment. All must give equal spaces.
        worker_count: The maximum number of workers.
        autoreset_mode: When an environment whose episode has ended is reset.
        cluster: The address of a Ray cluster, or None for local processes, whose observations are in shared memory.
        allow_uncontained: The option of the environments' harnesses.
    """

    def __init__(
        self,
        factories: Sequence[EnvFactory],
        worker_count: int,
        autoreset_mode: AutoresetMode,
        cluster: str | None = None,
        *,
        allow_uncontained: bool = False,
    ) -> None:
        self._make_workers = partial(Workers, EnvGroup, min(len(factories), worker_count), cluster, is_lockstep=True)
        self._workers = self._make_workers()
        index_groups = np.array_split(np.arange(len(factories)), self._workers.count)
        self._slices = [slice(int(indices[0]), int(indices[-1]) + 1) for indices in index_groups]
        self._settings = [GroupSettings(factories[part], autoreset_mode, allow_uncontained) for part in self._slices]
        self._journals: list[EpisodeJournal | None] = [None] * len(factories)
        self._attributes: dict[str, Sequence[object]] = {}
        """The values from `set_attr`, one for each environment."""
        self._jobs: Sequence[_GroupJob] = ()
        self._is_synchronized = False
        """Whether the workers hold the state of the journals, and have no job outstanding."""
        try:
            spaces: tuple[Space[Any], Space[Any]] = self._run_jobs([_get_spaces] * len(self._slices))[0]
            self.observation_space, self.action_space = spaces
            if cluster is None and self.observation_space.is_np_flattenable:
                self._share_batches()
        except BaseException:
            self.close()
            raise

    def _share_batches(self) -> None:
        for index, settings in enumerate(self._settings):
            shared_batch = SharedBatch(self.observation_space, len(settings.factories))
            self._settings[index] = settings._replace(shared_batch=shared_batch)
        self._run_jobs([methodcaller("use_shared_batch", settings.shared_batch) for settings in self._settings])

    def _make_restore_job(self, worker_index: int) -> _GroupJob:
        part, settings = self._slices[worker_index], self._settings[worker_index]
        attributes = {name: values[part] for name, values in self._attributes.items()}
        return partial(_restore_and_run_job, settings, self._journals[part], attributes, self._jobs[worker_index])

    def _submit_jobs(self, jobs: Sequence[_GroupJob]) -> None:
        """Start `jobs`. If the last call was interrupted, as by Ctrl-C, start them in new workers."""
        if not self._settings:
            raise InputError("the vector environment is closed")
        self._jobs, was_synchronized, self._is_synchronized = jobs, self._is_synchronized, False
        if was_synchronized:
            self._workers.submit_to_each([methodcaller("run_job", job) for job in jobs])
            return
        workers, self._workers = self._workers, self._make_workers()
        workers.close()
        self._workers.submit_to_each([self._make_restore_job(index) for index in range(len(jobs))])

    def _collect_results(self) -> list[Any]:
        """Return each worker's result, and bring the journals up to date. If a job failed, raise its error."""
        replies = self._workers.gather_results(self._make_restore_job)
        for part, reply in zip(self._slices, replies, strict=True):
            for index, entry in () if isinstance(reply, Exception) else reply[1]:
                if isinstance(entry, EpisodeJournal):
                    self._journals[part.start + index] = entry
                elif journal := self._journals[part.start + index]:
                    journal.actions.append(entry)
        self._is_synchronized = True
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return [result for result, _ in replies]

    def _run_jobs(self, jobs: Sequence[_GroupJob]) -> list[Any]:
        self._submit_jobs(jobs)
        return self._collect_results()

    def _join_results(self, results: list[tuple[Any, list[Any]]]) -> tuple[Any, list[Any]]:
        batches = [
            settings.shared_batch.arrays if settings.shared_batch else batch
            for settings, (batch, _) in zip(self._settings, results, strict=True)
        ]
        return join_batches(batches), [item for _, items in results for item in items]

    def reset(self, seeds: dict[int, int | None], options: Info | None = None) -> tuple[Any, list[Info]]:
        """Reset the environments whose indices are in `seeds`. Return all observations, and an `info` for each."""
        if any(journal is None and index not in seeds for index, journal in enumerate(self._journals)):
            raise InputError("the first reset must include every environment")
        group_seeds = [
            {index - part.start: seed for index, seed in seeds.items() if part.start <= index < part.stop}
            for part in self._slices
        ]
        return self._join_results(self._run_jobs([methodcaller("reset", part, options) for part in group_seeds]))

    def start_step(self, actions: Sequence[Any]) -> None:
        self._submit_jobs([methodcaller("step", actions[part]) for part in self._slices])

    def finish_step(self) -> tuple[Any, list[Transition]]:
        """Wait for the step that `start_step` began. Return the observations, and each environment's transition."""
        return self._join_results(self._collect_results())

    def get_attr(self, name: str) -> list[Any]:
        return self._run_on_each_env(methodcaller("get_attr", name))

    def call(self, name: str, *args: Any, **kwargs: Any) -> list[Any]:
        """Return each environment's attribute `name`, or the result of calling it if it is callable."""
        return self._run_on_each_env(methodcaller("call", name, args, kwargs))

    def _run_on_each_env(self, job: _GroupJob) -> list[Any]:
        return [value for values in self._run_jobs([job] * len(self._slices)) for value in values]

    def set_attr(self, name: str, values: Sequence[object]) -> None:
        self._run_jobs([methodcaller("set_attr", name, values[part]) for part in self._slices])
        self._attributes[name] = values

    def close(self) -> None:
        self._workers.close()
        while self._settings:
            if shared_batch := self._settings.pop().shared_batch:
                shared_batch.close()


def _get_spaces(group: EnvGroup) -> tuple[Space[Any], Space[Any]]:
    return group.get_attr("observation_space")[0], group.get_attr("action_space")[0]


def _restore_and_run_job(
    settings: GroupSettings,
    journals: Sequence[EpisodeJournal | None],
    attributes: dict[str, Sequence[object]],
    job: _GroupJob,
    group: EnvGroup,
) -> object:
    group.restore(settings, journals)
    for name, values in attributes.items():
        group.set_attr(name, values)
    return group.run_job(job)
