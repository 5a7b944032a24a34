"""Many environments in a few worker processes: the pool, and its Gymnasium interface."""

from bugforge_env.env.vector.group import EnvFactory
from bugforge_env.env.vector.pool import EnvPool
from bugforge_env.env.vector.vector_env import DebuggerVectorEnv

__all__ = ["DebuggerVectorEnv", "EnvFactory", "EnvPool"]
