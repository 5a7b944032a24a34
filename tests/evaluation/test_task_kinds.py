import pytest

from bugforge_env.env.views import PatchView
from bugforge_env.evaluation.task_kinds import get_evaluator
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.task import Goal


def test_only_goals_without_a_hidden_verdict_to_leak_support_rounds():
    assert {goal for goal in Goal if get_evaluator(goal).supports_rounds} == {
        Goal.REPAIR,
        Goal.IMPLEMENT,
        Goal.DISCOVER,
    }


def test_every_goal_except_repair_defaults_to_the_patch_view():
    assert [goal for goal in Goal if get_evaluator(goal).default_view is not PatchView] == [Goal.REPAIR]


@pytest.mark.parametrize(
    ("code", "expected_status"),
    [("x = 1\n", "NO_FUNCTION"), ("def f():\n    raise NameError\n", "RUNTIME_ERROR")],
)
def test_execution_status_depends_on_the_code_and_not_on_the_error_message(code, expected_status):
    report = TestReport((Outcome("test", "error", "NameError: name 'function_under_test' is not defined"),), 0)
    assert get_evaluator(Goal.ANSWER).get_report_fields(code, report)["execution"] == expected_status
