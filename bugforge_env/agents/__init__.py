"""Agents, their registry, and the episode runner."""

from bugforge_env.agents.base import Agent
from bugforge_env.agents.baselines import DoNothingAgent, HeuristicAgent, OracleAgent, RandomAgent
from bugforge_env.agents.llm import ScriptedAgent, TextAgent
from bugforge_env.agents.registry import AGENTS, make_agent
from bugforge_env.agents.runner import EpisodeResult, make_env, run_episode

__all__ = [
    "AGENTS",
    "Agent",
    "DoNothingAgent",
    "EpisodeResult",
    "HeuristicAgent",
    "OracleAgent",
    "RandomAgent",
    "ScriptedAgent",
    "TextAgent",
    "make_agent",
    "make_env",
    "run_episode",
]
