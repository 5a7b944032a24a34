"""BugForge/Classic-v0: eight actions, and an encoder's summary of the code."""

from typing import override

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from bugforge_env.env.edit_episodes import ClassicEpisode
from bugforge_env.env.encoder import load_encoder
from bugforge_env.env.episode import EpisodeSettings
from bugforge_env.env.views.base import View
from bugforge_env.errors import InputError
from bugforge_env.fix_actions import CLASSIC
from bugforge_env.task import Task
from bugforge_env.validation.variant import Candidate

_MAX_MAGNITUDE = 100.0


class ClassicView(View):
    """Action n applies classic operator n at its first applicable site.

    The observation is the encoder's vector (768 values for CodeBERT), the pass rate, the error line as a fraction of
    the program's length (0 if there is none), and the fraction of steps remaining.

    Args:
        encoder: "codebert", a Hugging Face model id or a directory.
        device: The torch device of the encoder.
    """

    name = "classic"

    def __init__(self, encoder: str = "codebert", device: str = "cpu") -> None:
        if not encoder:
            raise InputError("the classic view needs an encoder")
        self._encoder = load_encoder(encoder, device)
        self.action_space = spaces.Discrete(len(CLASSIC))
        self.observation_space = spaces.Box(-_MAX_MAGNITUDE, _MAX_MAGNITUDE, (self._encoder.width + 3,), np.float32)
        self._episode: ClassicEpisode

    @override
    def start_episode(
        self, task: Task, settings: EpisodeSettings, reference_work: int | None, rng: np.random.Generator
    ) -> ClassicEpisode:
        self._episode = ClassicEpisode(task, settings, reference_work)
        return self._episode

    @override
    def observe(self) -> NDArray[np.float32]:
        program, report, _ = self._episode.current
        error_position = min(1.0, (report.error_line or 0) / (program.code.rstrip().count("\n") + 1))
        summary = self._encoder.encode(program.code).summary.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        progress = [report.pass_rate, error_position, self._episode.remaining_step_fraction]
        return np.concatenate([summary, progress], dtype=np.float32)

    @override
    def get_action_mask(self) -> NDArray[np.int8]:
        mask = np.array([candidate is not None for candidate in self.list_candidates()], np.int8)
        mask[0] |= not mask.any()
        return mask

    @override
    def list_candidates(self) -> list[Candidate | None]:
        return self._episode.list_candidates()
