"""Agents for the patch view: local and hosted language models, commands, and plain functions."""

from bugforge_env.agents.llm.base import ScriptedAgent, TextAgent
from bugforge_env.agents.llm.command import CommandAgent
from bugforge_env.agents.llm.hosted import HostedAgent
from bugforge_env.agents.llm.local import LocalAgent
from bugforge_env.agents.llm.options import LLMOptions

__all__ = ["CommandAgent", "HostedAgent", "LLMOptions", "LocalAgent", "ScriptedAgent", "TextAgent"]
