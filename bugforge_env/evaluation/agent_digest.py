"""The digest by which a resumed run recognizes its agents."""

import hashlib

from bugforge_env.agents import Agent, DoNothingAgent, HeuristicAgent, OracleAgent, RandomAgent, ScriptedAgent
from bugforge_env.agents.dqn.agent import DQNAgent
from bugforge_env.agents.llm import CommandAgent, HostedAgent, LocalAgent

_STORED_TYPE_NAMES: dict[type[Agent], str] = {
    CommandAgent: "CommandAgent",
    DoNothingAgent: "DoNothingAgent",
    DQNAgent: "DQNAgent",
    HeuristicAgent: "HeuristicAgent",
    HostedAgent: "HostedAgent",
    LocalAgent: "LocalAgent",
    OracleAgent: "OracleAgent",
    RandomAgent: "RandomAgent",
    ScriptedAgent: "ScriptedAgent",
}
"""Existing run directories depend on these strings, so they must not follow a rename of the class."""


def get_stored_type_name(agent: Agent) -> str:
    """Return the default name of an agent object in a run: its declared type name, or else its class name."""
    return _STORED_TYPE_NAMES.get(type(agent), type(agent).__name__)


def compute_agent_digest(agent: Agent) -> str:
    """Return a digest of the agent's type name, its `env_options` and, for a DQN, its weights.

    A user-defined agent is identified by its qualified class name. Options are hashed as Python literals.
    """
    type_name = _STORED_TYPE_NAMES.get(type(agent), type(agent).__qualname__)
    digest = hashlib.sha256(repr((type_name, sorted(agent.env_options.items()))).encode())
    if isinstance(agent, DQNAgent):
        for _, weights in sorted(agent.policy.weights.items()):
            digest.update(weights.tobytes())
    return digest.hexdigest()[:12]
