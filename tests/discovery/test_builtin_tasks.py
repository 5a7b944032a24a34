"""The checks of the built-in tasks that need no browser. benchmarks/discovery.py checks their verdicts."""

import re
import tomllib
from pathlib import PurePosixPath

import jinja2
import pytest

from bugforge_env import load_dataset
from bugforge_env.discovery import load_tasks
from bugforge_env.discovery.diffs import patch_tree
from bugforge_env.discovery.task_files import BUILTIN_TASK_DIRECTORY
from bugforge_env.discovery.trees import read_tree

TASKS = load_tasks()
for_each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.id)


def read_task_fields(task):
    return tomllib.loads((BUILTIN_TASK_DIRECTORY / task.id / "task.toml").read_text())


def list_fixed_paths(task):
    return [path for path, data in patch_tree(task.files, task.reference).items() if data != task.files[path]]


def test_dataset_digest_matches_stored_runs():
    assert load_dataset("discovery").version == "288c2b1d9836"


def test_tasks_cover_every_app_and_file_type():
    assert len({task.reference for task in TASKS}) == len(TASKS) >= 12
    assert {task.problem for task in TASKS} == {"board", "search", "shop"}
    suffixes = {PurePosixPath(path).suffix for task in TASKS for path in list_fixed_paths(task)}
    assert suffixes == {".html", ".js", ".py", ".sql"}


@for_each_task
def test_diffs_apply_and_the_patched_source_parses(task):
    assert patch_tree(task.files, task.reference) == read_tree(
        BUILTIN_TASK_DIRECTORY / task.id / read_task_fields(task)["app"]
    )
    for files in (task.files, patch_tree(task.files, task.removal)):
        for path, data in files.items():
            if path.endswith(".py"):
                compile(data, path, "exec")
            elif path.endswith(".html"):
                jinja2.Environment().parse(data.decode())


@for_each_task
def test_prompt_and_source_do_not_reveal_the_bug(task):
    description = read_task_fields(task)["description"].strip()
    [specified] = load_tasks(level="specified", cases=[task.id])
    assert description in specified.description and read_task_fields(task)["area"] in task.description
    assert not any(sentence in task.description for sentence in description.split(". "))
    secrets = [task.id, *(PurePosixPath(path).name for path in list_fixed_paths(task))]
    assert not any(secret in task.description + specified.description for secret in secrets)
    source = "\n".join(f"{path}\n{data.decode()}" for path, data in task.files.items())
    assert not re.search(rf"(?i)\b(bug|fixme|xxx|hack|playwright|{task.id})", source)
