"""System calls that the standard library does not wrap.

The caller builds the Landlock ruleset and the seccomp filter with their bindings, and this module only enforces them:
importing the bindings in a worker would more than double the cost of every fork.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

if sys.platform != "win32":
    from resource import RLIMIT_CORE, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, getrlimit, setrlimit

    _libc = ctypes.PyDLL(None)

MAX_FILE_BYTES = 128 << 20
ANY_CHILD = 0x40000000 if sys.platform == "linux" else 0  # __WALL

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38
_SIGKILL = 9
_SECCOMP_SYSCALL_BY_MACHINE = {"x86_64": 317, "aarch64": 277}
_SECCOMP_SET_MODE_FILTER = 1
_CLOSE_RANGE, _LANDLOCK_RESTRICT_SELF = 436, 446
_MAX_DESCRIPTOR = 2**31 - 1
_CAPABILITY_VERSION_3 = 0x20080522


def call_libc(function: str, *arguments: int | bytes) -> int:
    """Return the result of the libc `function`. Raise OSError if it is -1."""
    values = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    if (result := int(getattr(ctypes.CDLL(None, use_errno=True), function)(*values))) == -1:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def get_raw_fork() -> Callable[[], int]:
    """Return libc's `fork`. `os.fork` also reinitializes locks and thread state, which can double its cost."""
    return _libc.fork if sys.platform == "linux" else os.fork


def adopt_orphans() -> None:
    """On Linux, make this process the subreaper of its descendants."""
    if sys.platform == "linux":
        call_libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def exit_with_parent() -> None:
    """On Linux, have the kernel kill this process when the thread that created it exits."""
    if sys.platform == "linux":
        call_libc("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def has_children() -> bool:
    """Reap exited children and return whether any remain. Uses libc, as raising an exception dirties more pages."""
    while (child := _libc.waitpid(-1, None, os.WNOHANG | ANY_CHILD)) > 0:
        pass
    return bool(child == 0)


def close_descriptors_except(*kept_descriptors: int) -> None:
    """Close every file descriptor above 2 that is not in `kept_descriptors`.

    `os.closerange` needs an upper bound, and SC_OPEN_MAX overflows it under `ulimit -n unlimited` on macOS.
    """
    bounds = sorted({2, *kept_descriptors, _MAX_DESCRIPTOR})
    if sys.platform == "linux":
        with suppress(OSError):  # ENOSYS before Linux 5.9, where no sandbox denies /dev/fd
            for lower, upper in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
                if lower + 1 < upper:
                    call_libc("syscall", _CLOSE_RANGE, lower + 1, upper - 1, 0)
            return
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2 and descriptor not in kept_descriptors:
            with suppress(OSError):  # the descriptor of the listing itself is closed already
                os.close(descriptor)


def drop_capabilities() -> None:
    """Drop all capabilities of the calling thread, so that root is subject to file modes and resource limits."""
    call_libc("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def confine_process(ruleset: int, seccomp_filter: bytes, filter_flags: int = 0) -> int:
    """Irreversibly sandbox this process and its descendants. Return the result of seccomp(2) with `filter_flags`."""
    call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    drop_capabilities()
    # An interpreter that gained capabilities at `exec` is not dumpable, so the broker could not read its arguments.
    call_libc("prctl", _PR_SET_DUMPABLE, 1, 0, 0, 0)
    call_libc("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    instructions = ctypes.create_string_buffer(seccomp_filter)
    program = struct.pack("HP", len(seccomp_filter) // 8, ctypes.addressof(instructions))
    return call_libc(
        "syscall", _SECCOMP_SYSCALL_BY_MACHINE[os.uname().machine], _SECCOMP_SET_MODE_FILTER, filter_flags, program
    )


def limit_files() -> None:
    """Disable core dumps, and limit the size of each file to `MAX_FILE_BYTES`."""
    _lower_limit(RLIMIT_CORE, 0)
    _lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES)


def limit_resources(memory_mb: int, cpu_seconds: int) -> None:
    """Limit this process to `memory_mb` of data and `cpu_seconds` of CPU time, where the system can."""
    if sys.platform != "win32":
        _lower_limit(RLIMIT_CPU, cpu_seconds)
    limit_memory(memory_mb)


def limit_memory(memory_mb: int) -> None:
    if sys.platform == "linux":
        _lower_limit(RLIMIT_DATA, memory_mb << 20)


def _lower_limit(resource: int, value: int) -> None:
    try:
        setrlimit(resource, (value, value))
    except ValueError:  # the hard limit is already below `value`
        setrlimit(resource, (getrlimit(resource)[1],) * 2)
