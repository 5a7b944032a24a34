"""Validation of an episode's final code under the full execution limits."""

from bugforge_env.env.task_kinds import make_task_validator
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.task_kinds import get_evaluator
from bugforge_env.harness import Harness, Limits
from bugforge_env.task import Task
from bugforge_env.validation.hidden_tests import passes_hidden_tests


def revalidate_record(record: EpisodeRecord, task: Task, harness: Harness, limits: Limits) -> EpisodeRecord:
    """Test `record.code` under `limits`, and return a copy of `record` with the resulting verdict."""
    if record.code == task.program.code and not record.fixed:
        return record  # the task was valid, so its initial code fails
    program = task.program.with_code(record.code)
    if any(isinstance(action, str) for action in record.actions):
        validator = make_task_validator(task, harness, limits)
        validator.restore_state(record.actions)
        report = validator.validate_patch(program)
        is_solved = report.all_passed and validator.passes_hidden_tests(program)
    else:
        report = harness.run(program, task.tests, limits=limits, original=task.program, max_failures=0)
        is_solved = report.all_passed and passes_hidden_tests(task, program, harness, limits)
    report_fields = get_evaluator(task.goal).get_report_fields(record.code, report)
    return record.model_copy(update={"fixed": report.all_passed, "solved": is_solved, **report_fields})
