"""The `task.toml` format: finding, validating and loading tasks."""

import ast
import os
import re
import shlex
import sys
import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bugforge_env import source
from bugforge_env.discovery import prompts
from bugforge_env.discovery.diffs import diff_trees, patch_tree
from bugforge_env.discovery.task import DEFAULT_STEPS, AppFiles, AppTask, BrowserTest
from bugforge_env.discovery.trees import FileTree, read_tree
from bugforge_env.errors import InputError
from bugforge_env.sandbox.env_files import is_env_file
from bugforge_env.task import Goal

DISCOVERY_DATASET = "discovery"
TASK_FILE_NAME = "task.toml"
FORMAT_VERSION = 1
BUILTIN_TASK_DIRECTORY = Path(__file__).with_name("tasks")
_REQUIRED_KEYS = ("app", "start", "area", "description", "target", "preservation")
_OPTIONAL_KEYS = ("id", "bug", "reference", "removal")
_PATH_KEYS = ("target", "preservation", "bug", "reference", "removal")
_TASK_ID = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_MAX_FILE_BYTES = 5_000_000


def find_task_files(path: Path) -> list[Path]:
    """Return the task files at `path`: a TOML file, a task directory, or a directory of task directories."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".toml" else []
    return [path / TASK_FILE_NAME] if (path / TASK_FILE_NAME).is_file() else sorted(path.glob(f"*/{TASK_FILE_NAME}"))


def require_task_files(path: Path) -> list[Path]:
    """Return `find_task_files(path)`, or raise InputError if there are none."""
    if not (files := find_task_files(path)):
        raise InputError(f"no {TASK_FILE_NAME} was found at {path} or in its subdirectories")
    return files


def load_tasks(
    path: str | os.PathLike[str] = BUILTIN_TASK_DIRECTORY,
    level: str = "scoped",
    browser_instruction: bool = True,
    steps: int = DEFAULT_STEPS,
    cases: str | Sequence[str] = (),
) -> list[AppTask]:
    """Load discovery tasks.

    Args:
        path: A task file, a task directory, or a directory of task directories. By default, the built-in tasks.
        level: The prompt level: "scoped" names only an area of the product, and "specified" describes the bug.
        browser_instruction: Whether the prompt tells the agent to test in the browser.
        steps: The maximum number of actions in an episode.
        cases: The ids of the tasks to load, as a sequence or a comma-separated string. By default, all tasks.

    Raises:
        InputError: An argument or a task is invalid.
    """
    if level not in prompts.PROMPT_LEVELS:
        raise InputError(f"unknown prompt level {level!r}: choose from {', '.join(prompts.PROMPT_LEVELS)}")
    if not isinstance(browser_instruction, bool):
        raise InputError(f"browser_instruction must be true or false, not {browser_instruction!r}")
    if not isinstance(steps, int) or steps < 1:
        raise InputError(f"steps must be a positive integer, not {steps!r}")
    root = Path(path).resolve()
    fields_by_file = {file: _read_fields(file) for file in require_task_files(root)}
    task_ids = [fields["id"] for fields in fields_by_file.values()]
    [(most_common_id, count)] = Counter(map(str.lower, task_ids)).most_common(1)
    if count > 1:
        raise InputError(f"{path} contains {count} tasks with the id {most_common_id!r}")
    private_paths = _collect_private_paths(root, fields_by_file)
    selected_ids = select_task_ids(cases, task_ids)
    tasks = []
    for file, fields in fields_by_file.items():
        if fields["id"] in selected_ids:
            prompt = prompts.build_task_prompt(
                level, fields["area"], fields["description"], browser_instruction=browser_instruction
            )
            try:
                tasks.append(_build_task(file, fields, description=prompt, steps=steps, private_paths=private_paths))
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
    return tasks


def _collect_private_paths(root: Path, fields_by_file: dict[Path, dict[str, str]]) -> tuple[str, ...]:
    """Return the paths of all tasks, selected or not, since one task's app or diffs can reveal another's fix."""
    paths = {root}
    for file, fields in fields_by_file.items():
        paths |= {file, file.parent, *(file.parent / fields[key] for key in ("app", *_PATH_KEYS) if key in fields)}
    # A directory that contains the virtual environment must stay readable. Its task files are listed individually.
    python_prefix = Path(sys.prefix).resolve()
    return tuple(sorted({str(path) for path in map(Path.resolve, paths) if not python_prefix.is_relative_to(path)}))


def select_task_ids(cases: str | Sequence[str], task_ids: list[str]) -> set[str]:
    """Return the `task_ids` that `cases` names, or all of them if `cases` is empty.

    A case is a case-insensitive id or the path of a task directory. An unknown case raises InputError.
    """
    entries = cases if isinstance(cases, list | tuple) else str(cases).split(",")
    requested_names = [name for entry in entries if (name := Path(str(entry).strip()).name)]
    id_by_lowercase = {task_id.lower(): task_id for task_id in task_ids}
    if unknown_names := [name for name in requested_names if name.lower() not in id_by_lowercase]:
        raise InputError(f"no task has the id {unknown_names[0]!r}: choose from {', '.join(task_ids[:20])}")
    return {id_by_lowercase[name.lower()] for name in requested_names} or set(task_ids)


def read_small_text(file: Path) -> str:
    """Return the normalized text of `file`. Raise InputError if it is unreadable, too large or not UTF-8."""
    try:
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{file} exceeds the limit of {_MAX_FILE_BYTES // 10**6} MB")
        return source.normalize_source(file.read_bytes().decode())
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text") from None


def _read_fields(file: Path) -> dict[str, str]:
    try:
        fields = {key.lower(): value for key, value in tomllib.loads(read_small_text(file)).items()}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not TOML: {error}") from None
    fields.setdefault("id", file.parent.name if file.name == TASK_FILE_NAME else file.stem)
    if message := _find_field_error(fields):
        raise InputError(f"{file}: {message}")
    return fields


def _find_field_error(fields: dict[str, Any]) -> str | None:
    """Return the first validation error in `fields`, or None. The `format` key is removed from `fields`."""
    if (version := fields.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        return f"format {version!r} is not supported: expected {FORMAT_VERSION}"
    for key, value in fields.items():
        if key not in _REQUIRED_KEYS + _OPTIONAL_KEYS:
            return f"unknown key {key!r}: choose from {', '.join(_REQUIRED_KEYS + _OPTIONAL_KEYS)}"
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            return f"{key} must be a non-empty string"
    if missing_keys := [key for key in _REQUIRED_KEYS if key not in fields]:
        return f"{missing_keys[0]} is missing"
    if "bug" in fields and "reference" in fields:
        return "set bug if the app is correct, or reference if it has the bug, but not both"
    if not _TASK_ID.fullmatch(fields["id"]):
        return f"the id {fields['id']!r} may contain only letters, digits, '.', '_' and '-': set the id key"
    try:
        shlex.split(fields["start"])
    except ValueError as error:
        return f"start is not a valid command line: {error}"
    return None


def _build_task(file: Path, fields: dict[str, str], **task_fields: Any) -> AppTask:
    app_directory = (file.parent / fields["app"]).resolve()
    paths = {key: (file.parent / fields[key]).resolve() for key in _PATH_KEYS if key in fields}
    if not app_directory.is_dir():
        raise InputError(f"app is {app_directory}, which is not a directory")
    files = app_files = _exclude_env_files(read_tree(app_directory), fields["start"])
    exposed_paths = [path for path in (file, *paths.values()) if path.is_relative_to(app_directory)]
    exposed_paths += [app_directory / name for name in app_files if Path(name).name == TASK_FILE_NAME]
    if exposed_paths:
        raise InputError(f"{exposed_paths[0]} is inside the app directory, where agents could read it: move it out")
    reference = removal = None
    if "bug" in paths:
        files = _apply_diff_file(paths["bug"], app_files)
        reference = diff_trees(files, app_files)
    if "reference" in paths:
        reference = diff_trees(files, _apply_diff_file(paths["reference"], files))
    if "removal" in paths:
        removal = diff_trees(files, _apply_diff_file(paths["removal"], files))
    target, preservation = (_load_browser_test(name, paths[name]) for name in ("target", "preservation"))
    return AppTask(
        id=fields["id"],
        program=AppFiles("", files=tuple(sorted(files.items()))),
        tests="",
        reference=reference,
        problem=app_directory.name,
        goal=Goal.DISCOVER,
        start=fields["start"],
        target=target,
        preservation=preservation,
        removal=removal,
        **task_fields,
    )


def _exclude_env_files(tree: FileTree, start_command: str) -> FileTree:
    """Return `tree` without `.env` files, except those that `start_command` names, as in `--env-file .env`."""
    named_paths = {Path(argument.rpartition("=")[2]) for argument in shlex.split(start_command)}
    return {path: data for path, data in tree.items() if Path(path) in named_paths or not is_env_file(Path(path).name)}


def _apply_diff_file(diff_path: Path, tree: FileTree) -> FileTree:
    text = read_small_text(diff_path)
    try:
        patched_tree = patch_tree(tree, text)
    except InputError as error:
        raise InputError(f"{diff_path.name} does not apply: {error}") from None
    if patched_tree == tree:
        raise InputError(f"{diff_path.name} changes nothing")
    return patched_tree


def _load_browser_test(name: str, file: Path) -> BrowserTest:
    text, suffix = read_small_text(file), file.suffix.lower()
    if suffix not in (".py", ".md", ".txt"):
        raise InputError(f"{name} must be a script (.py) or prose (.md, .txt), not {file.name}")
    if not text.strip():
        raise InputError(f"{file.name} is empty")
    if suffix == ".py":
        try:
            statements = source.parse_source(text, file.name).body
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{file.name} does not parse: {error}") from None
        if not any(isinstance(node, ast.FunctionDef) and node.name == "test" for node in statements):
            raise InputError(f"{file.name} has no `def test(page):`")
    return BrowserTest(name, text, is_prose=suffix != ".py")
