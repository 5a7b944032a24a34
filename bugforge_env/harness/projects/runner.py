"""Runs a project's tests on versions of its files."""

import os
from collections.abc import Collection, Sequence
from functools import lru_cache
from importlib.util import decode_source
from itertools import count
from math import inf
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.errors import InputError
from bugforge_env.harness.base_worker import START_TIMEOUT_SECONDS
from bugforge_env.harness.projects.hot_patches import make_hot_patches
from bugforge_env.harness.projects.results import SuiteResult
from bugforge_env.harness.projects.worker import ProjectWorker
from bugforge_env.harness.worker.project_protocol import GuardSettings, ProjectJob
from bugforge_env.sandbox.limits import DEFAULT_LIMITS, Limits
from bugforge_env.task import Program, Project

ChangedFiles = tuple[tuple[str, bytes], ...]
"""The relative path and contents of each file that differs from the project's own."""
_ADDRESS_SPACE_FACTOR = 4  # libraries reserve far more memory than they use, and actual use is polled
_WALL_SECONDS_PER_CPU_SECOND = 10  # a test may also sleep
_MAX_PROCESS_RESTARTS = 4
_MIN_SECONDS_AFTER_TIMEOUT = 0.3


class TestRunRequest(NamedTuple):
    """Which tests to run, and how."""

    tests: Sequence[str] | None = None
    """The test ids to run. None selects all tests that are not in `excluded_tests`."""
    excluded_tests: Collection[str] = ()
    cpu_seconds: float | None = None
    """The CPU time limit for each test, if it is less than `Project.test_seconds`."""
    load_seconds: float = START_TIMEOUT_SECONDS
    """The CPU time limit for the collection."""
    max_failures: int | None = None
    """The run stops once more than this many tests have failed."""
    max_traced_lines: int = 0
    """The number of executed lines after which the tracing of a test stops. 0 disables tracing."""
    deadline: float = inf
    collects_all_files: bool = False
    """Collect every test file, not only those that hold `tests`."""
    files: Sequence[str] = ()
    """Collect only these files, if any."""
    records_accesses: bool = False
    """Fill in `TestResult.accesses` and `SuiteResult.load_accesses`."""
    keeps_full_timeout: bool = False
    """After a test has timed out, still run all other tests, each with the full timeout."""
    guard: GuardSettings | None = None
    """Enables the guarded mode. Only `run_in_fresh_process` supports it."""


