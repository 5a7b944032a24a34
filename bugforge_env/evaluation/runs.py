"""Reading evaluation run directories. Reading is safe while another process writes them."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bugforge_env.errors import InputError
from bugforge_env.evaluation.config import FORMAT_VERSION, EvaluationManifest
from bugforge_env.evaluation.file_names import get_agent_file_name
from bugforge_env.evaluation.records import EpisodeKey, EpisodeRecord
from bugforge_env.evaluation.summary import EvaluationSummary, RunStatus, compute_status, compute_summary
from bugforge_env.evaluation.task_kinds import TaskKindEvaluator, get_evaluator
from bugforge_env.run_directory import DEFAULT_RUNS_ROOT, RunDirectory
from bugforge_env.stored_model import describe_parse_error

MANIFEST_FILE = "evaluation.json"
EPISODES_FILE = "episodes.jsonl"
SUMMARY_FILE = "summary.json"
CASES_DIRECTORY = "cases"


class EvaluationDirectory(RunDirectory[EvaluationManifest]):
    run_kind = "evaluation"
    manifest_name = MANIFEST_FILE
    manifest_type = EvaluationManifest
    format_version = FORMAT_VERSION


@dataclass(frozen=True)
class EvaluationRun:
    """A snapshot of a run directory, taken when it was loaded."""

    folder: Path
    config: EvaluationManifest = field(repr=False)
    records: dict[EpisodeKey, EpisodeRecord] = field(repr=False)
    """The latest record of each agent and task, in dataset order."""

    @property
    def evaluator(self) -> TaskKindEvaluator:
        return get_evaluator(self.config.dataset.goal)

    @cached_property
    def summary(self) -> EvaluationSummary:
        return compute_summary(self.config, self.records, self.evaluator.compute_extra_scores)

    @property
    def status(self) -> RunStatus:
        return compute_status(self.config, self.records)

    @property
    def plot_path(self) -> Path:
        return self.folder / self.evaluator.plot_file_name

    def is_running(self) -> bool:
        """Return whether a process holds the directory's write lock now."""
        return EvaluationDirectory(self.folder).is_locked()


def get_case_directory(run_directory: Path, manifest: EvaluationManifest, record: EpisodeRecord) -> Path:
    """Return the directory for the artifacts of a web-app episode. The ids of web-app tasks are valid file names."""
    return run_directory / CASES_DIRECTORY / record.task / get_agent_file_name(manifest, record.agent)


def list_runs(root: str | os.PathLike[str] = DEFAULT_RUNS_ROOT) -> list[Path]:
    """Return the evaluation directories directly under `root`, newest first."""
    manifest_paths = sorted(Path(root).glob(f"*/{MANIFEST_FILE}"), key=lambda path: path.stat().st_mtime, reverse=True)
    return [path.parent for path in manifest_paths]


def load_run(directory: str | os.PathLike[str]) -> EvaluationRun:
    """Load the evaluation in `directory`.

    Raises:
        InputError: `directory` has no evaluation, one of its files is invalid, or its format is too new.
    """
    directory = Path(directory)
    manifest = EvaluationDirectory(directory).read_manifest()
    latest_records = {record.key: record for record in _read_records(directory / EPISODES_FILE)}
    keys = ((agent_name, task_id) for task_id in manifest.dataset.task_ids for agent_name in manifest.agents)
    return EvaluationRun(directory, manifest, {key: latest_records[key] for key in keys if key in latest_records})


def read_complete_lines(path: Path) -> bytes:
    """Return the contents of `path` without a partially written last line. A missing file counts as empty."""
    data = path.read_bytes() if path.exists() else b""
    return data[: data.rfind(b"\n") + 1]


def _read_records(path: Path) -> list[EpisodeRecord]:
    records = []
    for line_number, line in enumerate(read_complete_lines(path).splitlines(), 1):
        try:
            records.append(EpisodeRecord.model_validate(json.loads(line)))
        except ValueError as error:
            raise InputError(f"{path}, line {line_number} is damaged ({describe_parse_error(error)})") from None
    return records
