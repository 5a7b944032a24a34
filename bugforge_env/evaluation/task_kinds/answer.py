"""Evaluation of tasks in which the agent writes a function from a description, without seeing any test."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, override

from bugforge_env.agents import EpisodeResult
from bugforge_env.dataset.entry_points import ENTRY_POINT_ALIAS
from bugforge_env.dataset.robustness import ORIGINAL_VARIANT
from bugforge_env.dataset.robustness.entry_point_binding import bind_entry_points
from bugforge_env.env import DebuggerEnv
from bugforge_env.evaluation.config import EvaluationManifest
from bugforge_env.evaluation.llmeval_export import write_llmeval_files
from bugforge_env.evaluation.records import EpisodeRecord, ExecutionStatus, RecordUpdate
from bugforge_env.evaluation.summary import EvaluationSummary
from bugforge_env.evaluation.tables import ScoreTable, format_percentage_points, format_proportion
from bugforge_env.evaluation.task_kinds.base import RecordsByAgent, TaskKindEvaluator
from bugforge_env.evaluation.variant_scores import compute_variant_scores
from bugforge_env.harness import TestReport


class AnswerEvaluator(TaskKindEvaluator):
    supports_rounds = False
    plot_file_name = "drops.png"

    @override
    def get_episode_fields(self, env: DebuggerEnv, result: EpisodeResult) -> RecordUpdate:
        return {"prompt": result.prompt}

    @override
    def get_report_fields(self, code: str, report: TestReport) -> RecordUpdate:
        return {"passed": report.passed, "execution": _classify_execution(code, report)}

    @override
    def compute_extra_scores(self, records: Sequence[EpisodeRecord]) -> Mapping[str, Any]:
        return {"by_variant": compute_variant_scores(records)}

    @override
    def build_tables(self, summary: EvaluationSummary, *, by_bug_type: bool = False) -> Iterator[ScoreTable]:
        columns = [agent.by_variant for agent in summary.agents.values() if agent.by_variant]
        labels = {variant: f"{variant} ({scores.samples})" for variant, scores in columns[0].items()}
        pass_rows = [
            [label, *(format_proportion(column[variant].pass_at_1) for column in columns)]
            for variant, label in labels.items()
        ]
        yield ScoreTable("Pass@1", pass_rows)
        drop_rows = [
            [label, *(format_percentage_points(column[variant].drop) for column in columns)]
            for variant, label in labels.items()
            if variant != ORIGINAL_VARIANT
        ]
        if drop_rows:
            yield ScoreTable("points lost against the original, on the same problems", drop_rows)

    @override
    def draw_plot(self, summary: EvaluationSummary, records_by_agent: RecordsByAgent) -> bytes:
        from bugforge_env.evaluation import plots  # matplotlib is slow to import, and workers never plot

        return plots.plot_variant_drops(summary)

    @override
    def export_results(self, directory: Path, manifest: EvaluationManifest, records_by_agent: RecordsByAgent) -> None:
        write_llmeval_files(directory, manifest, records_by_agent)


def _classify_execution(code: str, report: TestReport) -> ExecutionStatus:
    if not code.strip():
        return "NO_CODE"
    if report.timed_out:
        return "TIMEOUT"
    if not report.loaded:
        return "LOAD_ERROR"
    if all(outcome.status != "error" for outcome in report.outcomes):
        return "OK"
    has_entry_point = ENTRY_POINT_ALIAS in bind_entry_points(code, ())[0]
    return "RUNTIME_ERROR" if has_entry_point else "NO_FUNCTION"