class ProjectRunner:
    """Runs the tests of `project`, with one worker for fresh runs and one for warm runs. It is not thread-safe."""

    def __init__(self, project: Project) -> None:
        if not hasattr(os, "fork"):
            raise InputError("a project's tests can only be run on Linux, macOS or WSL")
        self.project = project
        self._workers: dict[bool, ProjectWorker] = {}
        """Keyed by whether the worker is the warm one."""
        self._unforkable_changes: ChangedFiles | None = None

    def run_in_fresh_process(self, changes: ChangedFiles, request: TestRunRequest) -> SuiteResult:
        """Run `request` in a new process, on a clean copy of the project with `changes` applied."""
        run, job = SuiteResult(), self._make_job(request)
        for _ in count() if request.keeps_full_timeout else range(_MAX_PROCESS_RESTARTS):
            worker = self._get_worker(is_warm=False)
            worker.restore_files(dict(changes))
            termination = run.add_job_result(worker.run_job(job, self._make_limits(job), request.deadline, None))
            if not termination or request.max_failures is not None or monotonic() > request.deadline:
                break
            job = job._replace(skipped_tests=(*job.skipped_tests, *run.results))
            # Many tests often reach the same infinite loop, so shorten the timeout of the remaining ones.
            if termination.status == "timeout" and not request.keeps_full_timeout:
                max_cpu_seconds = max(result.cpu_seconds for result in run.results.values())
                job = job._replace(cpu_seconds=min(job.cpu_seconds, _MIN_SECONDS_AFTER_TIMEOUT + 10 * max_cpu_seconds))
        if request.tests is not None and not request.collects_all_files:
            run.collected_tests = [name for name in run.collected_tests if name in request.tests]
        return run

    def run_in_warm_process(
        self, changes: ChangedFiles, request: TestRunRequest, edited: tuple[Program, Program] | None = None
    ) -> SuiteResult:
        """Run `request` in a fork of a process that has already collected the tests, with `changes` applied.

        It falls back to a fresh process where a hot patch is impossible. Confirm a pass with `run_in_fresh_process`.

        Args:
            changes: The files that differ from the project's own.
            request: The tests to run.
            edited: A file as it is under `changes`, and one of BugForge's own edits of it.
        """
        hot_patches = make_hot_patches(edited[0].code, edited[1].code, edited[0].path) if edited else []
        if hot_patches is not None and changes != self._unforkable_changes:
            run, job = SuiteResult(), self._make_job(request)._replace(is_warm=True, files=())
            if not self._get_worker(is_warm=True).has_session(changes):
                collection_job = job._replace(tests=(), max_traced_lines=0, load_seconds=START_TIMEOUT_SECONDS)
                run = self._open_session(changes, collection_job)
            worker = self._workers[True]
            if not (run.error_message or run.is_unforkable):
                job = job._replace(hot_patches=tuple(map(tuple, hot_patches)))  # type: ignore[arg-type]
                run.add_job_result(worker.run_job(job, self._make_limits(job), request.deadline, changes))
            if run.is_unforkable:
                self._unforkable_changes = changes
                worker.close()
            if not run.needs_fresh_process:
                return run
        return self.run_in_fresh_process(get_changed_files(edited[1]) if edited else changes, request)

    def _open_session(self, changes: ChangedFiles, job: ProjectJob) -> SuiteResult:
        if not self._workers[True].has_session(None):
            self._workers[True].close()
        run, worker = SuiteResult(), self._get_worker(is_warm=True)
        worker.restore_files(dict(changes))
        run.add_job_result(worker.run_job(job, self._make_limits(job), inf, changes))
        if run.is_unforkable:
            return run
        return SuiteResult(error_message=run.error_message or "pytest left an orphan process" * (not worker.is_open))

    def _make_job(self, request: TestRunRequest) -> ProjectJob:
        project, tests = self.project, None if request.tests is None else tuple(request.tests)
        test_files = dict.fromkeys(test.partition("::")[0] for test in tests or () if not request.collects_all_files)
        return ProjectJob(
            arguments=project.arguments,
            tests=tests,
            skipped_tests=tuple(request.excluded_tests),
            max_traced_lines=request.max_traced_lines,
            max_failures=request.max_failures,
            cpu_seconds=min(request.cpu_seconds or inf, project.test_seconds),
            load_seconds=request.load_seconds,
            files=tuple(request.files or test_files),
            records_accesses=request.records_accesses,
            guard=tuple(request.guard or ()),
            memory_mb=_ADDRESS_SPACE_FACTOR * project.memory_mb,
        )

    def _make_limits(self, job: ProjectJob) -> Limits:
        seconds = min(self.project.test_seconds, 0.5 + _WALL_SECONDS_PER_CPU_SECOND * job.cpu_seconds)
        return Limits(
            seconds=seconds,
            memory_mb=self.project.memory_mb,
            processes=self.project.processes or DEFAULT_LIMITS.processes,
            disk_mb=self.project.disk_mb or DEFAULT_LIMITS.disk_mb,
        )

    def _get_worker(self, *, is_warm: bool) -> ProjectWorker:
        if is_warm not in self._workers or not self._workers[is_warm].is_open:
            self._workers[is_warm] = ProjectWorker(self.project)
        return self._workers[is_warm]

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()


def get_changed_files(program: Program) -> ChangedFiles:
    """Return the files of `program` that differ from its project's own, sorted by path."""
    files = dict(program.files)
    if program.code != read_original_code(program):
        files[program.path] = source.encode_source(program.code)
    return tuple(sorted(files.items()))


def read_original_code(program: Program) -> str | None:
    """Return the text of the project's own file at `program.path`, or None if it cannot be read."""
    assert program.project
    return _read_code(program.project.root, program.path, program.project.content_version)


@lru_cache(maxsize=64)
def _read_code(root: str, path: str, content_version: int) -> str | None:
    try:
        return decode_source(Path(root, path).read_bytes())
    except OSError, SyntaxError, UnicodeError:
        return None
