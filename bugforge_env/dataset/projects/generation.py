"""Generates tasks by injecting bugs into a correct project."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from random import Random
from typing import NamedTuple

from bugforge_env.analysis.diffs import diff_lines
from bugforge_env.analysis.functions import list_functions
from bugforge_env.dataset.generation.mutant_validation import INFINITE_LOOP_KEEP_PROBABILITY
from bugforge_env.dataset.generation.mutants import LabeledMutation, apply_mutations
from bugforge_env.dataset.generation.sampling import sample_forever, select_distinct_valid
from bugforge_env.dataset.generation.scheduling import collect_round_robin
from bugforge_env.dataset.projects.candidates import MAX_PROJECT_BUG_LINES, draw_project_bug
from bugforge_env.dataset.projects.hidden_test_generation import HiddenTestGenerator
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness
from bugforge_env.harness.projects import BaselineRun, TestRunRequest, get_changed_files
from bugforge_env.harness.projects.results import TestResult
from bugforge_env.task import Program, Project, Task
from bugforge_env.validation.budgets import ExecutionBudget

_SHARD_COUNT = 4
_MAX_CONSECUTIVE_REJECTIONS = 399
_MAX_FAILING_TESTS = 6
_TIMEOUT_BUDGET = ExecutionBudget(base_cpu_seconds=0.5, slowdown_factor=10)
_LOAD_TIMEOUT_FACTOR = 10


class _CoveredFile(NamedTuple):
    program: Program
    covered_lines: frozenset[int]
    lines_by_test: Mapping[str, frozenset[int]]
    """The lines of this file that each test executes."""


class _CandidateBug(NamedTuple):
    file: _CoveredFile
    parts: list[LabeledMutation]
    """Each part must fail a test by itself."""
    mutant: Program
    digest: str
    allows_timeout: bool
    """Whether a test that times out counts as failing."""


def generate_project_tasks(
    baseline: BaselineRun,
    target: int,
    seed: int,
    harness: Harness,
    lines: tuple[int, int] = (1, MAX_PROJECT_BUG_LINES),
    on_task: Callable[[Task], object] = lambda task: None,
    *,
    workers: int | None = None,
) -> list[Task]:
    """Return `target` distinct tasks, sorted by id.

    Args:
        baseline: The result of `validate_project`.
        target: The number of tasks.
        seed: Equal seeds give equal tasks.
        harness: Runs the project's tests.
        lines: The minimum and maximum number of lines that a bug spans.
        on_task: Called with each task once it is generated.
        workers: The number of processes. It does not affect the result.

    Raises:
        InputError: If `lines` is out of range, the tests cover no source file, or there are fewer than `target`
            distinct bugs.
    """
    min_lines, max_lines = lines
    if not 1 <= min_lines <= max_lines <= MAX_PROJECT_BUG_LINES:
        raise InputError(f"lines must be a range within 1-{MAX_PROJECT_BUG_LINES}, not {min_lines}-{max_lines}")
    if not (files := list(_iter_covered_files(baseline))):
        raise InputError(f"{baseline.project.root}: the tests execute no function in the project's source files")
    timeout = _TIMEOUT_BUDGET.compute_cpu_seconds(max(result.seconds for result in baseline.results.values()))
    sizes, test_ids = range(min_lines, max_lines + 1), list(baseline.results)
    streams = [
        partial(_generate_shard, baseline.validated_project, files, test_ids, sizes, timeout, seed, shard_index)
        for shard_index in range(_SHARD_COUNT)
    ]
    tasks = collect_round_robin(streams, target, harness, on_task, workers, cluster=None)
    if len(tasks) < target:
        raise InputError(
            f"only {len(tasks)} distinct bugs fail visible and hidden tests, not {target}: lower the target"
        )
    return sorted(tasks, key=lambda task: task.id)


def _iter_covered_files(baseline: BaselineRun) -> Iterator[_CoveredFile]:
    project = baseline.validated_project
    for path in baseline.source_files:
        lines_by_test = {name: result.lines[path] for name, result in baseline.results.items() if path in result.lines}
        if lines_by_test:
            with suppress(InputError):  # the file exceeds the size limit of a program
                program = Program(decode_source(Path(project.root, path).read_bytes()), path, project=project)
                covered_lines = baseline.load_lines.get(path, frozenset()).union(*lines_by_test.values())
                yield _CoveredFile(program, covered_lines, lines_by_test)


def _generate_shard(
    project: Project,
    files: list[_CoveredFile],
    test_ids: list[str],
    sizes: range,
    timeout: float,
    seed: int,
    shard_index: int,
    harness: Harness,
) -> Iterator[Task]:
    rng = Random(f"{seed}/{shard_index}")
    yield from select_distinct_valid(
        sample_forever(partial(_draw_candidate, files, sizes, shard_index, rng)),
        get_key=lambda candidate: candidate.digest,
        validate=_ProjectTaskBuilder(project, test_ids, timeout, harness).build_task,
        max_consecutive_rejections=_MAX_CONSECUTIVE_REJECTIONS,
    )


def _draw_candidate(files: list[_CoveredFile], sizes: range, shard_index: int, rng: Random) -> _CandidateBug | None:
    """Return a random bug, or None if the draw fails or the bug belongs to another shard.

    Bugs are partitioned by digest, so that no two shards generate the same one.
    """
    [file] = rng.choices(files, [len(file.covered_lines) for file in files])
    allows_timeout = rng.random() < INFINITE_LOOP_KEEP_PROBABILITY
    if not (parts := draw_project_bug(file.program.code, file.covered_lines, sizes, rng)):
        return None
    mutant = _make_mutant(file.program, parts)
    digest = hashlib.sha256(f"{mutant.path}\n{mutant.code}".encode()).hexdigest()[:8]
    if int(digest, 16) % _SHARD_COUNT != shard_index:
        return None
    return _CandidateBug(file, parts, mutant, digest, allows_timeout)


def _make_mutant(reference: Program, parts: list[LabeledMutation]) -> Program:
    return reference.with_code(apply_mutations(reference.code, [part.mutation for part in parts]))


class _ProjectTaskBuilder:
    """Validates candidate bugs with the tests of `project`, and generates hidden tests for the valid ones."""

    def __init__(self, project: Project, test_ids: list[str], timeout: float, harness: Harness) -> None:
        self._project, self._test_ids, self._timeout, self._harness = project, test_ids, timeout, harness
        self._hidden_test_generator = HiddenTestGenerator(project, harness, timeout)

    def build_task(self, candidate: _CandidateBug) -> Task | None:
        """Return the task for `candidate`, or None unless it fails both a visible test and a hidden test."""
        reference, mutant = candidate.file.program, candidate.mutant
        part_failures = []
        for part in candidate.parts if len(candidate.parts) > 1 else ():
            if not (failures := self._find_failing_tests(candidate, _make_mutant(reference, [part]), max_count=1)):
                return None
            part_failures.append(failures[0])
        failures = self._find_failing_tests(candidate, mutant, max_count=_MAX_FAILING_TESTS)
        if not failures or not self._fails_in_fresh_process(mutant, failures[0]):
            return None
        if not (
            generated := self._hidden_test_generator.generate_hidden_tests(
                mutant, failures, part_failures, self._test_ids
            )
        ):
            return None
        program, hidden_tests = generated
        problem = f"{Path(self._project.root).name}/{mutant.path}"
        return Task(
            id=f"{problem}/{candidate.digest}",
            program=program,
            tests="",
            hidden_tests=hidden_tests,
            reference=reference.code,
            problem=problem,
            bug_types=tuple(part.bug_type for part in candidate.parts),
        )

    def _find_failing_tests(self, candidate: _CandidateBug, mutant: Program, max_count: int) -> list[str]:
        """Return up to `max_count` tests that fail on `mutant`, which contains some or all parts of `candidate`."""
        try:
            compile(mutant.code, "<bugforge>", "exec", dont_inherit=True)
        except SyntaxError:
            return []
        reference, lines_by_test = candidate.file.program, candidate.file.lines_by_test
        changed_line = diff_lines(reference.code, mutant.code)[0].old_start + 1
        functions = list_functions(reference.code)
        body = next(
            (
                function.body_lines
                for function in functions
                if function.first_line <= changed_line <= function.last_line
            ),
            None,
        )
        covering_tests = [name for name, lines in lines_by_test.items() if body is None or not lines.isdisjoint(body)]
        request = TestRunRequest(
            covering_tests or list(lines_by_test),
            cpu_seconds=self._timeout,
            load_seconds=_LOAD_TIMEOUT_FACTOR * self._timeout,
            max_failures=max_count - 1,
        )
        runner = self._harness.get_project_runner(self._project)
        if covering_tests:
            run = runner.run_in_warm_process((), request, (reference, mutant))
        else:
            run = runner.run_in_fresh_process(get_changed_files(mutant), request)
        return [
            name for name, result in run.results.items() if _is_failure(result, allows_timeout=candidate.allows_timeout)
        ]

    def _fails_in_fresh_process(self, mutant: Program, test_id: str) -> bool:
        """Return whether `test_id` passes alone on the correct code and fails on `mutant` with all tests collected."""
        runner = self._harness.get_project_runner(self._project)
        reference_result = runner.run_in_warm_process((), TestRunRequest([test_id])).results.get(test_id)
        if not (reference_result and reference_result.passed):
            return False
        request = TestRunRequest([test_id], collects_all_files=True, max_failures=0)
        run = runner.run_in_fresh_process(get_changed_files(mutant), request)
        is_complete = len(run.get_included_results(self._project.set_aside)) == self._project.min_test_count
        if run.error_message or not is_complete or test_id not in run.results:
            return False
        return _is_failure(run.results[test_id], allows_timeout=True)


def _is_failure(result: TestResult, *, allows_timeout: bool) -> bool:
    """Return whether `result` is a failure that the code caused, and not the sandbox or a resource limit."""
    if result.status == "timeout":
        return allows_timeout
    return result.status in ("failed", "error") and not (result.obstacle or result.limit)
