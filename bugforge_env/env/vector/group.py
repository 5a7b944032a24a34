"""The environments that one worker steps, and the journals that restore them if the worker is lost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from bugforge_env.env.debugger import DebuggerEnv
from bugforge_env.env.vector.batches import SharedBatch
from bugforge_env.harness import Harness

type Env = gymnasium.Env[Any, Any]
type Info = dict[str, Any]


class EnvFactory(Protocol):
    def __call__(self, *, harness: Harness) -> Env:
        """Return a `DebuggerEnv`, which may be wrapped, that runs its tests on `harness`."""


class Transition(NamedTuple):
    """The result of one environment's step, apart from its observation."""

    reward: float
    terminated: bool
    truncated: bool
    info: Info
    final_step: tuple[Any, Info] | None = None
    """The last observation and `info` of an episode that ended, if the same step has reset the environment."""


@dataclass
class EpisodeJournal:
    """The inputs that determine an episode so far: the arguments and state of its `reset`, and the actions since."""

    seed: int | None
    options: Info | None
    rng_state: Any
    actions: list[Any] = field(default_factory=list)


type JournalEntry = tuple[int, EpisodeJournal | Any]
"""The index of an environment in its group, and the journal of its new episode or an action that it has taken."""


class GroupSettings(NamedTuple):
    factories: Sequence[EnvFactory]
    autoreset_mode: AutoresetMode
    allow_uncontained: bool
    shared_batch: SharedBatch | None = None
    """Where to put the observations, in place of returning them."""


class EnvGroup:
    """The state of one worker. Its environments share their test processes."""

    def __init__(self) -> None:
        self._settings: GroupSettings
        self._harnesses: list[Harness] = []
        self._envs: list[Env] = []
        self._observations: list[Any] = []
        self._needs_reset: list[bool] = []
        self._journal_entries: list[JournalEntry] = []
        self._preparations: dict[int, Iterator[None]] = {}
        """By environment index, the longest waiting first: the remaining work to prepare its next reset."""

    def run_job(self, job: Callable[[EnvGroup], object]) -> tuple[object, list[JournalEntry]]:
        """Return the result of `job`, and the journal entries since the last job that succeeded."""
        result, entries, self._journal_entries = job(self), self._journal_entries, []
        return result, entries

    def restore(self, settings: GroupSettings, journals: Sequence[EpisodeJournal | None]) -> None:
        """Create the environments, and replay their `journals`."""
        self._settings, first_harness = settings, Harness(settings.allow_uncontained)
        self._harnesses = [first_harness.share_workers() for _ in journals]
        self._envs = [make(harness=harness) for make, harness in zip(settings.factories, self._harnesses, strict=True)]
        self._observations, self._needs_reset = [None] * len(journals), [False] * len(journals)
        for index, journal in enumerate(journals):
            if journal:
                self._replay_journal(index, journal)

    def _replay_journal(self, index: int, journal: EpisodeJournal) -> None:
        env = self._envs[index]
        env.np_random.bit_generator.state = journal.rng_state
        self._reset_env(index, journal.seed, journal.options)
        for action in journal.actions:
            # A test near its time limit may have another result in the replay, and so end the episode early.
            if not self._needs_reset[index]:
                self._step_env(index, action)
        if self._needs_reset[index] and self._settings.autoreset_mode is AutoresetMode.SAME_STEP:
            self._reset_env(index)

    def use_shared_batch(self, shared_batch: SharedBatch) -> None:
        self._settings = self._settings._replace(shared_batch=shared_batch)

    def _reset_env(self, index: int, seed: int | None = None, options: Info | None = None) -> Info:
        env = self._envs[index]
        journal = EpisodeJournal(seed, options, env.np_random.bit_generator.state)
        self._preparations.pop(index, None)
        self._observations[index], info = env.reset(seed=seed, options=options)
        self._journal_entries.append((index, journal))
        self._needs_reset[index] = False
        if self._settings.autoreset_mode is not AutoresetMode.DISABLED:
            self._preparations[index] = cast(DebuggerEnv, env.unwrapped).prepare_reset()
        return info

    def _step_env(self, index: int, action: Any) -> Transition:
        self._observations[index], reward, terminated, truncated, info = self._envs[index].step(action)
        self._journal_entries.append((index, action))
        self._needs_reset[index] = terminated or truncated
        return Transition(float(reward), terminated, truncated, info)

    def reset(self, seeds: dict[int, int | None], options: Info | None) -> tuple[Any, list[Info]]:
        """Reset the environments whose indices are in `seeds`. Return the batch, and an `info` for each environment."""
        indices = range(len(self._envs))
        infos = [self._reset_env(index, seeds[index], options) if index in seeds else {} for index in indices]
        return self._make_batch(), infos

    def step(self, actions: Sequence[Any]) -> tuple[Any, list[Transition]]:
        """Step or reset each environment, as Gymnasium defines for the autoreset mode."""
        mode, transitions = self._settings.autoreset_mode, []
        for index, action in enumerate(actions):
            if self._needs_reset[index] and mode is AutoresetMode.NEXT_STEP:
                transition = Transition(0.0, terminated=False, truncated=False, info=self._reset_env(index))
            else:
                transition = self._step_env(index, action)
            if self._needs_reset[index] and mode is AutoresetMode.SAME_STEP:
                final_step = self._observations[index], transition.info
                transition = transition._replace(info=self._reset_env(index), final_step=final_step)
            transitions.append(transition)
        return self._make_batch(), transitions

    def _make_batch(self) -> Any:
        """Return the batch of the current observations, or None if it is in shared memory."""
        space, shared_batch = self._envs[0].observation_space, self._settings.shared_batch
        arrays: Any = shared_batch.arrays if shared_batch else create_empty_array(space, len(self._envs), np.empty)
        batch = concatenate(space, self._observations, arrays)
        return None if shared_batch else batch

    def run_idle_work(self) -> bool:
        """Do a few milliseconds of the work of a coming reset. Return False if none is left."""
        for index, preparation in self._preparations.items():
            with suppress(Exception):  # the work is done, or the reset will raise the same error
                next(preparation)
                return True
            del self._preparations[index]
            return True
        return False

    def get_attr(self, name: str) -> list[Any]:
        return [env.get_wrapper_attr(name) for env in self._envs]

    def call(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Return each environment's attribute `name`, or the result of calling it if it is callable."""
        return [value(*args, **kwargs) if callable(value) else value for value in self.get_attr(name)]

    def set_attr(self, name: str, values: Sequence[object]) -> None:
        for env, value in zip(self._envs, values, strict=True):
            env.set_wrapper_attr(name, value)

    def close(self) -> None:
        for env, harness in zip(self._envs, self._harnesses, strict=False):
            env.close()
            harness.close()
