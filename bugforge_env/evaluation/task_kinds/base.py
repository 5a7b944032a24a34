"""The hooks through which a task kind customizes an evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from bugforge_env.agents import EpisodeResult
from bugforge_env.env import Attempt, DebuggerEnv
from bugforge_env.env.views import PatchView, View
from bugforge_env.evaluation.config import EvaluationManifest
from bugforge_env.evaluation.records import EpisodeRecord, RecordUpdate
from bugforge_env.evaluation.summary import EvaluationSummary
from bugforge_env.evaluation.tables import ScoreTable
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import TestReport
from bugforge_env.task import Task

type RecordsByAgent = Mapping[str, Sequence[EpisodeRecord]]


class TaskKindEvaluator(ABC):
    """Defines the record fields, metrics, tables, plot and exports of one task kind. Instances are stateless."""

    default_view: ClassVar[type[View] | None] = PatchView
    """The view of all agents if `evaluate` is given none. None lets each agent use its own view."""
    supports_rounds: ClassVar[bool] = True
    """False if retrying a task would reveal the result of its hidden tests to the agent."""
    reports_fix_curve: ClassVar[bool] = False
    """Whether reports show the fix rate against test runs, overall and by bug type."""
    has_app_cases: ClassVar[bool] = False
    """Whether episodes run in a web app and save patches that `verify_patches` tests later."""
    plot_file_name: ClassVar[str] = "fixed.png"

    def has_hidden_tests(self, task: Task) -> bool:
        return task.hidden_tests is not None

    def get_episode_fields(self, env: DebuggerEnv, result: EpisodeResult) -> RecordUpdate:
        """Return the record fields that this kind adds or overrides, for the episode that has just ended in `env`."""
        return {}

    def get_report_fields(self, code: str, report: TestReport) -> RecordUpdate:
        """Return the record fields that this kind derives from the test `report` of the final `code`."""
        return {}

    def is_replay_identical(self, env: DebuggerEnv, attempts: Sequence[Attempt], record: EpisodeRecord) -> bool:
        """Return whether the replay that produced `attempts` in `env` made the same changes as `record`."""
        replayed_splices = [get_splice(attempt.edit) for attempt in attempts]
        return replayed_splices == [get_splice(step.edit) for step in record.steps]

    def compute_extra_scores(self, records: Sequence[EpisodeRecord]) -> Mapping[str, Any]:
        """Return the optional fields of `AgentScores`, computed from one agent's `records`."""
        return {}

    @abstractmethod
    def build_tables(self, summary: EvaluationSummary, *, by_bug_type: bool = False) -> Iterator[ScoreTable]:
        """Yield the tables of the report on `summary`, which must have at least one scored task.

        Args:
            by_bug_type: Include every metric for each bug type, if this kind reports bug types.
        """

    def draw_plot(self, summary: EvaluationSummary, records_by_agent: RecordsByAgent) -> bytes:
        """Return the PNG that is saved as `plot_file_name`."""
        from bugforge_env.evaluation import plots  # matplotlib is slow to import, and workers never plot

        return plots.plot_fix_curves(summary, records_by_agent)

    def export_results(self, directory: Path, manifest: EvaluationManifest, records_by_agent: RecordsByAgent) -> None:  # noqa: B027
        """Write the results to `directory` in the formats of this kind's benchmarks, if it has any."""


def get_splice(edit: Edit | None) -> tuple[int, int, str] | None:
    """Return the text replacement that `edit` makes, which does not depend on the operator that proposed it."""
    return None if edit is None else (edit.start, edit.end, edit.new)
