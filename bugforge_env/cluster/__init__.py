"""Worker pools: local processes by default, or actors on a Ray cluster."""

from bugforge_env.cluster.connection import connect
from bugforge_env.cluster.workers import Workers, resolve_worker_count

__all__ = ["Workers", "connect", "resolve_worker_count"]
