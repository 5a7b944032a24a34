"""Validates untrusted code against the visible and hidden tests of a task."""

from cachetools import LRUCache

from bugforge_env.errors import InputError, InvalidTaskError, InvalidTestsError
from bugforge_env.harness import Harness, Limits
from bugforge_env.task import Task

SCORING_LIMITS = Limits(cpu_seconds=6, seconds=20, total_seconds=300, memory_mb=2048)
"""LiveCodeBench's limit of six seconds per test, measured in CPU time so that verdicts do not depend on load."""

_passing_references = LRUCache[object, None](maxsize=256)


def describe_first_failure(task: Task, code: str, harness: Harness, limits: Limits = SCORING_LIMITS) -> str | None:
    """Return a one-line description of the first test of `task` that `code` fails, or None if it passes all.

    Raises:
        InvalidTaskError: If `task` has a defect or its tests are unusable.
    """
    if task.defect:
        raise InvalidTaskError(f"{task.id}: {task.defect}")
    try:
        program = task.program.with_code(code)
    except InputError as error:
        return str(error)
    for tests in (task.tests, *filter(None, [task.hidden_tests])):
        try:
            report = harness.run(
                program,
                tests,
                limits=limits,
                untrusted=True,
                original=task.program,
                reference=task.reference,
                max_failures=0,
            )
        except InvalidTestsError as error:
            raise InvalidTaskError(f"{task.id}: {error}") from error
        if failure := report.first_failure:
            return " ".join(f"{failure.status}: {failure.message}".split())[:200]
    return None


def check_reference_passes(task: Task, harness: Harness, limits: Limits = SCORING_LIMITS) -> None:
    """Raise InvalidTaskError if the reference of `task` fails. A pass is cached for the tasks that share it."""
    key = (task.reference, task.tests, task.hidden_tests, task.program.with_code(""), limits)
    if task.reference is not None and key not in _passing_references:
        if failure := describe_first_failure(task, task.reference, harness, limits):
            raise InvalidTaskError(f"{task.id}: the correct code fails its tests ({failure})")
        _passing_references[key] = None
