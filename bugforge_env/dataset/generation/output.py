"""Writes generated tasks together with an index of their distribution."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.dataset.splits import split_of
from bugforge_env.task import Task

_INDEX_FORMAT_VERSION = 1


def compute_distribution(tasks: Sequence[Task], programs: Iterable[CorrectProgram] = ()) -> dict[str, dict[str, int]]:
    """Count `tasks` by bug type, bug count, split, and the category of their program in `programs`."""
    categories = {program.name: program.category for program in programs}
    labels_by_dimension = {
        "bug_type": [name for task in tasks for name in set(task.bug_types)],
        "bug_count": [str(len(task.bug_types)) for task in tasks if task.bug_types],
        "split": [split_of(task.problem) for task in tasks],
        "category": [category for task in tasks if (category := categories.get(task.problem))],
    }
    return {
        dimension: dict(sorted(Counter(labels).items())) for dimension, labels in labels_by_dimension.items() if labels
    }


def get_index_path(task_file: Path) -> Path:
    from bugforge_env.dataset.records import INDEX_SUFFIX, get_stem  # pydantic is slow to import

    return task_file.with_name(get_stem(task_file) + INDEX_SUFFIX)


def write_generated_tasks(path: Path, tasks: Sequence[Task], programs: Iterable[CorrectProgram], seed: int) -> Path:
    """Write `tasks` to `path` and their index to the same directory. Return the path of the index."""
    from bugforge_env.dataset.record_files import write_json
    from bugforge_env.dataset.task_files import write_tasks  # pydantic is slow to import

    index = {
        "format_version": _INDEX_FORMAT_VERSION,
        "seed": seed,
        "tasks": len(tasks),
        "programs": len({task.problem for task in tasks}),
        **compute_distribution(tasks, programs),
    }
    index_path = get_index_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_tasks(path, tasks)
    write_json(index_path, index)
    return index_path
