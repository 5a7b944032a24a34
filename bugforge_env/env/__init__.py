"""The Gymnasium environment: episodes, rewards, task kinds, candidate edits, observations and views."""

from bugforge_env.env.debugger import DebuggerEnv
from bugforge_env.env.episode import Episode
from bugforge_env.env.rewards import Rewards
from bugforge_env.env.state import Attempt
from bugforge_env.validation.variant import ProgramVariant

__all__ = ["Attempt", "DebuggerEnv", "Episode", "ProgramVariant", "Rewards"]
