"""Rescoring a run's saved code, without running its agents."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.revalidation import revalidate_record
from bugforge_env.evaluation.run_writer import append_record, open_for_writing, write_results
from bugforge_env.evaluation.runner import ProgressCallback
from bugforge_env.evaluation.runs import EvaluationDirectory, EvaluationRun
from bugforge_env.evaluation.task_selection import restore_tasks
from bugforge_env.harness import Harness
from bugforge_env.task import Task


class RescoreResult(NamedTuple):
    run: EvaluationRun
    changed: list[EpisodeRecord]
    """The new records of the episodes whose verdict changed."""


def rescore(
    folder: str | os.PathLike[str],
    *,
    tasks: Sequence[Task] | None = None,
    allow_uncontained: bool = False,
    on_progress: ProgressCallback | None = None,
) -> RescoreResult:
    """Test each episode's final code again. A changed verdict is appended as a new record; the old one is retained.

    Args:
        folder: The run directory.
        tasks: The tasks, if they were passed to `evaluate` as objects.
        allow_uncontained, on_progress: As for `evaluate`.

    Raises:
        InputError: The run cannot be read, its tasks have changed, or another process is writing it.
    """
    directory = Path(folder)
    tasks_by_id, changed_records = restore_tasks(EvaluationDirectory(directory).read_manifest(), tasks), []
    with open_for_writing(directory) as run, Harness(allow_uncontained=allow_uncontained) as harness:
        records = [record for record in run.records.values() if record.status == "played"]
        for completed_count, record in enumerate(records, 1):
            new_record = revalidate_record(record, tasks_by_id[record.task], harness, run.config.settings.limits)
            if new_record != record:
                append_record(directory, new_record)
                changed_records.append(new_record)
            if on_progress:
                on_progress(directory, completed_count, len(records))
        return RescoreResult(write_results(directory), changed_records)
