"""Task kinds: one episode class for each `Goal`, with its validator, prompt, step limit and supported views."""

from bugforge_env.env.task_kinds.answer import AnswerEpisode
from bugforge_env.env.task_kinds.base import TextEpisode, TextOptions
from bugforge_env.env.task_kinds.discover import AppEpisode
from bugforge_env.env.task_kinds.find_input import FindInputEpisode
from bugforge_env.env.task_kinds.implement import ImplementEpisode
from bugforge_env.env.task_kinds.repair import RepairEpisode
from bugforge_env.env.task_kinds.validator import TaskValidator
from bugforge_env.env.task_kinds.write_test import WriteTestEpisode
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness, Limits
from bugforge_env.task import Goal, Task

__all__ = ["TASK_KINDS", "AppEpisode", "TextEpisode", "TextOptions", "get_task_kind", "make_task_validator"]

TASK_KINDS: dict[Goal, type[TextEpisode]] = {
    Goal.REPAIR: RepairEpisode,
    Goal.IMPLEMENT: ImplementEpisode,
    Goal.TEST: WriteTestEpisode,
    Goal.ANSWER: AnswerEpisode,
    Goal.FIND: FindInputEpisode,
    Goal.DISCOVER: AppEpisode,
}


def get_task_kind(goal: Goal) -> type[TextEpisode]:
    if goal not in TASK_KINDS:
        raise InputError(f"unknown goal {goal!r}: choose from {', '.join(TASK_KINDS)}")
    return TASK_KINDS[goal]


def make_task_validator(task: Task, harness: Harness, limits: Limits) -> TaskValidator:
    """Return the validator for replies to `task`, outside an episode."""
    return get_task_kind(task.goal).validator_type(task, harness, limits)
