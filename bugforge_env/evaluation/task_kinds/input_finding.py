"""Evaluation of tasks in which the agent finds a failing input and then fixes the bug."""

from bugforge_env.evaluation.task_kinds.multi_turn import MultiTurnEvaluator


class InputFindingEvaluator(MultiTurnEvaluator):
    supports_rounds = False
    pass_rate_label = "find and fix the bug"
    visible_pass_rate_label = "pass their own test"
    gap_label = "gap: a wrong test, or a partial fix"
