"""The base class of task kinds that report pass rates and turn counts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, override

from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.summary import EvaluationSummary
from bugforge_env.evaluation.tables import ScoreTable, format_average, format_proportion
from bugforge_env.evaluation.task_kinds.base import TaskKindEvaluator
from bugforge_env.evaluation.tdd_scores import compute_tdd_scores


class MultiTurnEvaluator(TaskKindEvaluator):
    """Reports `TddScores`. Subclasses label the three rates in their own terms."""

    pass_rate_label: ClassVar[str] = "pass rate"
    visible_pass_rate_label: ClassVar[str] = "pass the visible tests"
    gap_label: ClassVar[str] = "gap: pass only those"
    reports_regressions: ClassVar[bool] = False

    @override
    def compute_extra_scores(self, records: Sequence[EpisodeRecord]) -> Mapping[str, Any]:
        return {"tdd": compute_tdd_scores(records)}

    @override
    def build_tables(self, summary: EvaluationSummary, *, by_bug_type: bool = False) -> Iterator[ScoreTable]:
        columns = [agent.tdd for agent in summary.agents.values() if agent.tdd]
        rows = [
            [self.pass_rate_label, *(format_proportion(scores.pass_rate) for scores in columns)],
            [self.visible_pass_rate_label, *(format_proportion(scores.visible_pass_rate) for scores in columns)],
            [self.gap_label, *(format_proportion(scores.gap) for scores in columns)],
            ["turns per task", *(format_average(scores.turns, digits=2) for scores in columns)],
            ["turns per solved task", *(format_average(scores.turns_to_pass, digits=2) for scores in columns)],
        ]
        if self.reports_regressions:
            rows.append(["regressions per task", *(format_average(scores.regressions, digits=2) for scores in columns)])
        yield ScoreTable("all tasks", rows)
