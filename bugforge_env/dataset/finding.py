"""Input-finding tasks: repairs with no visible test. The agent first finds an input that exposes the bug."""

import os
from dataclasses import replace

from bugforge_env.dataset.registry import BUILTIN, load_dataset
from bugforge_env.errors import InputError
from bugforge_env.task import BugFixPair, Goal, Task

FIND_INPUT = "find-input"


def load_input_finding_tasks(path: str | os.PathLike[str] = BUILTIN, **options: object) -> list[Task]:
    """Load the `find-input` dataset.

    Args:
        path: A task file, a directory of task files or a dataset name, which supplies the repair tasks.
        options: Passed to the loader of `path`, with `source_path` as its own `path` option.
    """
    source_options = {"path" if key == "source_path" else key: value for key, value in options.items()}
    return [unreported(task) for task in load_dataset(path, None, **source_options)]


def unreported(task: Task) -> Task:
    """Return the input-finding task for the bug in `task`. All its tests are reserved for the final verdict.

    Args:
        task: A repair task for a single program.

    Raises:
        InputError: If `task` has another goal, or is a project.
    """
    if task.goal != Goal.REPAIR or task.program.project:
        raise InputError(f"{FIND_INPUT} takes repairs of single programs, and {task.id} is not one")
    subject = BugFixPair(task.program, task.reference or "")
    return replace(task, goal=Goal.FIND, stages=(), subject=subject, defect=task.defect or _find_defect(task))


def _find_defect(task: Task) -> str:
    """Return why `task` is invalid as an input-finding task, or "" if it is valid."""
    if task.reference is None:
        return "it has no correct code, on which a test could pass"
    return "" if task.description.strip() else "it has no description, by which to tell a wrong result"
