"""BugForge/Debugger-v0: each action is a slot that holds one located edit."""

from collections.abc import Iterator
from typing import Any, override

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from bugforge_env.env.candidates import SlotOptions
from bugforge_env.env.edit_episodes import SlotEpisode
from bugforge_env.env.encoder import EDIT_WIDTH
from bugforge_env.env.episode import EpisodeSettings
from bugforge_env.env.features import FEATURES, STATE, TOKENS, VOCABULARY
from bugforge_env.env.features.focus import MIN_BLANKED_FILE_CHARS
from bugforge_env.env.features.program_edits import prepare_program_edits
from bugforge_env.env.views.base import View
from bugforge_env.task import Task
from bugforge_env.validation.variant import Candidate


class SlotView(View):
    """The slots hold the most suspicious untried edits, in descending order. The options are those of `SlotOptions`."""

    name = "slots"
    default_rollback = True

    def __init__(self, **options: Any) -> None:
        self._options = SlotOptions(**options)
        slot_count = self._options.slots
        parts: dict[str, Space[Any]] = {
            "action_mask": spaces.MultiBinary(slot_count),
            "features": spaces.Box(0, 1, (slot_count * len(FEATURES),), np.float32),
            "state": spaces.Box(0, 1, (len(STATE),), np.float32),
        }
        if self._options.tokens:
            parts["tokens"] = spaces.Box(0, VOCABULARY - 1, (slot_count * len(TOKENS),), np.int16)
        if self._options.encoder:
            parts["vectors"] = spaces.Box(0, 1, (slot_count * EDIT_WIDTH,), np.float32)
        self.action_space, self.observation_space = spaces.Discrete(slot_count), spaces.Dict(parts)
        self._episode: SlotEpisode

    @override
    def start_episode(
        self, task: Task, settings: EpisodeSettings, reference_work: int | None, rng: np.random.Generator
    ) -> SlotEpisode:
        self._episode = SlotEpisode(task, settings, reference_work, self._options)
        return self._episode

    @override
    def prepare_episode(self, task: Task) -> Iterator[None]:
        code, options = task.program.code, self._options
        if len(code) < MIN_BLANKED_FILE_CHARS:  # the edits of a longer program depend on its coverage
            yield from prepare_program_edits(code, options.select_operators(is_synthesis=False), tokens=options.tokens)

    @override
    def observe(self) -> dict[str, NDArray[Any]]:
        return self._episode.queue.make_observation()

    @override
    def get_action_mask(self) -> NDArray[np.int8]:
        return self._episode.queue.make_action_mask()

    @override
    def list_candidates(self) -> list[Candidate | None]:
        candidates = self._episode.queue.list_candidates()
        return [*candidates, *[None] * (self._options.slots - len(candidates))]
