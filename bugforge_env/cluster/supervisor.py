"""Starts workers, replaces lost ones, and reports their replies as events."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from enum import Enum, auto
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from bugforge_env.cluster import messages
from bugforge_env.cluster.backend import Backend, WorkerHandle
from bugforge_env.errors import HarnessError
from bugforge_env.logs import get_logger

MAX_ATTEMPTS = 5
"""A job or a startup that loses this many consecutive workers is assumed to be the cause, and is not retried."""
START_TIMEOUT_SECONDS = 120.0
_SHUTDOWN_TIMEOUT_SECONDS = 5
_MAX_REASON_CHARS = 300
_log = get_logger(__name__)


class WorkerEventKind(Enum):
    READY = auto()
    JOB_DONE = auto()
    JOB_FAILED = auto()
    LOST = auto()


class WorkerEvent(NamedTuple):
    worker_index: int
    kind: WorkerEventKind
    result: Any = None
    """The job's return value for `JOB_DONE`, or its exception for `JOB_FAILED`."""
    loss_reason: str = ""
    """The backend's error message, for `LOST`."""


class WorkerSupervisor:
    """Keeps one worker running for each worker index. A replacement takes the index of the lost worker."""

    def __init__(self, setup: Callable[[], object], backend: Backend) -> None:
        self._init_message = messages.encode_init_message(setup)
        self._backend = backend
        self._workers: list[WorkerHandle] = []
        self.idle_indices: set[int] = set()
        self._starting_indices: set[int] = set()
        self._failed_start_counts = Counter[int]()
        self._replies: SimpleQueue[tuple[int, Future[bytes]]] = SimpleQueue()

    def ensure_workers(self, count: int) -> None:
        """Start workers until there are at least `count`."""
        for worker_index in range(len(self._workers), count):
            self._workers.append(self._start_worker(worker_index, oversubscribe=False))

    def submit_job(self, worker_index: int, job: Callable[[Any], object]) -> None:
        """Send `job` to the worker at `worker_index`, which must be idle."""
        message = messages.encode_job(job)
        self.idle_indices.remove(worker_index)
        self._enqueue_when_done(worker_index, self._workers[worker_index].send_message(message))

    def wait_for_event(self, *, oversubscribe: bool) -> WorkerEvent:
        """Block until a worker becomes ready, finishes a job or is lost.

        A lost worker is replaced, and its replacement later produces a `READY` event. With `oversubscribe`, the
        replacement shares a core instead of waiting for a free one.
        """
        is_any_busy = len(self.idle_indices) + len(self._starting_indices) < len(self._workers)
        try:
            worker_index, reply = self._replies.get(timeout=None if is_any_busy else START_TIMEOUT_SECONDS)
        except Empty:
            raise HarnessError(
                f"{len(self._starting_indices)} worker(s) found no free core in {START_TIMEOUT_SECONDS:g} s: "
                "add nodes, wait for other jobs to finish, or request fewer workers"
            ) from None
        was_starting = worker_index in self._starting_indices
        self._starting_indices.discard(worker_index)
        if (error := reply.exception()) is None:
            self.idle_indices.add(worker_index)
            self._failed_start_counts.pop(worker_index, None)
            result, job_error = messages.decode_reply(reply.result())
            if job_error and was_starting:
                raise job_error
            kind = WorkerEventKind.READY if was_starting else WorkerEventKind.JOB_DONE
            return WorkerEvent(worker_index, WorkerEventKind.JOB_FAILED if job_error else kind, job_error or result)
        reason = " ".join(str(error).split())[:_MAX_REASON_CHARS]
        self._failed_start_counts[worker_index] += was_starting
        if self._failed_start_counts[worker_index] >= MAX_ATTEMPTS:
            raise HarnessError(f"a worker died {MAX_ATTEMPTS} times during startup: {reason}")
        _log.warning("a worker was lost and is being replaced (%s)", reason)
        self._workers[worker_index].kill()
        self._workers[worker_index] = self._start_worker(worker_index, oversubscribe=oversubscribe)
        return WorkerEvent(worker_index, WorkerEventKind.LOST, loss_reason=reason)

    def _start_worker(self, worker_index: int, *, oversubscribe: bool) -> WorkerHandle:
        worker, reply = self._backend.start_worker(worker_index, self._init_message, oversubscribe=oversubscribe)
        self._starting_indices.add(worker_index)
        self._enqueue_when_done(worker_index, reply)
        return worker

    def _enqueue_when_done(self, worker_index: int, reply: Future[bytes]) -> None:
        reply.add_done_callback(lambda future: self._replies.put((worker_index, future)))

    def close(self) -> None:
        """Let idle workers close their state, then kill all workers without waiting for running jobs."""
        try:
            shutdown_message = messages.encode_shutdown_message()
            replies = [self._workers[index].send_message(shutdown_message) for index in self.idle_indices]
            wait(replies, _SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            self.idle_indices.clear()
            while self._workers:
                self._workers.pop().kill()
