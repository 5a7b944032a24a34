"""Selects atomic bugs from candidate mutants, and composes them into tasks with one or more bugs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from random import Random
from typing import NamedTuple

from bugforge_env.dataset.generation.sampling import sample_forever, select_distinct_valid
from bugforge_env.dataset.generation.scheduling import collect_round_robin, shuffle_programs
from bugforge_env.dataset.hidden_tests import prepare_program
from bugforge_env.dataset.pdb.edits import EditBlock, apply_edits, compute_line_edits, get_line_after, group_into_blocks
from bugforge_env.dataset.pdb.making.atomicity import AtomicityChecker
from bugforge_env.dataset.pdb.making.augmentation import add_generated_input_tests, add_model_tests
from bugforge_env.dataset.pdb.making.candidates import CandidateMutant, draw_candidate_mutants
from bugforge_env.dataset.pdb.making.recipe import Recipe
from bugforge_env.dataset.programs import CorrectProgram, log_invalid_program
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import Harness
from bugforge_env.patches.programs import try_parse_module
from bugforge_env.task import Task

_BUG_POOL_FACTOR = 3
"""The pool holds more bugs than there are single-bug tasks, so that enough of them are `stride` lines apart."""
_MAX_DRAWS_PER_TASK = 10


class _BlockBug(NamedTuple):
    edits: EditBlock
    """The edits that inject the bug into the correct program."""
    bug_type: str


def generate_pdb(
    programs: Sequence[CorrectProgram],
    recipe: Recipe,
    harness: Harness,
    seed: int = 0,
    target: int | None = None,
    on_task: Callable[[Task], object] = lambda task: None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    make_hidden_tests: bool = True,
    on_invalid: Callable[[InvalidTaskError], object] = log_invalid_program,
) -> list[Task]:
    """Return tasks with atomic bugs, distributed evenly over `programs` and sorted by problem.

    Args:
        programs: The correct programs. Their names must be unique.
        recipe: The size, number and source of the bugs.
        harness: Runs the mutants.
        seed: Equal seeds give equal tasks, unless a model in `recipe` is nondeterministic.
        target: The maximum number of tasks. If None, only the limits of `recipe` apply.
        on_task: Called with each task once it is generated.
        workers: As for `generate_tasks`.
        cluster: As for `generate_tasks`.
        make_hidden_tests: As for `generate_tasks`.
        on_invalid: As for `generate_tasks`.

    Raises:
        InputError: If no atomic bug is found, or `recipe` has a model and several processes are requested.
    """
    if (recipe.drafter or recipe.test_writer) and (cluster is not None or (workers or 1) > 1):
        raise InputError("a drafter or test_writer model runs in one process: omit workers and cluster")
    streams = [
        partial(_generate_program_tasks, program, recipe, seed, make_hidden_tests=make_hidden_tests)
        for program in shuffle_programs(programs, seed)
    ]
    tasks = collect_round_robin(streams, target, harness, on_task, workers, cluster, on_invalid)
    if not tasks:
        raise InputError(
            f"found no atomic bug of {recipe.min_lines}-{recipe.max_lines} line(s) in {len(programs)} program(s): "
            "allow more drafts, or add programs or tests"
        )
    return sorted(tasks, key=lambda task: task.problem)


def _generate_program_tasks(
    program: CorrectProgram, recipe: Recipe, seed: int, harness: Harness, *, make_hidden_tests: bool
) -> Iterator[Task]:
    rng = Random(f"{seed}/{program.name}")
    if recipe.augment_inputs:
        program = add_generated_input_tests(program, rng, harness)
    if recipe.test_writer:
        program = add_model_tests(program, recipe.test_writer, harness)
    composer = _BugComposer(program, recipe, harness, make_hidden_tests=make_hidden_tests)
    pool_size = recipe.per_count * (1 if recipe.max_bugs == 1 else _BUG_POOL_FACTOR)
    pool = list(islice(composer.generate_atomic_bugs(rng), pool_size))
    bug_counts = list(range(1, recipe.max_bugs + 1))
    rng.shuffle(bug_counts)  # otherwise a small target would get only single-bug tasks
    iterators = [islice(composer.compose_tasks(pool, count, rng), recipe.per_count) for count in bug_counts]
    for index, task in enumerate(islice(_interleave_tasks(iterators), recipe.per_program)):
        yield replace(task, id=f"{program.name}_{index}")


def _interleave_tasks(iterators: Sequence[Iterator[Task]]) -> Iterator[Task]:
    """Yield one task from each of `iterators` per round. They share a `Random`, so none may be read ahead."""
    while iterators:
        unfinished = []
        for iterator in iterators:
            if task := next(iterator, None):
                unfinished.append(iterator)
                yield task
        iterators = unfinished


class _BugComposer:
    def __init__(self, program: CorrectProgram, recipe: Recipe, harness: Harness, *, make_hidden_tests: bool) -> None:
        self._recipe, untrusted = recipe, bool(recipe.drafter or recipe.test_writer)
        self._program, self._fails_hidden_tests = prepare_program(
            program, harness, make_hidden_tests=make_hidden_tests, untrusted=untrusted
        )
        self._checker = AtomicityChecker(self._program, harness, untrusted=untrusted)
        self._mutable_lines = self._checker.find_mutable_lines(only_covered=recipe.coverage_gate)

    def generate_atomic_bugs(self, rng: Random) -> Iterator[_BlockBug]:
        """Yield distinct bugs, each of which is a valid task by itself."""
        return select_distinct_valid(
            map(self._extract_bug, draw_candidate_mutants(self._program, self._mutable_lines, self._recipe, rng)),
            get_key=lambda bug: bug.edits,
            validate=lambda bug: bug if self._build_task((bug,)) else None,
        )

    def compose_tasks(self, pool: list[_BlockBug], bug_count: int, rng: Random) -> Iterator[Task]:
        """Yield distinct tasks, each with `bug_count` bugs from `pool`."""
        combinations = sample_forever(partial(self._draw_combination, pool, bug_count, rng))
        return select_distinct_valid(
            islice(combinations, _MAX_DRAWS_PER_TASK * self._recipe.per_count),
            get_key=frozenset,
            validate=self._build_task,
        )

    def _extract_bug(self, mutant: CandidateMutant) -> _BlockBug | None:
        """Return the bug of `mutant`, or None unless it is a single block on the mutable lines."""
        blocks = group_into_blocks(compute_line_edits(self._program.code, mutant.code))
        if len(blocks) == 1 and _is_on_lines(blocks[0], self._mutable_lines):
            return _BlockBug(blocks[0], mutant.bug_type)
        return None

    def _draw_combination(self, pool: list[_BlockBug], bug_count: int, rng: Random) -> tuple[_BlockBug, ...] | None:
        """Return `bug_count` random bugs that are `stride` lines apart, in line order, or None if the draw fails."""
        selected: list[_BlockBug] = []
        for bug in rng.sample(pool, len(pool)):
            if len(selected) < bug_count and self._has_min_stride([other.edits for other in (*selected, bug)]):
                selected.append(bug)
        return tuple(sorted(selected)) if len(selected) == bug_count else None

    def _build_task(self, bugs: tuple[_BlockBug, ...]) -> Task | None:
        """Return the task with `bugs`, or None if it is invalid.

        The checks use the diff from the buggy code to the correct code, since patches are scored against that diff.
        """
        buggy_code = apply_edits(self._program.code, *(bug.edits for bug in bugs))
        fixes = group_into_blocks(compute_line_edits(buggy_code, self._program.code))
        is_valid = (
            len(fixes) == len(bugs)
            and all(len(fix) in self._recipe.sizes for fix in fixes)
            and self._has_min_stride(fixes)
            and try_parse_module(buggy_code)
            and self._checker.is_atomic(buggy_code, fixes)
            and self._fails_hidden_tests(buggy_code)
        )
        if not is_valid:
            return None
        task = self._program.to_task("", buggy_code, tuple(bug.bug_type for bug in bugs))
        return replace(task, reference_edits=tuple(chain(*fixes)))

    def _has_min_stride(self, blocks: list[EditBlock]) -> bool:
        gaps = (second[0].line - get_line_after(first) for first, second in pairwise(sorted(blocks)))
        return all(gap >= self._recipe.stride for gap in gaps)


def _is_on_lines(block: EditBlock, line_numbers: frozenset[int]) -> bool:
    """Return whether each edit of `block` is on `line_numbers`. An insertion is on both adjacent lines."""
    return all(edit.line in line_numbers or (edit.kind == "Add" and edit.line - 1 in line_numbers) for edit in block)
