"""The base class of agents for the patch view."""

from abc import abstractmethod
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bugforge_env.agents.base import Agent
from bugforge_env.env.prompts import Observation
from bugforge_env.env.views import PatchView


class TextAgent(Agent):
    """Replies to each prompt independently. A prompt includes the history of its episode."""

    env_options = {"view": PatchView.name}  # noqa: RUF012 - read-only, as in Agent
    views = (PatchView.name,)
    _seed = 0

    def start(self, seed: int) -> None:
        self._seed = seed

    def act(self, observation: Any, mask: NDArray[np.int8]) -> str:
        self._seed = Random(self._seed).getrandbits(31)
        return self.reply(observation, self._seed)

    @abstractmethod
    def reply(self, prompt: Observation, seed: int) -> str:
        """Return the reply to `prompt`. `seed` is derived from the episode's seed, and differs on each turn."""


class ScriptedAgent(TextAgent):
    """Replies with `script(prompt)`."""

    def __init__(self, script: Callable[[Observation], str]) -> None:
        self._script = script

    def reply(self, prompt: Observation, seed: int) -> str:
        return self._script(prompt)
