"""What every task kind defines, and the options of text episodes."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from math import isfinite
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bugforge_env.env.episode import Episode, EpisodeSettings
from bugforge_env.env.prompts import PROMPTS, Observation
from bugforge_env.env.task_kinds.validator import StagedValidator, TaskValidator
from bugforge_env.errors import InputError
from bugforge_env.task import Task


class FeedbackLevel(StrEnum):
    """What a prompt shows. Each level includes the ones before it."""

    ATTEMPTS = "attempts"
    """The earlier failed attempts."""
    TESTS = "tests"
    """The visible tests."""
    ERRORS = "errors"
    """The results and output of the visible tests."""


@dataclass(frozen=True, slots=True)
class TextOptions:
    """The options of the patch view; see docs/llm-agents.md."""

    feedback: str = FeedbackLevel.ERRORS
    prompt: str | Callable[[Task], str] = "minimal"
    """A key of `PROMPTS`, or a function that returns the instruction for a task."""
    edit_size_weight: float = 0.0
    """The last step costs this times the fraction of lines that the episode changed."""
    f1_weight: float = 0.0
    """The last step earns this times PDB's F1 score of the final code."""
    correct_share: float = 0.0
    """The fraction of episodes that start with correct code, which the agent should leave unchanged."""

    def __post_init__(self) -> None:
        if self.feedback not in FeedbackLevel:
            raise InputError(f"unknown feedback level {self.feedback!r}: choose from {', '.join(FeedbackLevel)}")
        if not callable(self.prompt) and self.prompt not in PROMPTS:
            raise InputError(f"unknown prompt {self.prompt!r}: choose from {', '.join(PROMPTS)}")
        for name, weight in (("edit_size_weight", self.edit_size_weight), ("f1_weight", self.f1_weight)):
            if not (isfinite(weight) and weight >= 0):
                raise InputError(f"{name} must be 0 or more, not {weight}")
        if not 0 <= self.correct_share <= 1:
            raise InputError(f"correct_share must be from 0 to 1, not {self.correct_share}")

    @property
    def shows_errors(self) -> bool:
        return self.feedback == FeedbackLevel.ERRORS

    def get_instruction(self, task: Task, default: str | None = None) -> str:
        """Return the result of a `prompt` function, or else `default`, or else the named prompt."""
        return self.prompt(task) if callable(self.prompt) else default or PROMPTS[self.prompt]


class StepInfo(NamedTuple):
    """The `info` entries of a text step."""

    patch_format: str = ""
    patch_error: str = ""
    cut_off: bool = False
    reward_tests: float = 0.0
    reward_edit_size: float = 0.0
    reward_f1: float = 0.0


class TextEpisode(Episode):
    """A task kind: an episode whose observations are prompts and whose actions are replies."""

    validator_type: ClassVar[type[TaskValidator]] = StagedValidator
    text_only_reason: ClassVar[str] = ""
    """Why fix actions cannot solve this kind, as the end of "this task ...". Empty if every view supports it."""
    checks_own_reference: ClassVar[bool] = False
    """Whether the episode checks its task's reference, in place of `check_reference`."""
    _step_info = StepInfo()

    @classmethod
    @abstractmethod
    def create(
        cls,
        task: Task,
        settings: EpisodeSettings,
        options: TextOptions,
        reference_work: int | None,
        rng: np.random.Generator,
    ) -> Self:
        """Start an episode on `task`, or raise InvalidTaskError."""

    @abstractmethod
    def make_prompt(self) -> Observation:
        """Return the observation. It is self-contained, so that an agent needs no memory."""

    @abstractmethod
    def describe_last_turn(self) -> str:
        """Return the feedback on the last reply."""

    @abstractmethod
    def make_reference_reply(self) -> str:
        """Return the next reply of an oracle that knows the task's reference."""

    def get_info(self) -> dict[str, Any]:
        return self._step_info._asdict()
