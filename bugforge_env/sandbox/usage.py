"""Polled resource limits: those that the kernel cannot enforce on a whole process tree."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from bugforge_env.sandbox.limits import Limits

_MAX_FILE_COUNT = 10_000
_HAS_CHILDREN_FILES = Path("/proc/thread-self/children").exists()  # Linux with CONFIG_PROC_CHILDREN


class LimitViolation(NamedTuple):
    kind: Literal["memory", "processes", "disk"]
    message: str


def list_process_tree(pid: int) -> list[int]:
    """Return `pid` and the ids of its descendants, `pid` first. Any of them may have exited since."""
    if not _HAS_CHILDREN_FILES:
        import psutil

        with suppress(psutil.Error):
            return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
        return [pid]
    pids = [pid]
    for parent in pids:
        pids += _list_children(parent)
    return list(dict.fromkeys(pids))  # a process that is reparented during the scan can be listed twice


def _list_children(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread_id in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208 - faster, and called at every poll
            with suppress(OSError), open(f"/proc/{pid}/task/{thread_id}/children", "rb", 0) as file:  # noqa: PTH123
                children += map(int, file.readall().split())
    return children


def check_process_limits(pid: int, limits: Limits, exempt_count: int = 2) -> LimitViolation | None:
    """Check `limits.processes` and `limits.memory_mb` on the process tree of `pid`.

    `exempt_count` processes belong to BugForge and do not count: by default, the supervisor and the fork server.
    """
    import psutil

    thread_count, resident_bytes = 0, {}
    for member_pid in list_process_tree(pid):
        with suppress(psutil.Error), (process := psutil.Process(member_pid)).oneshot():
            thread_count += process.num_threads()
            resident_bytes[member_pid] = process.memory_info().rss
    if thread_count > limits.processes + exempt_count:
        return LimitViolation("processes", f"over the limit of {limits.processes} processes and threads")
    max_bytes = limits.memory_mb << 20
    if sum(resident_bytes.values()) > max_bytes and _measure_proportional_memory(resident_bytes) > max_bytes:
        return LimitViolation("memory", f"over the limit of {limits.memory_mb} MB of memory")
    return None


def _measure_proportional_memory(resident_bytes: dict[int, int]) -> int:
    """Return the bytes used by the pids in `resident_bytes`, counting shared pages once. Slower to read than RSS."""
    import psutil

    total_bytes = 0
    for pid, rss in resident_bytes.items():
        try:
            usage = psutil.Process(pid).memory_full_info()
            total_bytes += getattr(usage, "pss", usage.uss)
        except psutil.AccessDenied:  # macOS requires root
            total_bytes += rss
        except psutil.NoSuchProcess:
            pass
    return total_bytes


def check_disk_limit(
    scratch_directory: Path, limits: Limits, initial_file_count: int = 0, initial_bytes: int = 0
) -> LimitViolation | None:
    """Check `limits.disk_mb` and the file count of `scratch_directory`, less the initial files and bytes."""
    file_count, total_bytes = -initial_file_count, -initial_bytes
    for directory, subdirectories, names in os.walk(scratch_directory):
        file_count += len(subdirectories) + len(names)
        for name in names[:_MAX_FILE_COUNT]:
            with suppress(OSError):
                total_bytes += Path(directory, name).lstat().st_size
        if file_count > _MAX_FILE_COUNT or total_bytes > limits.disk_mb << 20:
            message = f"over the limit of {limits.disk_mb} MB or {_MAX_FILE_COUNT:,} files in its directory"
            return LimitViolation("disk", message)
    return None
