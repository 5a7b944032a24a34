"""Measures how long a process tree ran or slept, without the time that it waited for a core."""

import os
import sys
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from bugforge_env.sandbox.usage import list_process_tree

_MAX_SLOWDOWN = 200
"""However busy the machine is, at least the elapsed time divided by this factor counts."""


class _Sample(NamedTuple):
    time: float
    cpu_seconds: float
    """The CPU time of the process tree, including the processes that it has reaped."""
    queue_seconds: dict[str, float]
    """For each thread, how long it has waited for a core. The kernel adds each wait when it ends."""
    is_runnable: bool


class LoadIndependentTimer:
    """Times the process tree of `pid`. Call `update` periodically. Without /proc, it measures elapsed time."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._last_sample: _Sample | None = None
        self._previous_laps_seconds = 0.0
        self._reset_lap()

    def _reset_lap(self) -> None:
        self._elapsed_seconds = self._cpu_seconds = self._queued_seconds = 0.0
        self._idle_sample_seconds = self._sleep_seconds = 0.0

    @property
    def lap_seconds(self) -> float:
        """The time since `start_lap`, or since the first `update`."""
        return min(
            self._elapsed_seconds, max(self._cpu_seconds + self._sleep_seconds, self._elapsed_seconds / _MAX_SLOWDOWN)
        )

    @property
    def total_seconds(self) -> float:
        return self._previous_laps_seconds + self.lap_seconds

    def start_lap(self) -> None:
        self._previous_laps_seconds = self.total_seconds
        self._reset_lap()

    def update(self) -> None:
        previous, self._last_sample = self._last_sample, (sample := _take_sample(self._pid))
        if previous is None:
            return
        self._elapsed_seconds += sample.time - previous.time
        self._cpu_seconds += max(0.0, sample.cpu_seconds - previous.cpu_seconds)
        self._queued_seconds += sum(
            seconds - previous.queue_seconds.get(key, 0) for key, seconds in sample.queue_seconds.items()
        )
        if not sample.is_runnable:  # no wait for a core is pending, so the kernel's totals are exact
            self._idle_sample_seconds += sample.time - previous.time
            # The first bound also holds where waits go unrecorded, as under a cgroup's quota.
            self._sleep_seconds = max(
                0.0, min(self._idle_sample_seconds, self._elapsed_seconds - self._cpu_seconds - self._queued_seconds)
            )


def _take_sample(root_pid: int) -> _Sample:
    sample_time, ticks, queue_seconds, is_runnable = monotonic(), 0, {}, False
    if sys.platform != "linux":
        return _Sample(sample_time, 0, {}, False)
    for pid in list_process_tree(root_pid):
        with suppress(OSError, IndexError):  # the process has exited
            fields = _read_stat(f"/proc/{pid}")
            ticks += sum(map(int, fields[11:15]))
            thread_ids = os.listdir(f"/proc/{pid}/task") if int(fields[17]) > 1 else [str(pid)]  # noqa: PTH208
            for thread_id in thread_ids:
                directory = f"/proc/{pid}/task/{thread_id}"
                is_runnable |= (_read_stat(directory) if len(thread_ids) > 1 else fields)[0] == b"R"
                with suppress(OSError):  # the kernel keeps no scheduler statistics
                    queue_seconds[thread_id] = int(_read_file(f"{directory}/schedstat").split()[1]) / 1e9
    return _Sample(sample_time, ticks / os.sysconf("SC_CLK_TCK"), queue_seconds, is_runnable)


def _read_stat(directory: str) -> list[bytes]:
    """Return the fields after the command name: see proc_pid_stat(5)."""
    return _read_file(f"{directory}/stat").rpartition(b")")[2].split()


def _read_file(path: str) -> bytes:
    with open(path, "rb", 0) as file:  # noqa: PTH123 - faster, and called at every poll
        return file.read(4096)
