"""The agents that are named PREFIX:ARGUMENT: language models and commands."""

from collections.abc import Callable
from typing import Any

from bugforge_env.agents.base import Agent
from bugforge_env.agents.llm import CommandAgent, HostedAgent, LLMOptions, LocalAgent

PREFIXES: dict[str, Callable[[str, LLMOptions], Agent]] = {"hf": LocalAgent, "llm": HostedAgent, "cmd": CommandAgent}
"""Agent factories by prefix. Add your own here."""


def has_agent_prefix(agent: object) -> bool:
    return isinstance(agent, str) and ":" in agent and agent.partition(":")[0] in PREFIXES


def make_prefixed_agent(name: str, **options: Any) -> Agent:
    """Return the agent for `name`, which has a prefix, with the `LLMOptions` fields `options`."""
    prefix, _, argument = name.partition(":")
    return PREFIXES[prefix](argument, LLMOptions(**options))
