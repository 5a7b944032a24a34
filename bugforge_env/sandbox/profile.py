"""The description of a sandbox that every launcher takes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bugforge_env.sandbox import filters, support

if TYPE_CHECKING:
    from landlockpy import Ruleset


class SandboxProfile:
    """What a sandboxed process may do. Close `ruleset` once the process has started.

    Args:
        ruleset: The Landlock rules for files and signals.
        seccomp_filter: The compiled seccomp program.
        writable_paths: The paths in which the supervisor performs brokered system calls, such as `chmod`.
    """

    def __init__(self, ruleset: Ruleset, seccomp_filter: bytes, writable_paths: Iterable[Path]) -> None:
        self.ruleset, self.seccomp_filter = ruleset, seccomp_filter
        self.writable_paths = list(map(str, writable_paths))
        self.brokered_syscalls = filters.get_brokered_syscalls(support.get_kernel_features())
        """The name of each brokered system call by number. Empty if the kernel has no seccomp notifications."""

    def to_settings(self) -> dict[str, Any]:
        """Return the settings for `supervisor.fork_sandboxed`, whose process must inherit `ruleset`'s descriptor."""
        return {
            "ruleset": self.ruleset.fileno(),
            "filter": self.seccomp_filter,
            "brokered_syscalls": self.brokered_syscalls,
            "writable_paths": self.writable_paths,
        }
