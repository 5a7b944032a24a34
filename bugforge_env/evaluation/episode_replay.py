"""Replay of a recorded episode, without its agent."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bugforge_env.agents import Agent, make_env, run_episode
from bugforge_env.agents.baselines import ALL_EDITS_SLOT_COUNT
from bugforge_env.env import Attempt, ProgramVariant
from bugforge_env.env.views import SlotView, View
from bugforge_env.errors import InputError
from bugforge_env.evaluation.records import StepRecord
from bugforge_env.evaluation.runs import EvaluationRun
from bugforge_env.evaluation.task_kinds.base import get_splice
from bugforge_env.evaluation.task_selection import restore_tasks
from bugforge_env.task import Task


class Replay(NamedTuple):
    task: Task
    start: ProgramVariant
    attempts: list[Attempt]
    """One attempt per recorded step, with its program and test report."""
    final: ProgramVariant


class _ActionsExhaustedError(Exception):
    """The recorded episode was truncated by its time limit, which a replay does not have."""


class _ReplayAgent(Agent):
    view: View
    """The view of the environment. It must be set before the episode starts."""

    def __init__(self, steps: Sequence[StepRecord], env_options: Mapping[str, Any]) -> None:
        self._steps = iter(steps)
        self.env_options = {**env_options, "slots": 2 * ALL_EDITS_SLOT_COUNT}

    def act(self, observation: Any, mask: NDArray[np.int8]) -> Any:
        if (step := next(self._steps, None)) is None:
            raise _ActionsExhaustedError
        if not isinstance(self.view, SlotView):
            return step.action
        # A later release may generate more candidates, which moves the recorded edit to another slot.
        matching_slots = [
            slot
            for slot, candidate in enumerate(self.view.list_candidates())
            if candidate and get_splice(candidate[1]) == get_splice(step.edit)
        ]
        return min(matching_slots, key=lambda slot: abs(slot - step.action), default=-1)


def replay(run: EvaluationRun, agent: str, task: str, *, tasks: Sequence[Task] | None = None) -> Replay:
    """Apply the recorded actions of one episode in a new environment.

    Args:
        run: The run that recorded the episode.
        agent: The agent's name in `run`.
        task: The task's id.
        tasks: The tasks, if they were passed to `evaluate` as objects.

    Raises:
        InputError: `run` has no such episode, its tasks have changed, or the actions now produce different code.
    """
    record = run.records.get((agent, task))
    if record is None or record.status != "played":
        raise InputError(f"{run.folder} has no episode of {agent} on {task}")
    replayed_task, settings = restore_tasks(run.config, tasks)[task], run.config.settings
    replay_agent = _ReplayAgent(record.steps, run.config.agents[agent].env_options)
    attempts: list[Attempt] = []
    env = make_env(replay_agent, [replayed_task], max_steps=settings.max_runs, limits=settings.limits)
    replay_agent.view = env.view
    with closing(env), suppress(_ActionsExhaustedError):
        run_episode(env, replay_agent, replayed_task, record.seed, attempts.append)
    if not run.evaluator.is_replay_identical(env, attempts, record) or env.episode.current.program.code != record.code:
        raise InputError(f"the recorded actions of {agent} on {task} no longer produce the recorded code")
    return Replay(replayed_task, env.episode.start, attempts, env.episode.current)
