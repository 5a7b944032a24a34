"""Evaluation of tasks in which the agent implements a stub so that it passes tests."""

from bugforge_env.evaluation.task_kinds.multi_turn import MultiTurnEvaluator


class ImplementationEvaluator(MultiTurnEvaluator):
    reports_regressions = True
