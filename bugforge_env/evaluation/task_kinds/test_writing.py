"""Evaluation of tasks in which the agent writes a test that exposes a bug."""

from bugforge_env.evaluation.task_kinds.multi_turn import MultiTurnEvaluator


class TestWritingEvaluator(MultiTurnEvaluator):
    supports_rounds = False
    pass_rate_label = "expose the bug"
    visible_pass_rate_label = "fail on the buggy code"
    gap_label = "gap: fail on the fix too, or unfairly"
