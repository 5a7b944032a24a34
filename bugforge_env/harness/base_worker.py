"""The caller's side of a worker: starts it, sends it jobs, and enforces the limits that it could evade."""

import marshal
import os
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from contextlib import ExitStack
from math import inf
from pathlib import Path
from time import monotonic, thread_time
from typing import Any, NamedTuple

from bugforge_env.errors import HarnessError, InputError
from bugforge_env.harness.report import LimitKind, Status
from bugforge_env.harness.worker import protocol
from bugforge_env.harness.worker.protocol import BUFFER_BYTES, PREPARE, SINGLE_PROCESS_WORKER, SharedMemoryBuffer
from bugforge_env.sandbox import candidate_profile
from bugforge_env.sandbox.cleanup import discard_path, remove_path, reset_directory_mode
from bugforge_env.sandbox.launcher import Command, SupervisorProcess, build_environment
from bugforge_env.sandbox.limits import Limits
from bugforge_env.sandbox.timing import LoadIndependentTimer
from bugforge_env.sandbox.usage import LimitViolation, check_disk_limit, check_process_limits

_ENTRY_SCRIPT = str(Path(protocol.__file__).with_name("__main__.py"))
START_TIMEOUT_SECONDS = 60
MARSHAL_VERSION = 4  # a project's interpreter may be older than this one
_GRACE_SECONDS = 0.25  # between interrupting a test and killing it
_POLL_INTERVAL_FACTOR = 10  # the wait is this multiple of a poll's CPU time, so polling uses at most a tenth of a core

WORKER_VARIABLES = {
    # Each thread of a pool, and each arena of its allocator, would count toward the memory limit.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_ARENA_MAX"), "1"),
    "PYTHONUTF8": "1",
    "PATH": os.defpath,
    "PYTHONHASHSEED": "0",
    "LD_BIND_NOW": "1",  # otherwise each fork resolves the same symbols again
    "MPLBACKEND": "Agg",
}

ScratchFiles = list[tuple[str, bytes]]


class Termination(NamedTuple):
    """Why a process ended before it finished its job."""

    status: Status
    message: str
    limit: LimitKind | None = None
    may_be_external: bool = False
    """Whether something outside the run may have killed the process."""


class JobResult(NamedTuple):
    records: list[str]
    """`split_record` gives the fields of each."""
    unit: int
    """The index of the last unit that started."""
    termination: Termination | None
    """None if the job finished."""
    seconds: float = 0.0
    """How long the job ran or slept, to within one polling interval."""
    max_executed_lines: int = 0
    max_test_seconds: float = 0.0
    """Both are maxima over the units that did not time out."""


