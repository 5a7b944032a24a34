"""Runs a program against its tests."""

import marshal
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Self

from bugforge_env import source
from bugforge_env.analysis import doctests
from bugforge_env.errors import HarnessError, InputError
from bugforge_env.harness.base_worker import START_TIMEOUT_SECONDS, HarnessWorker, JobResult
from bugforge_env.harness.forking_worker import ForkingWorker, IsolatingWorker
from bugforge_env.harness.jobs import JobRequest, RunOptions, make_job_request
from bugforge_env.harness.linkage import link_suite
from bugforge_env.harness.mode_selection import select_mode
from bugforge_env.harness.modes import find_guard_violation
from bugforge_env.harness.report import ExecutionMode, ProcessReuse, TestReport
from bugforge_env.harness.report_builder import ReportBuilder
from bugforge_env.harness.requirements import DEFAULT_PRELOADED_MODULES, HEAVY_MODULES
from bugforge_env.harness.spawning_worker import SpawningWorker
from bugforge_env.harness.suite import Suite, read_suite
from bugforge_env.harness.worker.protocol import PREPARE, PYTEST_SESSION
from bugforge_env.sandbox.cores import pin_to_core
from bugforge_env.sandbox.limits import DEFAULT_LIMITS, Limits
from bugforge_env.sandbox.support import describe_missing_sandbox, is_contained
from bugforge_env.task import Program, Project

if TYPE_CHECKING:
    from bugforge_env.harness.projects import ProjectRunner

_DEFAULT_WORKER_CLASS: type[HarnessWorker] = ForkingWorker if hasattr(os, "fork") else SpawningWorker
_MAX_START_FAILURES = 3
_MAX_REPEATED_IMPORTS = 16
"""Restarting a worker to preload a module costs about as much as importing it in this many processes."""


