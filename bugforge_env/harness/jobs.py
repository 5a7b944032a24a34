"""Combines a program, its tests and the limits into a job for the worker."""

import marshal
from functools import cache
from types import CodeType
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.harness import modes
from bugforge_env.harness.linkage import link_suite
from bugforge_env.harness.patch_check import find_introspection_kinds
from bugforge_env.harness.report import ExecutionMode, ProcessReuse
from bugforge_env.harness.requirements import HEAVY_MODULES, SideEffects, scan_requirements
from bugforge_env.harness.suite import Suite, read_suite
from bugforge_env.harness.worker.introspection_guard import PROCESSES
from bugforge_env.harness.worker.protocol import CODE_FILE, DISTANT_PROBES, NO_PROBES, Job
from bugforge_env.sandbox.limits import DEFAULT_LIMITS, Limits
from bugforge_env.task import DEFAULT_PATH, Program

_MAX_PRECOMPILED_CHARS = 4000
_MAX_PRECOMPILED_FINALLY_COUNT = 3  # each nested `finally` doubles the bytecode
_WILDCARD_MARKERS = ("__", "mock", "pytest", "dirty_equals")
"""Code that contains none of these cannot create an object that satisfies every comparison."""
_ALWAYS_PRELOADED_MODULES = HEAVY_MODULES | {"unittest"}
"""These are too slow to import in each process, and the worker takes a snapshot of unittest before it forks."""
_ANY_TASK = "any task"
_NO_MODULES: frozenset[str] = frozenset()


class RunOptions(NamedTuple):
    """The options of `Harness.run`."""

    limits: Limits = DEFAULT_LIMITS
    coverage: bool = False
    original: Program | None = None
    reference: str | None = None
    reuse: ProcessReuse = ProcessReuse.NEVER
    max_failures: int | None = None
    skipped_units: frozenset[int] = frozenset()
    estimates_work: bool = False
    fails_fast: bool = False
    mode: ExecutionMode = ExecutionMode.DIRECT

    def get_baselines(self, program: Program) -> tuple[str, ...]:
        """Return the task's starting code, then its reference if any. Without a task, return the code of `program`."""
        return ((self.original or program).code, *(() if self.reference is None else (self.reference,)))


class JobRequest(NamedTuple):
    """A job, and what a worker needs in order to run it."""

    job: Job
    files: list[tuple[str, bytes]]
    """The relative path and contents of each file to write to the scratch directory."""
    preloaded_modules: frozenset[str]
    """The modules that the worker must have loaded before it forks."""
    optional_modules: frozenset[str]
    """The modules that the job imports itself unless the worker has loaded them."""
    limits: Limits
    reuse_key: object
    """Consecutive jobs with an equal key may run in one process. None requires a new process."""
    is_shared: bool = False
    """Whether the process also runs the jobs of other tasks."""


