"""The registry of agents."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bugforge_env.agents.base import Agent
from bugforge_env.agents.baselines import DoNothingAgent, HeuristicAgent, OracleAgent, RandomAgent
from bugforge_env.agents.dqn.agent import DQNAgent
from bugforge_env.agents.prefixes import PREFIXES, has_agent_prefix, make_prefixed_agent
from bugforge_env.errors import InputError

__all__ = ["AGENTS", "PREFIXES", "has_agent_prefix", "make_agent"]

AGENTS: dict[str, Callable[[], Agent]] = {
    "dqn": DQNAgent.load,
    "heuristic": HeuristicAgent,
    "random": RandomAgent,
    "oracle": OracleAgent,
    "nothing": DoNothingAgent,
}
"""Agent factories by name. Add your own here."""


def make_agent(agent: str | os.PathLike[str] | Agent, **options: Any) -> Agent:
    """Return the agent that `agent` specifies.

    Args:
        agent: An `Agent`, a key of `AGENTS`, a policy directory, hf:MODEL, llm:PROVIDER/MODEL or cmd:COMMAND.
        **options: The fields of `LLMOptions`, for the last three.

    Raises:
        InputError: There is no such agent, or it takes no `options`.
    """
    if isinstance(agent, str) and has_agent_prefix(agent):
        return make_prefixed_agent(agent, **options)
    if options:
        raise InputError(f"{next(iter(options))} is only for language models and commands")
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, str) and agent in AGENTS:
        return AGENTS[agent]()
    if Path(agent).exists():
        return DQNAgent.load(Path(agent))
    names = ", ".join([*AGENTS, *(f"{prefix}:..." for prefix in PREFIXES)])
    raise InputError(f"{os.fspath(agent)!r} is neither an agent ({names}) nor the directory of a policy")
