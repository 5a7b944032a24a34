"""Two-stage evaluation on web apps: agents save patches in a run directory, and the hidden tests verify them later."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bugforge_env import source
from bugforge_env.agents import Agent
from bugforge_env.discovery import DISCOVERY_DATASET, AppRuntime, AppTask, Verifier
from bugforge_env.discovery.runtime import find_chromium
from bugforge_env.discovery.task_files import read_small_text, select_task_ids
from bugforge_env.discovery.verifier import VerifierModel, find_invalidity_reason
from bugforge_env.errors import InputError
from bugforge_env.evaluation.config import EvaluationManifest
from bugforge_env.evaluation.records import EpisodeRecord, RecordUpdate
from bugforge_env.evaluation.run_writer import append_record, open_for_writing, write_results
from bugforge_env.evaluation.runner import ProgressCallback, evaluate
from bugforge_env.evaluation.runs import EvaluationRun, get_case_directory, load_run
from bugforge_env.evaluation.task_kinds.discovery import PATCH_FILE, get_verification_fields
from bugforge_env.evaluation.task_selection import restore_tasks
from bugforge_env.task import Task

_BASELINE_AGENT, _REFERENCE_AGENT = "baseline", "reference"
CONTROL_AGENTS = {_BASELINE_AGENT: "nothing", _REFERENCE_AGENT: "oracle"}
"""The agents that submit no change and the reference fix. Their verdicts determine whether a task is valid."""


def generate_patches(
    agents: Sequence[str] | dict[str, str | Agent],
    dataset: str | os.PathLike[str] | Sequence[Task] = DISCOVERY_DATASET,
    **options: Any,
) -> EvaluationRun:
    """Call `evaluate` with `options`, for `agents` and the two control agents, without running the hidden tests."""
    find_chromium()
    agents_by_name = (
        agents if isinstance(agents, dict) else {name: name for name in agents if name not in CONTROL_AGENTS}
    )
    return evaluate({**agents_by_name, **CONTROL_AGENTS}, dataset, patch_options={"verify": False}, **options)


def load_discovery_run(directory: str | os.PathLike[str]) -> EvaluationRun:
    """Load the run in `directory`. Raise InputError if its tasks are not web apps."""
    run = load_run(directory)
    if not run.evaluator.has_app_cases:
        raise InputError(f"the run in {directory} has no web-app tasks: see `bugforge eval --status`")
    return run


def verify_patches(
    directory: str | os.PathLike[str],
    *,
    cases: Sequence[str] = (),
    model: VerifierModel | None = None,
    force: bool = False,
    allow_uncontained: bool = False,
    tasks: Sequence[Task] | None = None,
    on_progress: ProgressCallback | None = None,
) -> EvaluationRun:
    """Run the hidden tests on each saved patch that has no verdict, has an uncertain verdict, or has been edited.

    Args:
        directory: The run directory that `generate_patches` wrote.
        cases: The ids of the tasks to verify. By default, all tasks.
        model: The language model that executes tests written in prose.
        force: Verify every patch, including those that already have a verdict.
        allow_uncontained: Run the apps even on a machine that cannot sandbox them.
        tasks: The tasks, if they were passed to `generate_patches` as objects.
        on_progress: Called with the run directory and the completed and total task counts.

    Raises:
        InputError: The run cannot be read, its tasks have changed, or a test in prose has no `model`.
    """
    tasks_by_id = restore_tasks(load_discovery_run(directory).config, tasks)
    selected_ids = select_task_ids(cases, list(tasks_by_id))
    selected_tasks = [task for task in tasks_by_id.values() if isinstance(task, AppTask) and task.id in selected_ids]
    report_progress = on_progress or (lambda *_: None)
    with (
        open_for_writing(Path(directory)) as run,
        AppRuntime(run.config.settings.limits, allow_uncontained=allow_uncontained) as app_runtime,
    ):
        verifier = Verifier(app_runtime, model)
        for task in selected_tasks:
            verifier.check_model_available(task)
        report_progress(run.folder, 0, len(selected_tasks))
        for completed_count, task in enumerate(selected_tasks, 1):
            records = (run.records.get((agent_name, task.id)) for agent_name in run.config.agents)
            verified_records = [
                _verify_record(run, record, task, verifier, force=force)
                for record in records
                if record and (record.awaits_verdict or record.verdicts)
            ]
            _update_task_validity(run, verified_records)
            report_progress(run.folder, completed_count, len(selected_tasks))
        return write_results(run.folder)


def _verify_record(
    run: EvaluationRun, record: EpisodeRecord, task: AppTask, verifier: Verifier, *, force: bool
) -> EpisodeRecord:
    """Verify the patch of `record` if necessary, append the updated record, and return it."""
    patch_path = get_case_directory(run.folder, run.config, record) / PATCH_FILE
    diff = read_small_text(patch_path) if patch_path.exists() else record.diff
    is_edited = patch_path.exists() and diff != source.normalize_source(record.diff)
    if record.agent == _REFERENCE_AGENT and _is_control(run.config, record) and task.reference is None:
        update: RecordUpdate = {"awaits_verdict": False}
    elif force or is_edited or record.needs_verdict:
        update = {
            **get_verification_fields(verifier.verify(task, diff)),
            "diff": diff if is_edited else record.diff,
            "artifacts": verifier.evidence,
        }
    else:
        return record
    append_record(run.folder, record := record.model_copy(update=update))
    return record


def _update_task_validity(run: EvaluationRun, task_records: Sequence[EpisodeRecord]) -> None:
    """Mark all `task_records` as invalid if a control agent has an unexpected verdict, and as valid otherwise."""
    control_verdicts = {record.agent: record.verdicts for record in task_records if _is_control(run.config, record)}
    cause = find_invalidity_reason(control_verdicts.get(_BASELINE_AGENT), control_verdicts.get(_REFERENCE_AGENT)) or ""
    for record in task_records:
        if record.cause != cause:
            update: RecordUpdate = {"status": "invalid" if cause else "played", "cause": cause, "artifacts": {}}
            append_record(run.folder, record.model_copy(update=update))


def _is_control(manifest: EvaluationManifest, record: EpisodeRecord) -> bool:
    return record.agent in CONTROL_AGENTS and manifest.agents[record.agent].source == CONTROL_AGENTS[record.agent]
