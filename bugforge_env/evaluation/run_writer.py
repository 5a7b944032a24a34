"""Writing evaluation run directories."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bugforge_env.evaluation.config import EvaluationManifest
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.runs import (
    EPISODES_FILE,
    SUMMARY_FILE,
    EvaluationDirectory,
    EvaluationRun,
    get_case_directory,
    load_run,
    read_complete_lines,
)
from bugforge_env.evaluation.summary import select_comparable_records
from bugforge_env.files import write_file_atomically, write_files_atomically


@contextmanager
def open_for_writing(directory: Path, new_manifest: EvaluationManifest | None = None) -> Iterator[EvaluationRun]:
    """Hold the write lock of `directory`, discard a partially written last record, and yield the run.

    With `new_manifest`, create a run in `directory` instead of reopening one.
    """
    run_directory = EvaluationDirectory(directory)
    with run_directory.create_run(new_manifest) if new_manifest else run_directory.reopen_run():
        with (directory / EPISODES_FILE).open("ab") as episodes_file:
            episodes_file.truncate(len(read_complete_lines(directory / EPISODES_FILE)))
        yield load_run(directory)


def append_record(directory: Path, record: EpisodeRecord) -> None:
    """Write `record` and its artifacts. It supersedes any earlier record of the same agent and task."""
    if record.artifacts:
        case_directory = get_case_directory(directory, EvaluationDirectory(directory).read_manifest(), record)
        case_directory.mkdir(parents=True, exist_ok=True)
        write_files_atomically({case_directory / file_name: data for file_name, data in record.artifacts.items()})
    with (directory / EPISODES_FILE).open("ab") as episodes_file:
        episodes_file.write(record.to_json().encode())


def write_results(directory: Path) -> EvaluationRun:
    """Write the summary, plot and exports for the records in `directory`, and return the reloaded run."""
    run = load_run(directory)
    records_by_agent = select_comparable_records(run.config, run.records)
    write_file_atomically(directory / SUMMARY_FILE, run.summary.to_json(indent=1).encode())
    write_file_atomically(run.plot_path, run.evaluator.draw_plot(run.summary, records_by_agent))
    run.evaluator.export_results(directory, run.config, records_by_agent)
    return run
