"""Generates a set of distinct tasks, distributed evenly over correct programs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random

from bugforge_env.dataset.generation.injection import inject
from bugforge_env.dataset.generation.sampling import sample_forever, select_distinct_valid
from bugforge_env.dataset.generation.scheduling import collect_round_robin, shuffle_programs
from bugforge_env.dataset.hidden_tests import prepare_program
from bugforge_env.dataset.programs import CorrectProgram, log_invalid_program
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import Harness
from bugforge_env.task import Task

_SINGLE_BUG_PROBABILITY = 0.8
_MAX_CONSECUTIVE_REJECTIONS = 30


def generate_tasks(
    programs: Sequence[CorrectProgram],
    target: int,
    seed: int,
    harness: Harness,
    max_bugs: int = 3,
    on_task: Callable[[Task], object] = lambda task: None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    make_hidden_tests: bool = True,
    on_invalid: Callable[[InvalidTaskError], object] = log_invalid_program,
) -> list[Task]:
    """Return `target` distinct tasks, sorted by id.

    Args:
        programs: The correct programs. Their names must be unique.
        target: The number of tasks.
        seed: Equal seeds give equal tasks.
        harness: Runs the mutants.
        max_bugs: The maximum number of bugs in one task.
        on_task: Called with each task once it is generated.
        workers: The number of processes that share the programs. It does not affect the result.
        cluster: The Ray cluster that runs those processes. It does not affect the result.
        make_hidden_tests: Generate hidden tests for each program that has none, and keep only the bugs that also
            fail one of them.
        on_invalid: Called for each program that is skipped because no hidden test can be generated for it. The
            default logs a warning.

    Raises:
        InputError: If `max_bugs` is less than 1, `programs` yield fewer than `target` distinct bugs, or two of them
            have the same name.
    """
    if max_bugs < 1:
        raise InputError(f"max_bugs must be at least 1, not {max_bugs}")
    streams = [
        partial(_generate_program_tasks, program, seed, max_bugs, make_hidden_tests=make_hidden_tests)
        for program in shuffle_programs(programs, seed)
    ]
    tasks = collect_round_robin(streams, target, harness, on_task, workers, cluster, on_invalid)
    if len(tasks) < target:
        raise InputError(
            f"found only {len(tasks)} distinct bugs in {len(programs)} program(s), not {target}: "
            "lower the target, or add programs or tests"
        )
    return sorted(tasks, key=lambda task: task.id)


def _generate_program_tasks(
    program: CorrectProgram, seed: int, max_bugs: int, harness: Harness, *, make_hidden_tests: bool
) -> Iterator[Task]:
    program, fails_hidden_tests = prepare_program(program, harness, make_hidden_tests=make_hidden_tests)
    rng = Random(f"{seed}/{program.name}")
    yield from select_distinct_valid(
        sample_forever(lambda: inject(program, rng, harness, _draw_bug_count(rng, max_bugs))),
        get_key=lambda task: task.id,
        validate=lambda task: task if fails_hidden_tests(task.program.code) else None,
        max_consecutive_rejections=_MAX_CONSECUTIVE_REJECTIONS,
    )


def _draw_bug_count(rng: Random, max_bugs: int) -> int:
    """Return 1 with `_SINGLE_BUG_PROBABILITY`. From 2 to `max_bugs`, each count is half as likely as the previous."""
    if max_bugs == 1 or rng.random() < _SINGLE_BUG_PROBABILITY:
        return 1
    counts = range(2, max_bugs + 1)
    return rng.choices(counts, [0.5**count for count in counts])[0]
