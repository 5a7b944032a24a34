"""Scores a patch by running the task's tests on it."""

from contextlib import nullcontext
from functools import cache

from bugforge_env.dataset.pdb.edits import get_reference_edits
from bugforge_env.dataset.pdb.validation import SCORING_LIMITS, check_reference_passes, describe_first_failure
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness, Limits, borrow_harness
from bugforge_env.scoring.scores import Scores, score_edits
from bugforge_env.source import MAX_CODE_CHARS, normalize_source
from bugforge_env.task import Task


def score_patch(
    task: Task, solution: str, tolerance: int = 2, harness: Harness | None = None, *, limits: Limits = SCORING_LIMITS
) -> Scores:
    """Return PDB's scores for `solution`. Both the visible and the hidden tests count.

    Args:
        task: A task with a reference.
        solution: The whole patched program.
        tolerance: The maximum number of extra edits per fixed bug that do not reduce precision.
        harness: The harness that runs the tests. By default, one is borrowed for the call.
        limits: The resource limits of each test run.

    Raises:
        InputError: If `tolerance` is negative, or `task` has no reference.
        InvalidTaskError: If `task` has no tests, or its reference fails them too, for example for a missing library.
    """
    if tolerance < 0:
        raise InputError(f"the tolerance must be 0 or more, not {tolerance}")
    reference_edits = get_reference_edits(task)
    with borrow_harness() if harness is None else nullcontext(harness) as active_harness:
        passes_tests = cache(lambda code: describe_first_failure(task, code, active_harness, limits) is None)
        solution = normalize_source(solution)
        if not passes_tests(solution):
            check_reference_passes(task, active_harness, limits)
        if len(solution) > MAX_CODE_CHARS:
            return Scores(0, 0.0, 0.0, 0.0)
        return score_edits(task.program.code, reference_edits, solution, tolerance, passes_tests)
