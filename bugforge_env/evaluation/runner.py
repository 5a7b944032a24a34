"""Starting and resuming evaluations."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bugforge_env.dataset.registry import locate_dataset
from bugforge_env.env.views import get_view_type
from bugforge_env.errors import InputError
from bugforge_env.evaluation.agent_set import (
    AgentSet,
    AgentSources,
    accepts_agent_options,
    create_agent_set,
    restore_agent_set,
)
from bugforge_env.evaluation.config import EvaluationManifest, EvaluationSettings
from bugforge_env.evaluation.episode_runner import EpisodeRunner
from bugforge_env.evaluation.file_names import make_slug
from bugforge_env.evaluation.run_writer import append_record, open_for_writing, write_results
from bugforge_env.evaluation.runs import EvaluationDirectory, EvaluationRun
from bugforge_env.evaluation.scheduler import EpisodeJob, check_worker_options, run_jobs
from bugforge_env.evaluation.task_kinds import get_evaluator
from bugforge_env.evaluation.task_selection import (
    TasksById,
    list_dataset_paths,
    resolve_loader_options,
    restore_tasks,
    select_tasks,
)
from bugforge_env.outputs import check_outputs
from bugforge_env.run_directory import make_run_path
from bugforge_env.stored_model import describe_parse_error
from bugforge_env.task import Task

ProgressCallback = Callable[[Path, int, int], object]
"""Called at the start and after each episode, with the run directory and the completed and total episode counts."""

_MAX_DIRECTORY_LABEL_CHARS = 40


def evaluate(
    agents: AgentSources,
    dataset: str | os.PathLike[str] | Sequence[Task] = "builtin",
    split: str | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    bugs: int | None = None,
    limit: int | None = None,
    max_runs: int = 100,
    seconds: float | None = None,
    timeout: float | None = None,
    seed: int = 0,
    view: str | None = None,
    encoder: str | None = None,
    device: str | None = None,
    agent_options: Mapping[str, Any] | None = None,
    patch_options: Mapping[str, Any] | None = None,
    allow_uncontained: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    out: str | os.PathLike[str] | None = None,
    on_progress: ProgressCallback | None = None,
) -> EvaluationRun:
    """Run every agent on every task, and write a run directory.

    An AgentError or HarnessError in an episode is not raised: it is listed in the returned run's `status.errors`.

    Args:
        agents: Agent names, policy directories or `Agent` objects. A mapping assigns custom names.
        dataset: A dataset name, a path, or a sequence of tasks.
        split: The split to select. By default, all tasks.
        options: Options for the dataset's loader.
        bugs: Select only the tasks that are labelled with this number of bugs.
        limit: Select only the first `limit` tasks, after filtering by `bugs`.
        max_runs: The maximum number of test runs per episode.
        seconds: The time limit per episode.
        timeout: The time limit per test, in seconds.
        seed: Each task's seed is derived from this value and the task's id.
        view: The view of all agents. An agent that requires another view is rejected.
        encoder: The encoder of agents that do not set one. An agent that requires another encoder is rejected.
        device: The device of encoders and local models. An agent that requires another device is rejected.
        agent_options: `LLMOptions` fields, for agents named hf:, llm: or cmd:.
        patch_options: Environment options for agents in the patch view: feedback, prompt and max_steps.
        allow_uncontained: Run agents' code and commands even on a machine that cannot sandbox them.
        workers: The number of concurrent episodes. By default 1, or one per core on a cluster.
        cluster: The address of a Ray cluster: HOST:PORT, or "auto".
        out: A new or empty output directory. By default, a new directory under runs/.
        on_progress: Called with the run directory and the completed and total episode counts.

    Raises:
        InputError: An argument is invalid. Nothing is written if this is detected before the first episode.
    """
    source, task_objects = (
        (locate_dataset(dataset), None) if isinstance(dataset, str | os.PathLike) else (None, dataset)
    )
    if options and task_objects is not None:
        raise InputError("`options` requires a dataset name or path: pass them to load_dataset instead")
    agent_options = dict(agent_options or {})
    sandbox_options = {"allow_uncontained": True} if allow_uncontained else {}
    if accepts_agent_options(agents):
        agent_options |= sandbox_options | ({"device": device} if device else {})
    elif agent_options:
        raise InputError(f"the option {next(iter(agent_options))} requires an agent named hf:, llm: or cmd:")
    try:
        settings = EvaluationSettings(
            dataset=source,
            split=split,
            options=resolve_loader_options(options or {}),
            bugs=bugs,
            limit=limit,
            max_runs=max_runs,
            seconds=seconds,
            timeout=timeout,
            seed=seed,
            agent_options=agent_options,
        )
    except ValidationError as error:
        raise InputError(describe_parse_error(error)) from None
    tasks, dataset_metadata = select_tasks(settings, task_objects)
    directory = _make_default_directory(dataset_metadata.name) if out is None else Path(out)
    check_outputs([directory], list_dataset_paths(settings))
    agent_set, agent_metadata = create_agent_set(
        agents,
        view_type=get_view_type(view) if view else get_evaluator(dataset_metadata.goal).default_view,
        encoder=encoder,
        device=device,
        agent_options=add_hidden_paths(settings, directory),
        patch_options={**(patch_options or {}), **sandbox_options},
    )
    _check_runnable(agent_set, tasks, settings, workers, cluster)
    created = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = EvaluationManifest(created=created, settings=settings, agents=agent_metadata, dataset=dataset_metadata)
    with open_for_writing(directory, manifest) as run:
        return _run_pending_episodes(run, agent_set, tasks, workers, cluster, on_progress)


def resume(
    folder: str | os.PathLike[str],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    agents: AgentSources | None = None,
    tasks: Sequence[Task] | None = None,
    on_progress: ProgressCallback | None = None,
) -> EvaluationRun:
    """Run the episodes that are missing or ended in an error, and validate the invalid tasks again.

    Args:
        folder: The run directory.
        agents: The agents that were passed to `evaluate` as objects, if any.
        tasks: The tasks, if they were passed to `evaluate` as objects.
        workers, cluster, on_progress: As for `evaluate`.

    Raises:
        InputError: The run cannot be read, its tasks or agents have changed, or another process is writing it.
    """
    directory = Path(folder)
    manifest = EvaluationDirectory(directory).read_manifest()
    tasks_by_id = restore_tasks(manifest, tasks)
    agent_set = restore_agent_set(manifest, agents, add_hidden_paths(manifest.settings, directory))
    _check_runnable(agent_set, tasks_by_id, manifest.settings, workers, cluster)
    with open_for_writing(directory) as run:
        return _run_pending_episodes(run, agent_set, tasks_by_id, workers, cluster, on_progress)


def add_hidden_paths(settings: EvaluationSettings, run_directory: Path) -> dict[str, Any]:
    """Return `settings.agent_options` with the dataset's files and `run_directory` added to "hidden_paths".

    A command agent must not read the reference solutions, or the results of other agents and earlier rounds.
    """
    user_paths = settings.agent_options.get("hidden_paths", ())
    return {**settings.agent_options, "hidden_paths": [*user_paths, str(run_directory), *list_dataset_paths(settings)]}


def _make_default_directory(dataset_name: str) -> Path:
    return make_run_path("eval", make_slug(dataset_name.partition(".")[0], _MAX_DIRECTORY_LABEL_CHARS, default="tasks"))


def _check_runnable(
    agents: AgentSet, tasks: TasksById, settings: EvaluationSettings, workers: int | None, cluster: str | None
) -> None:
    """Create each agent's environment once, so that an invalid option is rejected before anything is written."""
    check_worker_options(agents, tasks.values(), workers, cluster)
    with closing(EpisodeRunner(agents, settings)) as runner:
        for agent_name in agents:
            runner.get_env(agent_name, next(iter(tasks.values())))


def _run_pending_episodes(
    run: EvaluationRun,
    agents: AgentSet,
    tasks: TasksById,
    workers: int | None,
    cluster: str | None,
    on_progress: ProgressCallback | None,
) -> EvaluationRun:
    final_keys = {key for key, record in run.records.items() if record.is_final}
    # Order the jobs by task, so that an unfinished run already compares all agents.
    jobs = [EpisodeJob(name, task) for task in tasks.values() for name in agents if (name, task.id) not in final_keys]
    report_progress, total_count = on_progress or (lambda *_: None), len(final_keys) + len(jobs)
    report_progress(run.folder, len(final_keys), total_count)
    with closing(run_jobs(jobs, agents, run.config.settings, workers, cluster)) as records:
        for completed_count, record in enumerate(records, len(final_keys) + 1):
            if record.status != "invalid" or record != run.records.get(record.key):
                append_record(run.folder, record)
            report_progress(run.folder, completed_count, total_count)
    return write_results(run.folder)
