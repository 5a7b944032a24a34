"""The CPU cores of this process.

A caller and its test processes take turns, and waking a process on another core takes as long as a short test. Where
there is work for every core, each caller therefore stays on one core together with the processes that it starts.
"""

import os
from contextlib import suppress


def list_cores() -> list[int]:
    """Return the numbers of the cores that the calling thread may use."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def pin_to_core(core: int, pid: int = 0) -> None:
    """On Linux, keep the process `pid`, or else the calling thread, and the processes that it starts on `core`."""
    if hasattr(os, "sched_setaffinity"):
        with suppress(OSError):  # the process has exited, or the core was withdrawn
            os.sched_setaffinity(pid, {core})
