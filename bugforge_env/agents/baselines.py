"""Agents that do not learn."""

import ast
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bugforge_env import source
from bugforge_env.agents.base import Agent
from bugforge_env.analysis.diffs import diff_sequences
from bugforge_env.env import DebuggerEnv
from bugforge_env.env.task_kinds import AppEpisode, TextEpisode
from bugforge_env.env.views import ClassicView, SlotView
from bugforge_env.errors import InputError
from bugforge_env.patches import NO_CHANGES
from bugforge_env.patches.programs import try_parse_module

ALL_EDITS_SLOT_COUNT = 2048
_DISCRETE_VIEWS = (SlotView.name, ClassicView.name)
_HUNK_COST = 10
"""The cost of a differing hunk, in characters, so that the oracle prefers to fix one hunk completely."""


class RandomAgent(Agent):
    """Chooses uniformly among the legal actions."""

    views = _DISCRETE_VIEWS
    env_options = {"slots": ALL_EDITS_SLOT_COUNT}  # noqa: RUF012 - read-only, as in Agent

    def __init__(self) -> None:
        self._rng = Random(0)

    def start(self, seed: int) -> None:
        self._rng.seed(seed)

    def act(self, observation: Any, mask: NDArray[np.int8]) -> int:
        return int(self._rng.choice(mask.nonzero()[0].tolist()))

    def rank_actions(self, observation: Any, mask: NDArray[np.int8], max_count: int) -> tuple[int, ...]:
        legal_actions = mask.nonzero()[0].tolist()
        return tuple(self._rng.sample(legal_actions, min(max_count, len(legal_actions))))


class HeuristicAgent(Agent):
    """Tries edits in descending order of suspiciousness, which is the order of the slots."""

    views = _DISCRETE_VIEWS

    def act(self, observation: Any, mask: NDArray[np.int8]) -> int:
        return int(mask.argmax())

    def rank_actions(self, observation: Any, mask: NDArray[np.int8], max_count: int) -> tuple[int, ...]:
        return tuple(mask.nonzero()[0][:max_count].tolist())


class DoNothingAgent(Agent):
    """Leaves the code unchanged. It gives the lower bound with which to test an environment."""

    def act(self, observation: Any, mask: NDArray[np.int8]) -> int | str:
        return NO_CHANGES if isinstance(observation, str) else -1


class OracleAgent(Agent):
    """Submits the reference, or the edit that comes closest to it. It gives the upper bound for an environment."""

    env_options = {"slots": ALL_EDITS_SLOT_COUNT, "rollback": False}  # noqa: RUF012 - read-only, as in Agent

    def __init__(self) -> None:
        self.env: DebuggerEnv
        """Set by `start_episode`. Other agents do not get the environment."""

    def act(self, observation: Any, mask: NDArray[np.int8]) -> int | str:
        episode = self.env.episode
        if episode.task.reference is None and not isinstance(episode, AppEpisode):
            raise InputError(f"the oracle needs a reference, and {episode.task.id} has none")
        if isinstance(episode, TextEpisode):
            return episode.make_reference_reply()
        reference = source.normalize_source(episode.task.reference or "")
        raw_reference_lines = source.split_lines(reference)
        reference_lines = _normalize_lines(reference) or raw_reference_lines

        def measure_distance(code: str) -> int:
            if lines := _normalize_lines(code):
                return _measure_line_distance(lines, reference_lines)
            return _measure_line_distance(source.split_lines(code), raw_reference_lines)

        distances = {
            action: measure_distance(candidate.edit.apply(candidate.base.program.code))
            for action, candidate in enumerate(self.env.view.list_candidates())
            if candidate
        }
        return min(distances, key=distances.__getitem__, default=0)


def _normalize_lines(code: str) -> list[str] | None:
    """Return the lines of `code` without comments, spacing or redundant parentheses, or None if it does not parse."""
    tree = try_parse_module(code)
    return source.split_lines(ast.unparse(tree) + "\n") if tree else None


def _measure_line_distance(lines: list[str], target_lines: list[str]) -> int:
    """Return the number of characters to remove or add, plus `_HUNK_COST` for each differing hunk."""
    distance = 0
    for hunk in diff_sequences(lines, target_lines):
        changes = diff_sequences("".join(lines[hunk.old_slice]), "".join(target_lines[hunk.new_slice]))
        distance += _HUNK_COST + sum(change.old_length + change.new_length for change in changes)
    return distance
