"""Test-writing tasks: given buggy code and a description, write a test that fails on it and passes on the reference."""

import os
from dataclasses import replace

from bugforge_env.dataset.registry import BUILTIN, load_dataset
from bugforge_env.source import encode_source
from bugforge_env.task import BugFixPair, Goal, Program, Task

WRITE_TEST = "write-test"
_TEST_FILE_PATH = "test_solution.py"


def load_test_writing_tasks(path: str | os.PathLike[str] = BUILTIN) -> list[Task]:
    """Load the `write-test` dataset from the repair tasks in `path`: a task file, a directory or a dataset name."""
    return [make_test_writing_task(task) for task in load_dataset(path)]


def make_test_stub(buggy: Program) -> Program:
    """Return the initial test file for the agent to edit, with `buggy` as a sibling module."""
    return Program(
        f"from {buggy.module} import *\n", _TEST_FILE_PATH, (*buggy.files, (buggy.path, encode_source(buggy.code)))
    )


def make_test_writing_task(task: Task) -> Task:
    """Return the test-writing task for the bug in `task`. Its reference solution is `task.tests`."""
    buggy = task.program
    defect = task.defect or ("it has no correct code, on which a test could pass" if task.reference is None else "")
    return replace(
        task,
        program=make_test_stub(buggy),
        tests="",
        hidden_tests=None,
        reference=task.tests,
        reference_edits=(),
        defect=defect,
        goal=Goal.TEST,
        stages=(),
        subject=BugFixPair(buggy, task.reference or ""),
    )
