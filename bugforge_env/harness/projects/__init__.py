"""Runs the pytest tests of a project directory, in the project's own interpreter."""

import os
from collections.abc import Sequence
from pathlib import Path

from bugforge_env.errors import InputError
from bugforge_env.harness.projects.baseline import BaselineRun, get_cached_baseline_run
from bugforge_env.harness.projects.interpreter import find_python
from bugforge_env.harness.projects.layout import list_project_files
from bugforge_env.harness.projects.runner import ProjectRunner, TestRunRequest, get_changed_files
from bugforge_env.task import Project

__all__ = [
    "BaselineRun",
    "ProjectRunner",
    "TestRunRequest",
    "get_cached_baseline_run",
    "get_changed_files",
    "open_project",
]


def open_project(
    directory: str | os.PathLike[str], python: str | os.PathLike[str] | None = None, arguments: Sequence[str] = ()
) -> Project:
    """Return the `Project` for `directory`.

    Args:
        directory: The project's root directory.
        python: The interpreter or environment to run the tests in. By default, the virtual environment in `directory`.
        arguments: Command-line arguments for pytest, as if it were run in `directory`.

    Raises:
        InputError: `directory` does not exist or is too large, or `python` is not found.
    """
    root = Path(directory).resolve()
    if not root.is_dir():
        raise InputError(f"{directory}: no such directory")
    content_version = hash(tuple((path, status.st_ctime_ns) for path, status in list_project_files(root).items()))
    relative_arguments = tuple(_relativize_argument(argument, root) for argument in arguments)
    return Project(str(root), find_python(root, python), relative_arguments, content_version=content_version)


def _relativize_argument(argument: str, root: Path) -> str:
    """Make a path in `argument` relative to `root`, so that pytest resolves it in the copy and not in the original."""
    name, separator, test = argument.partition("::")
    if argument.startswith("-") or not os.path.exists(name) or (not os.path.isabs(name) and (root / name).exists()):  # noqa: PTH110, PTH117
        return argument
    path = Path(name).resolve()
    return f"{path.relative_to(root)}{separator}{test}" if path.is_relative_to(root) else argument