class HarnessWorker(ABC):
    """A scratch directory, a shared memory buffer, and the processes that run jobs on them."""

    _python = ""
    """The interpreter to run, if it is not `sys.executable`."""
    _poll_seconds = 0.025
    _own_process_count = 2
    """The number of the worker's processes that do not count toward `Limits.processes`."""

    def __init__(self, preloaded_modules: frozenset[str]) -> None:
        self.preloaded_modules = preloaded_modules
        self.repeated_import_count = 0
        """How many of its processes have had to import a module that it could have preloaded."""
        self.owner_pid = os.getpid()
        self._resources = ExitStack()
        self._finalizer = weakref.finalize(self, self._resources.close)
        directory = tempfile.mkdtemp(prefix="bugforge-")
        self._resources.callback(_remove_directory, directory, self.owner_pid)
        self._directory = Path(directory).resolve()
        self._scratch_directory = self._directory / "scratch"
        self._scratch_directory.mkdir()
        self._settings: dict[str, Any] = {
            "library_paths": candidate_profile.get_library_paths(),
            "preload": sorted(preloaded_modules),
            "ruleset": None,
            "worker_kind": SINGLE_PROCESS_WORKER,
        }
        self._job_seconds, self._has_files = 0.0, False
        self._buffer: SharedMemoryBuffer
        self._supervisor: SupervisorProcess

    @property
    def is_open(self) -> bool:
        return self._finalizer.alive and self.owner_pid == os.getpid()

    def close(self) -> None:
        self._finalizer()

    @abstractmethod
    def run(
        self,
        job: bytes,
        files: ScratchFiles,
        limits: Limits,
        deadline: float,
        reuse_key: object,
        max_seconds: float = inf,
    ) -> JobResult:
        """Write `files` to the scratch directory, and run the marshalled `job` under `limits`.

        Consecutive jobs with an equal `reuse_key` may share a process, and None requires a new one. The job is killed
        at the `monotonic` time `deadline`, or once it has run or slept for `max_seconds`.
        """

    def _open_buffer(self, descriptor: int) -> None:
        os.ftruncate(descriptor, BUFFER_BYTES)
        self._buffer = SharedMemoryBuffer(descriptor)
        self._resources.callback(self._buffer.close)

    def _write_job(self, job: bytes, files: ScratchFiles) -> None:
        if len(job) > BUFFER_BYTES // 2:
            raise InputError(f"the code and tests compile to more than the limit of {BUFFER_BYTES >> 21} MB")
        if files and not self._has_files:  # a reused process keeps its first job's files, and cannot read its own
            self._has_files = True
            for name, data in files:
                path = self._scratch_directory / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        self._buffer.write_job(job)

    def _launch_supervisor(self, **popen_options: Any) -> SupervisorProcess:
        (self._directory / "settings").write_bytes(marshal.dumps(self._settings, MARSHAL_VERSION))
        arguments = [self._python or sys.executable, "-S", _ENTRY_SCRIPT, str(self._directory)]
        try:
            return SupervisorProcess(Command(arguments, self._build_environment()), **popen_options)
        except OSError as error:
            raise HarnessError(f"the test worker did not start: {error}") from error

    def _build_environment(self) -> dict[str, str]:
        return build_environment(self._scratch_directory, self._scratch_directory, WORKER_VARIABLES)

    def read_stderr_tail(self) -> str:
        return self._supervisor.read_stderr_tail()

    @abstractmethod
    def _wait_for_job(self, seconds: float) -> Termination | None:
        """Wait up to `seconds` for the job. Return None if it is still running."""

    def _supervise_job(self, limits: Limits, deadline: float, max_seconds: float) -> tuple[Termination, bool]:
        """Wait for the job. Return its termination in case it did not finish, and whether it must be killed."""
        self._job_seconds = 0.0
        if termination := self._wait_for_job(self._poll_seconds):  # most jobs end before the first measurement
            return termination, False
        pid, sequence = self._supervisor.pid, -1
        timer = LoadIndependentTimer(pid)
        while True:
            poll_start_time = thread_time()
            timer.update()
            self._job_seconds, unit = timer.total_seconds, self._buffer.unit
            if sequence != (sequence := self._buffer.sequence):
                timer.start_lap()
            overtime_seconds = timer.lap_seconds - self._get_unit_timeout(unit, limits)
            if overtime_seconds > _GRACE_SECONDS:
                return Termination("timeout", f"timed out after {limits.seconds:g} s", "time"), True
            if (self._job_seconds > max_seconds or monotonic() > deadline) and unit != PREPARE:
                return Termination("timeout", f"timed out: the run took over {limits.total_seconds:g} s", "time"), True
            if violation := self._check_limits(pid, limits):
                return Termination("error", violation.message, violation.kind), True
            if overtime_seconds > 0:
                self._buffer.mark_expired(sequence)
                self._interrupt_test()
            if termination := self._wait_for_job(
                max(self._poll_seconds, _POLL_INTERVAL_FACTOR * (thread_time() - poll_start_time))
            ):
                return termination, False

    def _interrupt_test(self) -> None:  # noqa: B027 - only some systems support it
        """Ask the running test to stop. Unlike a kill, this preserves the tests' state and reports the line."""

    def _get_unit_timeout(self, unit: int, limits: Limits) -> float:
        return START_TIMEOUT_SECONDS if unit == PREPARE else limits.seconds

    def _check_limits(self, pid: int, limits: Limits) -> LimitViolation | None:
        return check_process_limits(pid, limits, self._own_process_count) or check_disk_limit(
            self._scratch_directory, limits
        )

    def _collect_result(self, termination: Termination) -> JobResult:
        records, unit, finished, max_lines, max_nanoseconds = self._buffer.drain_records()
        seconds = self._job_seconds
        return JobResult(records, unit, None if finished else termination, seconds, max_lines, max_nanoseconds / 1e9)

    def _clear_scratch_directory(self) -> None:
        self._has_files = False
        try:
            reset_directory_mode(self._scratch_directory)
            for name in os.listdir(self._scratch_directory):  # noqa: PTH208 - several times faster, and called on every run
                remove_path(self._scratch_directory / name)
        except OSError, RecursionError:
            self.close()


def _remove_directory(directory: str, owner_pid: int) -> None:
    if owner_pid == os.getpid():
        discard_path(directory)
