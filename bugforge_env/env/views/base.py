"""The interface between `DebuggerEnv` and a view."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from bugforge_env.env.episode import Episode, EpisodeSettings
from bugforge_env.task import Task
from bugforge_env.validation.variant import Candidate


class View(ABC):
    """Defines the action and observation spaces, selects the episode class, and encodes its state."""

    name: ClassVar[str]
    """The value of the `view` option."""
    is_text: ClassVar[bool] = False
    default_rollback: ClassVar[bool] = False
    action_space: Space[Any]
    observation_space: Space[Any]

    @abstractmethod
    def start_episode(
        self, task: Task, settings: EpisodeSettings, reference_work: int | None, rng: np.random.Generator
    ) -> Episode:
        """Return a new episode on `task`, which the other methods then describe."""

    def prepare_episode(self, task: Task) -> Iterator[None]:
        """Fill the caches that `start_episode` will use for `task`. Yield before each part of that work."""
        yield from ()

    @abstractmethod
    def observe(self) -> Any:
        """Return the observation, in newly allocated arrays."""

    @abstractmethod
    def get_action_mask(self) -> NDArray[np.int8]:
        """Return 1 for each legal action. At least one is legal, so that a masked policy always has a choice."""

    def list_candidates(self) -> list[Candidate | None]:
        """Return the edit that each action would apply. A text view has none."""
        return []

    def get_info(self) -> dict[str, Any]:
        """Return the entries that this view adds to `info`."""
        return {}
