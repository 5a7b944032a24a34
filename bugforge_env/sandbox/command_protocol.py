"""The data and the directory layout that `commands` shares with its supervisor."""

from collections.abc import Sequence
from typing import NamedTuple

WORK_DIRECTORY, HOME_DIRECTORY, TEMP_DIRECTORY = "work", "home", "tmp"
"""The subdirectories that a command may write."""
STDIN_FILE, STDOUT_FILE, STDERR_FILE, EXIT_STATUS_FILE = "stdin", "stdout", "stderr", "status"


class AgentPermissions(NamedTuple):
    """What a command may use in addition to its own directories, the network and the installed programs."""

    variables: Sequence[str] = ()
    """The names of the environment variables that the command inherits."""
    writable: Sequence[str] = ()
    readable: Sequence[str] = ()
    hidden: Sequence[str] = ()
    """Paths that are denied even inside `writable` and `readable`, like BugForge's package and the dataset caches."""
    allow_uncontained: bool = False