class Harness:
    """Runs tests in worker processes, which it starts on demand. It serves one thread at a time.

    Args:
        allow_uncontained: Run untrusted code even where the system has no sandbox.

    Example:
        >>> with Harness() as harness:
        ...     harness.run(Program("x = 1"), "assert x == 1").all_passed
        True
    """

    def __init__(self, allow_uncontained: bool = False) -> None:
        self.allow_uncontained = allow_uncontained
        self._workers: dict[tuple[bool, ...], HarnessWorker] = {}
        self._project_runner: ProjectRunner | None = None

    def run(
        self,
        program: Program,
        tests: str,
        *,
        limits: Limits = DEFAULT_LIMITS,
        coverage: bool = False,
        untrusted: bool = False,
        original: Program | None = None,
        reference: str | None = None,
        mode: ExecutionMode | None = None,
        reuse: ProcessReuse = ProcessReuse.NEVER,
        max_failures: int | None = None,
        skipped_units: frozenset[int] = frozenset(),
        estimates_work: bool = False,
        fails_fast: bool = False,
    ) -> TestReport:
        """Run `tests` against `program`, and return the report.

        Args:
            program: The code under test.
            tests: The text of the tests. For a project, the text of `HiddenTests`, or any other for its own tests.
            limits: The resource limits.
            coverage: Also report the lines that each test executes.
            untrusted: A model wrote `program` or `tests`. Unless `mode` is given, it runs isolated or guarded.
            original: The task's starting program. With `reference`, it determines the mode of untrusted code and
                what that code may add.
            reference: The task's correct code. It never runs in the same process as `program`.
            mode: Overrides the choice of mode. Tests that a model wrote are `untrusted` and run DIRECT.
            reuse: Lets one of BugForge's own edits run in the process of earlier ones. Untrusted code never does.
            max_failures: Skip the remaining tests once one has timed out and more than this many have not passed.
            skipped_units: Tests to leave out, from the `unit_indices` of an earlier report. They are reported as
                timed out.
            estimates_work: Without `coverage`, count two lines toward `Limits.work` for each loop iteration and call.
                Long tests then run four times faster than if each line is counted, and compiling is slower.
            fails_fast: Skip the remaining tests once any has not passed.

        Raises:
            InvalidTestsError: The tests can neither pass nor fail.
            InputError: `untrusted` is set on a system with no sandbox, or the input exceeds a size limit.
            HarnessError: The worker could not run the tests.
        """
        if untrusted:
            self.check_sandbox()
        if program.project:
            return self._run_project(
                program, tests, limits, coverage=coverage, untrusted=untrusted, original=original, reference=reference
            )
        suite = _read_program_suite(tests, original or program)
        reuse = ProcessReuse.NEVER if untrusted else reuse
        options = RunOptions(
            limits, coverage, original, reference, reuse, max_failures, skipped_units, estimates_work, fails_fast
        )
        if mode or not untrusted:
            return self._run_suite(program, suite, options._replace(mode=mode) if mode else options)
        selection = select_mode(program, suite, options, self._run_suite)
        return selection.add_missing_tests(self._run_suite(program, suite, options._replace(mode=selection.mode)))

    def check_sandbox(self) -> None:
        """Raise InputError unless this harness may run untrusted code."""
        if not (is_contained() or self.allow_uncontained):
            raise InputError(describe_missing_sandbox("code written by an LLM"))

    def _run_suite(self, program: Program, suite: Suite, options: RunOptions) -> TestReport:
        violation = ""
        if options.mode is ExecutionMode.GUARDED:
            linkage = link_suite(suite, options.original or program).linkage
            baselines = options.get_baselines(program)
            if violation := find_guard_violation(program.code, suite, linkage, baselines):
                program = program.with_code("raise ImportError")  # so that the tests are still counted
        builder = ReportBuilder(suite, options.skipped_units, coverage=options.coverage)
        self._run_until_complete(make_job_request(program, suite, options), builder)
        if violation:
            builder.fail_all_tests(violation)
        return builder.build_report(options.mode)

    def _run_project(
        self,
        program: Program,
        tests: str,
        limits: Limits,
        *,
        coverage: bool,
        untrusted: bool,
        original: Program | None,
        reference: str | None,
    ) -> TestReport:
        from bugforge_env.harness.projects.project_run import ProjectRun, apply_limits
        from bugforge_env.harness.projects.runner import read_original_code

        assert program.project
        runner = self.get_project_runner(apply_limits(program.project, limits))
        run = ProjectRun(runner, program, tests, limits, coverage=coverage)
        if not untrusted:
            return run.run_direct()
        return run.run_guarded(original.code if original else read_original_code(program) or "", reference)

    def get_project_runner(self, project: Project) -> ProjectRunner:
        """Return the runner for `project`. Only the runner of the most recent project is kept."""
        from bugforge_env.harness.projects import ProjectRunner

        project = project._replace(set_aside=(), min_test_count=0)
        if not self._project_runner or self._project_runner.project != project:
            self.close_project_runner()
        self._project_runner = self._project_runner or ProjectRunner(project)
        return self._project_runner

    def close_project_runner(self) -> None:
        """Stop the workers of the current project runner, and remove their copies of the project."""
        if self._project_runner:
            self._project_runner.close()
        self._project_runner = None

    def _run_until_complete(self, request: JobRequest, builder: ReportBuilder) -> None:
        """Run the job of `request`. When a test terminates its process, run the remaining tests in a new one."""
        remaining_seconds = request.limits.total_seconds
        retried_units: tuple[int, ...] = ()
        while True:
            result = self._run_on_worker(request, remaining_seconds, builder)
            if (termination := result.termination) is None:
                return
            remaining_seconds -= result.seconds
            if termination.may_be_external and result.unit not in retried_units:
                retried_units += (result.unit,)  # the test fails only if its process is killed a second time
                continue
            if not builder.add_termination(result.unit, termination) or remaining_seconds <= 0:
                return
            job = request.job
            if job.fails_fast or (job.max_failures == 0 and (termination.status == "timeout" or job.boundary)):
                return
            request = request._replace(job=job._replace(skipped_units=builder.skipped_units))

    def _run_on_worker(self, request: JobRequest, max_seconds: float, builder: ReportBuilder) -> JobResult:
        """Run the job once. Retry if the worker fails before it runs any code, as when it is killed externally."""
        job, files, _, _, limits, reuse_key, _ = request
        failure_count = 0
        while True:
            start_time = monotonic()
            try:
                worker = self._get_worker(request)
                result = worker.run(marshal.dumps(tuple(job)), files, limits, inf, reuse_key, max_seconds)
                builder.add_job_result(result)
                if not result.termination or result.unit != PREPARE:
                    return result
                last_output = builder.output.strip().rpartition("\n")[2]
                cause = worker.read_stderr_tail() or last_output or result.termination.message
                worker.close()
                raise HarnessError(f"the test worker failed before it ran any code: {cause}")
            except HarnessError:
                failure_count += 1
                has_timed_out = monotonic() > start_time + START_TIMEOUT_SECONDS  # a retry would hang again
                if failure_count > _MAX_START_FAILURES or has_timed_out:
                    raise

    def _get_worker(self, request: JobRequest) -> HarnessWorker:
        """Return a worker for `request`. A shared process has its own, so that runs in new processes do not end it."""
        modules, is_isolated = request.preloaded_modules, request.job.boundary is not None
        worker_key = not HEAVY_MODULES.isdisjoint(modules), PYTEST_SESSION in modules, is_isolated, request.is_shared
        worker = self._workers.get(worker_key)
        if worker and not request.optional_modules <= worker.preloaded_modules:
            worker.repeated_import_count += request.reuse_key is None or is_isolated
            if worker.repeated_import_count > _MAX_REPEATED_IMPORTS:
                worker.close()
        if worker is None or not worker.is_open or not modules <= worker.preloaded_modules:
            if worker:
                worker.close()
            worker_class = IsolatingWorker if is_isolated else _DEFAULT_WORKER_CLASS
            modules |= request.optional_modules | (worker.preloaded_modules if worker else DEFAULT_PRELOADED_MODULES)
            worker = self._workers[worker_key] = worker_class(modules)
        return worker

    def share_workers(self) -> Harness:
        """Return a harness for the same thread that uses this one's workers, but keeps a project runner of its own."""
        harness = Harness(self.allow_uncontained)
        harness._workers = self._workers
        return harness

    def close(self) -> None:
        self.close_project_runner()
        while self._workers:
            self._workers.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[bool]]:
        return type(self), (self.allow_uncontained,)  # a copy starts its own workers


