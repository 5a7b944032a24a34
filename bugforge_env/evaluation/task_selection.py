"""Selection of a run's tasks from a dataset."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bugforge_env.dataset import Dataset, filter_by_split, load_dataset
from bugforge_env.dataset.registry import compute_dataset_digest, locate_dataset
from bugforge_env.errors import InputError
from bugforge_env.evaluation.config import DatasetMetadata, EvaluationManifest, EvaluationSettings
from bugforge_env.run_directory import check_unchanged
from bugforge_env.task import Task

type TasksById = dict[str, Task]
"""In dataset order."""

_PATH_OPTIONS = ("path", "tests", "solutions")


def resolve_loader_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with every path made absolute, including paths in lists."""
    return {key: _resolve_paths(value, is_path_option=key in _PATH_OPTIONS) for key, value in options.items()}


def _resolve_paths(value: object, *, is_path_option: bool) -> object:
    if isinstance(value, list | tuple):
        return [_resolve_paths(item, is_path_option=is_path_option) for item in value]
    if isinstance(value, os.PathLike):
        return str(Path(value).resolve())
    # In other options, an identifier may be an enumerated value that happens to match a directory name.
    if isinstance(value, str) and (is_path_option or not value.isidentifier()) and os.path.exists(value):  # noqa: PTH110 - never raises
        return locate_dataset(value)
    return value


def list_dataset_paths(settings: EvaluationSettings) -> list[str]:
    """Return the existing files and directories that the dataset and loader options in `settings` refer to."""
    values = [settings.dataset, *settings.options.values()]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if isinstance(item, str) and os.path.exists(item)]  # noqa: PTH110 - never raises


def select_tasks(
    settings: EvaluationSettings, tasks: Sequence[Task] | None = None
) -> tuple[TasksById, DatasetMetadata]:
    """Filter `tasks` by the split, bug count and limit in `settings`. If `tasks` is None, load `settings.dataset`.

    Raises:
        InputError: No task is selected, or the selected tasks have duplicate ids or different goals.
    """
    if tasks is None:
        if settings.dataset is None:
            raise InputError("this run's tasks were given as objects: pass them again as `tasks`")
        tasks = load_dataset(settings.dataset, **settings.options)
    selected = [task for task in filter_by_split(tasks, settings.split) if settings.bugs in (None, len(task.bug_types))]
    selected = _apply_limit(selected, settings.limit)
    digest = compute_dataset_digest(selected)
    name, version = (tasks.name, tasks.version) if isinstance(tasks, Dataset) else ("tasks", digest)
    if not selected:
        bug_filter = f" labelled with {settings.bugs} bug(s)" if settings.bugs else ""
        split_filter = f" in the {settings.split} split" if settings.split else ""
        raise InputError(f"{name} has no task{bug_filter}{split_filter}")
    [(task_id, id_count)] = Counter(task.id for task in selected).most_common(1)
    if id_count > 1:
        raise InputError(f"{name} has {id_count} tasks with the id {task_id!r}")
    if len(goals := sorted({task.goal for task in selected})) > 1:
        raise InputError(f"{name} mixes tasks with the goals {' and '.join(goals)}: evaluate each kind separately")
    tasks_by_id = {task.id: task for task in selected}
    metadata = DatasetMetadata(name=name, version=version, digest=digest, task_ids=tuple(tasks_by_id), goal=goals[0])
    return tasks_by_id, metadata


def _apply_limit(tasks: list[Task], limit: int | None) -> list[Task]:
    """Return the first `limit` tasks. All variants of a problem count as one, because they are compared in pairs."""
    if not any(task.variant for task in tasks):
        return tasks[:limit]
    problems = set(list(dict.fromkeys(task.problem for task in tasks))[:limit])
    return [task for task in tasks if task.problem in problems]


def restore_tasks(manifest: EvaluationManifest, tasks: Sequence[Task] | None = None) -> TasksById:
    """Select the tasks that `manifest` records again. Raise InputError if their digest has changed."""
    tasks_by_id, metadata = select_tasks(manifest.settings, tasks)
    check_unchanged(f"the dataset {metadata.name}", manifest.dataset.digest, metadata.digest)
    return tasks_by_id