def make_job_request(program: Program, suite: Suite, options: RunOptions) -> JobRequest:
    """Return the request that runs `suite` against `program`, in `options.mode`."""
    limits, mode, code = options.limits, options.mode, program.code
    linkage, test_requirements, own_modules = link_suite(suite, options.original or program)
    code_modules, code_effects, third_party_modules = scan_requirements(code, own_modules)
    side_effects = max(code_effects, test_requirements.side_effects)
    on_disk = bool(own_modules or side_effects)
    compiled, probe_level, boundary, guard = None, NO_PROBES, None, None
    reuse_key: object = None
    is_shared = False
    if mode is ExecutionMode.DIRECT:
        # `run_script` restores the standard descriptors after each script.
        max_effects = SideEffects.STANDARD_DESCRIPTORS if suite.is_script else SideEffects.NONE
        if options.reuse is not ProcessReuse.NEVER and side_effects <= max_effects:
            is_shared = options.reuse is ProcessReuse.ANY_TASK and not on_disk
            task_key = _ANY_TASK if is_shared else (suite, options.original, on_disk and (program.path, program.files))
            reuse_key = task_key, limits.memory_mb
        else:
            compiled = None if on_disk else _compile_if_small(code)
            if own_modules or any(map(code.__contains__, _WILDCARD_MARKERS)):
                probe_level = DISTANT_PROBES
    elif mode is ExecutionMode.ISOLATED:
        if not test_requirements.side_effects:  # the test process then serves any such tests
            reuse_key = limits.total_seconds, limits.memory_mb
        baselines = options.get_baselines(program)
        boundary = tuple(modes.build_boundary(suite, linkage, options.original or program, baselines))
    else:
        baselines = options.get_baselines(program) if options.original else ()
        probe_level = modes.choose_probe_level(code, options.get_baselines(program))
        # Subprocesses are allowed: the tests are not on disk, so a subprocess cannot read them.
        guard = (
            (*find_introspection_kinds(baselines), PROCESSES),
            tuple(name for name, _ in program.files if name.endswith(".py")),
        )
    preloaded_modules, optional_modules = test_requirements.preloaded_modules, _NO_MODULES
    early_imports: tuple[str, ...] = ()
    if program.files or program.path != DEFAULT_PATH:  # a file of the program may shadow a library
        preloaded_modules |= code_modules
    elif code_modules or third_party_modules:
        optional_modules = code_modules - _ALWAYS_PRELOADED_MODULES
        preloaded_modules |= code_modules - optional_modules
        early_imports = (*sorted(optional_modules), *third_party_modules)
    # `runpy` would execute the code without the counter's globals.
    estimates_work = options.estimates_work and mode is ExecutionMode.DIRECT and not test_requirements.side_effects
    reuses_process, is_traced = reuse_key is not None, options.coverage or not (limits.work is None or estimates_work)
    # This runs for every candidate, and keyword arguments would build a dict each time.
    job = Job(
        code,
        compiled,
        suite.plan,
        tuple(linkage),
        options.skipped_units,
        early_imports,
        on_disk,
        reuses_process,
        is_traced,
        options.max_failures,
        options.fails_fast,
        limits.seconds,
        limits.cpu_seconds,
        limits.total_seconds,
        limits.work,
        limits.memory_mb,
        limits.output_chars,
        probe_level,
        boundary,
        guard,
    )
    files = [*program.files, (program.path, source.encode_source(code))] if on_disk else []
    return JobRequest(job, files, preloaded_modules, optional_modules, limits, reuse_key, is_shared)


def _compile_if_small(code: str) -> CodeType | None:
    """Compile `code` in this process, which is three times faster than in a new fork.

    No resource limit applies here, so return None if compiling may be slow. The worker then compiles it.
    """
    if len(code) > _MAX_PRECOMPILED_CHARS or code.count("finally") > _MAX_PRECOMPILED_FINALLY_COUNT:
        return None
    try:
        return compile(code, CODE_FILE, "exec", dont_inherit=True, optimize=0)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None  # the worker raises the same error, and reports it


@cache
def make_warm_up_job(*, for_pytest: bool, is_isolated: bool) -> bytes:
    """Return a typical job, marshalled, which a new worker runs before it forks."""
    # The import initializes the lazy attributes of `typing` once, and not in every fork.
    code = "from typing import *\ndef odd(numbers):\n    return [n for n in numbers if n % 2]\n"
    assert_tests = "assert odd([1, 2]) == [1]\nassert len(odd([])) == 0\nassert odd([3]) == []"
    pytest_tests = (
        "import pytest\n@pytest.mark.parametrize('n', range(8))\ndef test_it(n, monkeypatch): assert odd([n])"
    )
    options = RunOptions(mode=ExecutionMode.ISOLATED if is_isolated else ExecutionMode.DIRECT)
    job = make_job_request(Program(code), read_suite(pytest_tests if for_pytest else assert_tests), options).job
    return marshal.dumps(tuple(job._replace(on_disk=False, reuses_process=False)))
