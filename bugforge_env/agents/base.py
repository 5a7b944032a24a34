"""The base class of agents."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bugforge_env.env.views import SlotView, View, get_view_type


class Agent(ABC):
    """Chooses actions from observations. It has access to nothing else."""

    env_options: Mapping[str, Any] = {}
    """The options of `DebuggerEnv` that the agent needs."""
    views: Collection[str] | None = None
    """The names of the views that the agent supports, or None if unspecified."""
    threads: int | None = None
    """If set, episodes run in at least this many threads of one process, for example to share a model."""

    @property
    def view_type(self) -> type[View]:
        """The class of the view that `env_options` selects."""
        return get_view_type(self.env_options.get("view", SlotView.name))

    def start(self, seed: int) -> None:  # noqa: B027 - most agents keep no state
        """Prepare for an episode with `seed`."""

    @abstractmethod
    def act(self, observation: Any, mask: NDArray[np.int8]) -> Any:
        """Return the action for `observation`. `mask` holds 1 for each legal action."""

    def rank_actions(self, observation: Any, mask: NDArray[np.int8], max_count: int) -> tuple[int, ...]:
        """Return up to `max_count` slots, best first. The repair search runs them in parallel."""
        return (self.act(observation, mask),)
