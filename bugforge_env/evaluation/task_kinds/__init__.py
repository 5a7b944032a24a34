"""The parts of an evaluation that depend on the task kind. A new kind needs one module here and one registry entry."""

from bugforge_env.evaluation.task_kinds.answer import AnswerEvaluator
from bugforge_env.evaluation.task_kinds.base import TaskKindEvaluator
from bugforge_env.evaluation.task_kinds.discovery import DiscoveryEvaluator
from bugforge_env.evaluation.task_kinds.implementation import ImplementationEvaluator
from bugforge_env.evaluation.task_kinds.input_finding import InputFindingEvaluator
from bugforge_env.evaluation.task_kinds.repair import RepairEvaluator
from bugforge_env.evaluation.task_kinds.test_writing import TestWritingEvaluator
from bugforge_env.task import Goal

__all__ = ["TaskKindEvaluator", "get_evaluator"]

_EVALUATORS: dict[Goal, TaskKindEvaluator] = {
    Goal.REPAIR: RepairEvaluator(),
    Goal.IMPLEMENT: ImplementationEvaluator(),
    Goal.TEST: TestWritingEvaluator(),
    Goal.ANSWER: AnswerEvaluator(),
    Goal.FIND: InputFindingEvaluator(),
    Goal.DISCOVER: DiscoveryEvaluator(),
}


def get_evaluator(goal: Goal) -> TaskKindEvaluator:
    return _EVALUATORS[goal]
