"""Evaluation of repair tasks."""

from collections.abc import Iterator, Sequence
from typing import override

from bugforge_env.evaluation.summary import EvaluationSummary, RepairScores
from bugforge_env.evaluation.tables import ScoreTable, build_metric_rows, format_budget_label, format_proportion
from bugforge_env.evaluation.task_kinds.base import TaskKindEvaluator

_HEADLINE_BUDGET = 15
"""The number of test runs at which bug types are compared in the short report."""


class RepairEvaluator(TaskKindEvaluator):
    default_view = None
    reports_fix_curve = True

    @override
    def build_tables(self, summary: EvaluationSummary, *, by_bug_type: bool = False) -> Iterator[ScoreTable]:
        agents, hidden_count = summary.agents.values(), summary.tasks_with_hidden_tests

        def build_rows(agent_scores: Sequence[RepairScores]) -> list[list[str]]:
            return build_metric_rows(agent_scores, has_hidden_tests=hidden_count > 0)

        footnote = ""
        if 0 < hidden_count < summary.tasks:
            footnote = f"{hidden_count} tasks have hidden tests. For the others, the visible ones decide."
        yield ScoreTable("all tasks", build_rows([agent.overall for agent in agents]), footnote)

        groups = {
            f"{bug_type} ({scores.tasks})": [agent.by_bug_type[bug_type] for agent in agents]
            for bug_type, scores in next(iter(agents)).by_bug_type.items()
        }
        if by_bug_type:
            yield from (ScoreTable(title, build_rows(group)) for title, group in groups.items())
        elif len(groups) > 1:
            budget = min(_HEADLINE_BUDGET, summary.budgets[-1])
            rows = [
                [title, *(format_proportion(scores.fixed_within[budget]) for scores in group)]
                for title, group in groups.items()
            ]
            yield ScoreTable(f"{format_budget_label(budget)}, by bug type", rows)
