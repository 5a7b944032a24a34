"""Creates the environment for an agent, and runs episodes in it."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from bugforge_env.agents.base import Agent
from bugforge_env.agents.baselines import OracleAgent
from bugforge_env.agents.llm import CommandAgent
from bugforge_env.agents.text_models import make_text_model
from bugforge_env.env import Attempt, DebuggerEnv, ProgramVariant
from bugforge_env.env.candidates import DEFAULT_WIDEN_AFTER
from bugforge_env.env.task_kinds import AppEpisode
from bugforge_env.env.tasks import TaskSource
from bugforge_env.env.views import SlotView, get_view_type
from bugforge_env.env.views.patch import DEFAULT_TURNS
from bugforge_env.errors import InputError
from bugforge_env.task import Task


@dataclass(frozen=True, slots=True)
class EpisodeResult:
    task: Task
    start: ProgramVariant
    final: ProgramVariant
    solved: bool
    """Whether the visible tests and any hidden tests pass."""
    actions: tuple[Any, ...]
    """Replaying them gives the same episode."""
    reward: float
    test_runs: int
    seconds: float
    prompt: str = ""
    """The first observation, if it is text."""


def make_env(agent: Agent, dataset: TaskSource, **options: Any) -> DebuggerEnv:
    """Return an environment on `dataset`, with the options from `resolve_env_options`."""
    return DebuggerEnv(dataset, **resolve_env_options(agent, **options))


def resolve_env_options(agent: Agent, **options: Any) -> dict[str, Any]:
    """Return `agent.env_options`, overridden by `options` and completed with the defaults for agents.

    If both set `max_steps`, the lower value applies.

    Raises:
        InputError: `agent` does not support the view.
    """
    env_options = {**agent.env_options, **options}
    view_type = get_view_type(env_options.get("view", SlotView.name))
    if agent.views is not None and view_type.name not in agent.views:
        supported = " or ".join(agent.views)
        raise InputError(f"{type(agent).__name__} does not support the {view_type.name} view, only {supported}")
    if view_type is SlotView:
        env_options.setdefault("widen_after", DEFAULT_WIDEN_AFTER)
    elif "slots" not in options:
        env_options.pop("slots", None)
    if view_type.is_text:
        env_options.setdefault("max_steps", DEFAULT_TURNS)
    if agent_max_steps := agent.env_options.get("max_steps"):
        env_options["max_steps"] = min(agent_max_steps, env_options.get("max_steps") or agent_max_steps)
    if isinstance(env_options.get("verifier"), str):
        env_options["verifier"] = make_text_model(env_options["verifier"])
    return env_options


def start_episode(env: DebuggerEnv, agent: Agent, task: Task | str | None, seed: int) -> tuple[Any, dict[str, Any]]:
    """Reset `env` on `task` and start `agent`. Return the first observation and info."""
    observation, info = env.reset(seed=seed, options={"task": task})
    if isinstance(agent, OracleAgent):
        agent.env = env
    if isinstance(agent, CommandAgent):
        agent.workspace = env.episode.workspace if isinstance(env.episode, AppEpisode) else None
    agent.start(seed)
    return observation, info


def run_episode(
    env: DebuggerEnv,
    agent: Agent,
    task: Task | str | None = None,
    seed: int = 0,
    on_step: Callable[[Attempt], object] | None = None,
) -> EpisodeResult:
    """Run one episode of `agent` in `env`.

    Args:
        env: The environment, usually from `make_env`.
        agent: Chooses the actions.
        task: A task or its id. By default the environment samples one.
        seed: The seed of the environment and the agent.
        on_step: Called with the attempt of each step.

    Raises:
        InvalidTaskError: `task` is invalid.
    """
    start_time = monotonic()
    observation, info = start_episode(env, agent, task, seed)
    prompt = str(observation) if isinstance(observation, str) else ""
    episode, actions, total_reward = env.episode, [], 0.0
    is_done = episode.is_past_deadline
    while not is_done:
        actions.append(agent.act(observation, info["action_mask"]))
        observation, reward, terminated, truncated, info = env.step(actions[-1])
        total_reward, is_done = total_reward + reward, terminated or truncated
        if on_step and env.last_attempt:
            on_step(env.last_attempt)
    return EpisodeResult(
        task=episode.task,
        start=episode.start,
        final=episode.current,
        solved=episode.solved,
        actions=tuple(actions),
        reward=total_reward,
        test_runs=episode.test_runs,
        seconds=monotonic() - start_time,
        prompt=prompt,
    )
