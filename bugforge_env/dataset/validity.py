"""Whether a task is valid: its reference passes its tests, and its starting code does not."""

from dataclasses import replace

from bugforge_env.dataset.robustness.entry_point_binding import bind_entry_points
from bugforge_env.dataset.test_writing.validator import WrittenTestValidator
from bugforge_env.errors import InvalidTaskError, InvalidTestsError
from bugforge_env.harness import DEFAULT_LIMITS, Harness, Limits, TestReport
from bugforge_env.task import Goal, Program, Task
from bugforge_env.validation.budgets import (
    ENDLESS_LOOP_BUDGET,
    LINE_COUNTING_LIMITS,
    make_timeout_limits,
)
from bugforge_env.validation.hidden_tests import passes_hidden_tests

_USABILITY_LIMITS = replace(DEFAULT_LIMITS, work=1_000)
_MAX_MESSAGE_CHARS = 200


def check_task(task: Task, harness: Harness) -> int:
    """Run `check_reference` and `check_starting_code`, and return the reference's work."""
    work = check_reference(task, harness)
    limits = DEFAULT_LIMITS if task.reference is None else ENDLESS_LOOP_BUDGET.make_limits(work)
    check_starting_code(task, harness, limits)
    return work


def check_reference(task: Task, harness: Harness, seconds: float = 0) -> int:
    """Return the most lines that the reference of `task` executes in one visible test, or 0 if they are not counted.

    Args:
        task: The task to check.
        harness: Runs the tests.
        seconds: The timeout of each test, if it is above the default.

    Raises:
        InvalidTaskError: The reference fails a visible or hidden test, or the hidden tests are unusable.
    """
    if task.defect:
        raise InvalidTaskError(f"{task.id}: {task.defect}")
    if task.reference is None:
        if task.hidden_tests is not None:  # only their usability matters, so the work limit is small
            _run_tests(task, harness, task.program, task.hidden_tests, "hidden", _USABILITY_LIMITS)
        return 0
    limits = make_timeout_limits(max(seconds, DEFAULT_LIMITS.seconds))
    if task.subject:
        test_validator = WrittenTestValidator(task.subject, harness, limits, untrusted=False)
        exposing_tests = task.reference if task.goal == Goal.TEST else task.tests
        if reason := test_validator.validate_on_buggy_code(exposing_tests) or test_validator.validate_on_reference(
            exposing_tests
        ):
            raise InvalidTaskError(f"{task.id}: its own tests do not expose its bug ({reason})")
    if task.goal == Goal.TEST:
        return 0
    reference = task.program.with_code(get_reference_code(task) or "")
    # Counting lines is slow, and only repair tasks derive a work limit from it.
    visible_limits = replace(limits, work=LINE_COUNTING_LIMITS.work) if task.goal == Goal.REPAIR else limits
    work = _require_pass(task, harness, reference, task.tests, "visible", visible_limits).max_executed_lines
    if task.hidden_tests is not None and not (
        task.hidden_screen and passes_hidden_tests(task, reference, harness, limits)
    ):
        _require_pass(task, harness, reference, task.hidden_tests, "hidden", limits)
    return work


def get_reference_code(task: Task) -> str | None:
    """Return the correct code in the form that the tests of `task` run, or None if the reference is not such code."""
    if task.reference is None or task.goal in (Goal.TEST, Goal.DISCOVER):
        return None
    return bind_entry_points(task.reference, task.entry_points)[0] if task.goal == Goal.ANSWER else task.reference


def check_starting_code(task: Task, harness: Harness, limits: Limits = DEFAULT_LIMITS) -> None:
    """Raise InvalidTaskError if the starting code of `task` passes the visible tests."""
    if not task.subject and _run_tests(task, harness, task.program, task.tests, "visible", limits).all_passed:
        raise InvalidTaskError(f"{task.id}: the starting code already passes the visible tests")


def _require_pass(
    task: Task, harness: Harness, reference: Program, tests: str, visibility: str, limits: Limits
) -> TestReport:
    report = _run_tests(task, harness, reference, tests, visibility, limits)
    failures = [outcome for outcome in report.outcomes if outcome.status != "passed"]
    if failures:
        message = " ".join(f"{failures[0].status}: {failures[0].message}".split())[:_MAX_MESSAGE_CHARS]
        raise InvalidTaskError(
            f"{task.id}: the correct code fails {len(failures)} of {report.total} {visibility} tests ({message})"
        )
    return report


def _run_tests(
    task: Task, harness: Harness, program: Program, tests: str, visibility: str, limits: Limits
) -> TestReport:
    try:
        return harness.run(program, tests, limits=limits, original=task.program)
    except InvalidTestsError as error:
        raise InvalidTaskError(f"{task.id}: the {visibility} tests are unusable ({error})") from error
