"""Detects which sandbox features the running kernel supports."""

import errno
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from landlockpy import Scope

_PTRACE_SCOPE_FILE = Path("/proc/sys/kernel/yama/ptrace_scope")


class KernelFeatures(NamedTuple):
    landlock_abi: int
    has_signal_scope: bool
    has_notifications: bool


def get_kernel_features() -> KernelFeatures:
    """Return the features of the running kernel. Call this only if `is_contained()`."""
    from landlockpy import Scope

    return KernelFeatures(get_landlock_abi(), Scope.SIGNAL in probe_landlock_scopes(), probe_notifications())


@cache
def get_landlock_abi() -> int:
    """Return the Landlock ABI version, or 0 if Landlock or seccomp is unavailable."""
    if sys.platform != "linux":
        return 0
    import landlockpy
    import seccompy

    try:
        seccompy.arch()
        return landlockpy.abi_version() if seccompy.supported() else 0
    except OSError:  # an unsupported architecture, or an outer sandbox that denies the system call
        return 0


@cache
def probe_landlock_scopes() -> Scope:
    """Return the scopes that the kernel accepts. RHEL 9.7 reports ABI 6, but rejects `Scope.SIGNAL` with EINVAL."""
    from landlockpy import LandlockError, Ruleset, Scope

    scopes = Scope.NONE
    for scope in (Scope.SIGNAL, Scope.ABSTRACT_UNIX_SOCKET):
        try:
            with Ruleset(scoped=scope) as ruleset:
                scopes |= ruleset.scoped
        except LandlockError as error:
            if error.errno != errno.EINVAL:
                raise
    return scopes


@cache
def probe_notifications() -> bool:
    """Return whether a supervisor can receive its children's seccomp notifications and read their arguments.

    A process can have only one listener, and WSL 2 with mirrored networking installs its own. A Yama `ptrace_scope`
    above 1 denies reading a child's memory.
    """
    from seccompy import Action, Filter, FilterFlag

    if _PTRACE_SCOPE_FILE.exists() and int(_PTRACE_SCOPE_FILE.read_text()) > 1:
        return False
    succeeded = Event()

    def install_listener() -> None:
        with suppress(OSError):
            if listener := Filter(Action.ALLOW, flags=FilterFlag.NEW_LISTENER).load():
                listener.close()
                succeeded.set()

    thread = Thread(target=install_listener)  # a filter cannot be removed, but it applies only to this thread
    thread.start()
    thread.join()
    return succeeded.is_set()


def is_contained() -> bool:
    """Return whether the sandbox is available, which denies the user's files, the network and other processes."""
    return get_landlock_abi() > 0


def describe_missing_sandbox(subject: str, *, can_override: bool = True) -> str:
    """Return the error message that refuses `subject`, such as "a web app", where `is_contained()` is false."""
    message = (
        f"{subject} is refused, because this system has no sandbox. The sandbox needs Linux 5.13 or newer with Landlock"
        " enabled, on x86-64 or Arm64; macOS, Windows, Docker Desktop, gVisor and RHEL 8 have no Landlock."
        " Use a Linux host or virtual machine that has it (on Windows, WSL 2)"
    )
    override = ", or pass allow_uncontained=True (--allow-uncontained) to run it with access to your files and network"
    return message + override * can_override
