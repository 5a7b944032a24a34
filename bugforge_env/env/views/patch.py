"""BugForge/Patch-v0: the observation is a prompt, and the action is a reply."""

from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from bugforge_env.env.episode import EpisodeSettings
from bugforge_env.env.prompts import Observation
from bugforge_env.env.spaces import AnyText
from bugforge_env.env.task_kinds import TextEpisode, TextOptions, get_task_kind
from bugforge_env.env.views.base import View
from bugforge_env.task import Task

DEFAULT_TURNS = 5


class PatchView(View):
    """The task's kind defines the prompt and what a reply holds. The options are those of `TextOptions`."""

    name = "patch"
    is_text = True

    def __init__(self, **options: Any) -> None:
        self._options = TextOptions(**options)
        self.action_space, self.observation_space = AnyText(), AnyText()
        self._episode: TextEpisode

    @override
    def start_episode(
        self, task: Task, settings: EpisodeSettings, reference_work: int | None, rng: np.random.Generator
    ) -> TextEpisode:
        self._episode = get_task_kind(task.goal).create(task, settings, self._options, reference_work, rng)
        return self._episode

    @override
    def observe(self) -> Observation:
        return self._episode.make_prompt()

    @override
    def get_action_mask(self) -> NDArray[np.int8]:
        return np.ones(1, np.int8)

    @override
    def get_info(self) -> dict[str, Any]:
        return self._episode.get_info()

    def get_last_feedback(self) -> str:
        """Return what the last step added to the observation, for a conversation that already holds the rest."""
        return self._episode.describe_last_turn()