def _read_program_suite(tests: str, program: Program) -> Suite:
    return read_suite(tests, _extract_examples(program.code) if "testmod" in tests else "")


@lru_cache(maxsize=64)
def _extract_examples(code: str) -> str:
    with suppress(SyntaxError):
        return doctests.extract_docstring_examples(source.parse_source(code, "code"))
    return ""


_idle_harnesses: defaultdict[int | None, list[Harness]] = defaultdict(list)
"""By the core that their workers are pinned to."""


@contextmanager
def borrow_harness(allow_uncontained: bool = False, core: int | None = None) -> Iterator[Harness]:
    """Lend a pooled harness to the calling thread. Its workers keep running for the next borrower.

    With `core`, the workers are pinned to it, and so is the thread, for the rest of its life.
    """
    if core is not None:
        pin_to_core(core)
    try:
        harness = _idle_harnesses[core].pop()
    except IndexError:
        harness = Harness()
    harness.allow_uncontained = allow_uncontained
    try:
        yield harness
    finally:
        _idle_harnesses[core].append(harness)


def close_idle_project_runners() -> None:
    """Call `close_project_runner` on every harness in the unpinned pool that is not borrowed."""
    with ExitStack() as stack:
        for _ in list(_idle_harnesses[None]):
            stack.enter_context(borrow_harness()).close_project_runner()


def run_tests(
    code: str | Program,
    tests: str,
    *,
    limits: Limits = DEFAULT_LIMITS,
    coverage: bool = False,
    untrusted: bool = False,
    allow_uncontained: bool = False,
) -> TestReport:
    """Run `tests` against `code` in a fresh, sandboxed process. It is safe to call from any thread.

    Args:
        code: The source text, or a `Program` if it has a file name or needs other files.
        tests: Asserts, test functions, unittest classes or doctest examples.
        limits: The resource limits.
        coverage: Also report the lines that each test executes.
        untrusted: A model wrote `code`. It runs isolated or guarded, as the report's `mode` says.
        allow_uncontained: Run untrusted code even where the system has no sandbox.

    Raises:
        InvalidTestsError: The tests can neither pass nor fail.
        InputError: `untrusted` is set on a system with no sandbox, or the input exceeds a size limit.
        HarnessError: The worker could not run the tests.

    Example:
        >>> run_tests("def half(n):\\n    return n // 2", "assert half(4) == 2").all_passed
        True
    """
    if isinstance(code, str) and "\0" in code:  # a compile error is the code's failure, not invalid input
        code = "raise SyntaxError('source code cannot contain null bytes')"
    program = Program(code) if isinstance(code, str) else code
    with borrow_harness(allow_uncontained) as harness:
        return harness.run(program, tests, limits=limits, coverage=coverage, untrusted=untrusted)
