"""A worker pool that retries the jobs of lost workers."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Hashable, Sequence
from functools import cached_property
from typing import Any, Protocol, Self

from bugforge_env.cluster.connection import connect
from bugforge_env.cluster.local_backend import LocalBackend
from bugforge_env.cluster.lockstep_backend import LockstepBackend
from bugforge_env.cluster.supervisor import MAX_ATTEMPTS, WorkerEventKind, WorkerSupervisor
from bugforge_env.errors import HarnessError, InputError


class _Closable(Protocol):
    def close(self) -> None: ...


def resolve_worker_count(requested_count: int | None, cluster: str | None) -> int:
    """Return the number of workers to use. Call this before any slow work, since it also validates `cluster`.

    Args:
        requested_count: By default 1 locally, and the core count on a cluster, which is also the maximum there.
        cluster: The address of a Ray cluster, or None for local processes.

    Raises:
        InputError: `requested_count` is less than 1, or `cluster` cannot be used.
    """
    if requested_count is not None and requested_count < 1:
        raise InputError(f"workers must be at least 1, not {requested_count}")
    if cluster is None:
        return requested_count or 1
    connect(cluster)
    from bugforge_env.cluster.ray_backend import count_cores_by_node  # Ray is an optional dependency

    if not (core_count := sum(count_cores_by_node().values())):
        raise InputError(f"the cluster {cluster} has no cores: add a node with at least one")
    return min(requested_count or core_count, core_count)


class Workers[State: _Closable]:
    """A pool of local processes or Ray actors.

    A job may run more than once, so it must be deterministic and leave side effects to the caller. An exception that
    a job raises reaches the caller, and the job is not retried.

    Args:
        setup: Called once in each worker. Its result is passed to every job there, and closed with the pool.
        count: The number of workers: by default 1 locally, and one per core on a cluster.
        cluster: The address of a Ray cluster, or None for local processes.
        is_lockstep: Whether the jobs are those of `submit_to_each`, and take only milliseconds. A local worker then
            calls the `run_idle_work` of its state between jobs.
    """

    def __init__(
        self,
        setup: Callable[[], State],
        count: int | None = None,
        cluster: str | None = None,
        *,
        is_lockstep: bool = False,
    ) -> None:
        self.count = resolve_worker_count(count, cluster)
        self._setup, self._on_cluster, self._is_lockstep = setup, cluster is not None, is_lockstep
        self._in_process_state: State | None = None
        self._worker_index_by_key: dict[Hashable, int] = {}
        self._submitted_jobs: dict[int, Callable[[State], object]] = {}

    @cached_property
    def _supervisor(self) -> WorkerSupervisor:
        if not self._on_cluster:
            return WorkerSupervisor(self._setup, LockstepBackend(self.count) if self._is_lockstep else LocalBackend())
        from bugforge_env.cluster.ray_backend import RayBackend  # Ray is an optional dependency

        return WorkerSupervisor(self._setup, RayBackend())

    def map[Result](
        self, jobs: Sequence[Callable[[State], Result]], keys: Sequence[Hashable] = ()
    ) -> Generator[tuple[int, Result]]:
        """Yield each job's index and result exactly once, in order of completion.

        With one local worker, the jobs run in the calling process.

        Args:
            jobs: Functions of the worker's state.
            keys: An affinity key per job. A job goes to the worker that last ran its key, unless that worker was lost.

        Raises:
            HarnessError: One job lost `MAX_ATTEMPTS` workers. It is raised after the other jobs have finished.
        """
        if self.count == 1 and not self._on_cluster:
            if self._in_process_state is None:
                self._in_process_state = self._setup()
            yield from ((index, job(self._in_process_state)) for index, job in enumerate(jobs))
            return
        supervisor = self._supervisor
        supervisor.ensure_workers(min(self.count, len(jobs)))
        queues = defaultdict[int | None, deque[int]](deque)  # job indices by worker index; None is the shared queue
        for job_index in range(len(jobs)):
            queues[self._worker_index_by_key.get(keys[job_index]) if keys else None].append(job_index)
        running_jobs: dict[int, int] = {}  # the job index by worker index
        attempt_counts, remaining_count, fatal_reason = Counter[int](), len(jobs), None
        available_indices = list(supervisor.idle_indices)
        while remaining_count:
            for worker_index in available_indices:
                if queue := queues[worker_index] or queues[None]:
                    running_jobs[worker_index] = queue.popleft()
                    supervisor.submit_job(worker_index, jobs[running_jobs[worker_index]])
            event = supervisor.wait_for_event(oversubscribe=False)
            if event.kind is WorkerEventKind.JOB_FAILED:
                raise event.result
            available_indices = [event.worker_index]
            if event.kind is WorkerEventKind.LOST:
                self._clear_affinity(event.worker_index)
                queues[None].extend(queues.pop(event.worker_index, ()))
                available_indices = list(supervisor.idle_indices)
            if event.worker_index not in running_jobs:
                continue
            job_index = running_jobs.pop(event.worker_index)
            if event.kind is WorkerEventKind.LOST:
                attempt_counts[job_index] += 1
                if attempt_counts[job_index] < MAX_ATTEMPTS:
                    queues[None].appendleft(job_index)
                    continue
                fatal_reason = event.loss_reason
            else:
                if keys:
                    self._worker_index_by_key[keys[job_index]] = event.worker_index
                yield job_index, event.result
            remaining_count -= 1
        if fatal_reason is not None:
            raise _create_max_attempts_error(fatal_reason)

    def _clear_affinity(self, worker_index: int) -> None:
        self._worker_index_by_key = {
            key: index for key, index in self._worker_index_by_key.items() if index != worker_index
        }

    def submit_to_each(self, jobs: Sequence[Callable[[State], object]]) -> None:
        """Start `jobs[i]` on worker `i`, for jobs that depend on a worker's state. Call `gather_results` next."""
        self._supervisor.ensure_workers(len(jobs))
        self._submitted_jobs = dict(enumerate(jobs))
        for worker_index in self._supervisor.idle_indices & self._submitted_jobs.keys():
            self._supervisor.submit_job(worker_index, jobs[worker_index])

    def gather_results(self, create_recovery_job: Callable[[int], Callable[[State], object]]) -> list[Any]:
        """Return the results of the jobs passed to `submit_to_each`, in order. That of a failed job is its exception.

        Args:
            create_recovery_job: Given a lost worker's index, returns the job that its replacement runs instead.

        Raises:
            HarnessError: One job lost `MAX_ATTEMPTS` workers.
        """
        results, attempt_counts = dict[int, Any](), Counter[int]()
        while len(results) < len(self._submitted_jobs):
            event = self._supervisor.wait_for_event(oversubscribe=True)
            worker_index = event.worker_index
            match event.kind:
                case WorkerEventKind.READY:
                    self._supervisor.submit_job(worker_index, self._submitted_jobs[worker_index])
                case WorkerEventKind.JOB_DONE | WorkerEventKind.JOB_FAILED:
                    results[worker_index] = event.result
                case WorkerEventKind.LOST:
                    attempt_counts[worker_index] += 1
                    if attempt_counts[worker_index] >= MAX_ATTEMPTS:
                        raise _create_max_attempts_error(event.loss_reason)
                    self._submitted_jobs[worker_index] = create_recovery_job(worker_index)
        return [results[worker_index] for worker_index in self._submitted_jobs]

    def close(self) -> None:
        if self._in_process_state is not None:
            self._in_process_state.close()
        if "_supervisor" in vars(self):
            self._supervisor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _create_max_attempts_error(reason: str) -> HarnessError:
    return HarnessError(f"{MAX_ATTEMPTS} consecutive workers died on the same job, possibly out of memory: {reason}")
