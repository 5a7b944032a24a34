"""An episode in which a person chooses the actions."""

from contextlib import closing
from threading import Lock
from typing import Any

from bugforge_env.agents.base import Agent
from bugforge_env.agents.baselines import HeuristicAgent
from bugforge_env.agents.insight import Choice, list_choices
from bugforge_env.agents.runner import make_env
from bugforge_env.env import Attempt, Episode
from bugforge_env.env.views import SlotView
from bugforge_env.task import Task


class InteractiveEpisode:
    """Runs `task` in the slots view, and shows the Q-values of `agent` if it has any for that view.

    A person may take long or never return, so the test workers are closed after each step.
    """

    def __init__(self, task: Task, agent: Agent, max_steps: int = 100) -> None:
        self._agent = agent if agent.view_type is SlotView else HeuristicAgent()
        self._env = make_env(self._agent, [task], max_steps=max_steps)
        self._step_lock = Lock()
        self.attempts: list[Attempt] = []
        with closing(self._env):
            self.choices = self._list_choices(*self._env.reset(seed=0, options={"task": task}))
            """Most suspicious first. Empty after termination."""

    @property
    def episode(self) -> Episode:
        return self._env.episode

    def apply_choice(self, choice: Choice) -> None:
        """Take the action of `choice`. A choice from before the last step, as a double click sends, is ignored."""
        with self._step_lock, closing(self._env):
            if not any(choice is current_choice for current_choice in self.choices):
                return
            observation, _, terminated, _, info = self._env.step(choice.action)
            assert self._env.last_attempt
            self.attempts.append(self._env.last_attempt)
            self.choices = [] if terminated else self._list_choices(observation, info)

    def _list_choices(self, observation: Any, info: dict[str, Any]) -> list[Choice]:
        return list_choices(self._env.view.list_candidates(), self._agent, observation, info["action_mask"])
