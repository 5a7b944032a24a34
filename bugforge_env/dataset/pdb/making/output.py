"""Writes a generated set: a file of PDB records, and a file of their tests in BigCodeBench's format."""

import json
from collections.abc import Sequence
from pathlib import Path

from bugforge_env.dataset.pdb.bug_records import serialize_task
from bugforge_env.dataset.pdb.source_tests import BigCodeBenchRecord
from bugforge_env.dataset.record_files import write_json
from bugforge_env.files import write_file_atomically
from bugforge_env.task import Task


def get_tests_path(records_path: Path) -> Path:
    return records_path.with_suffix(".tests.jsonl")


def write_pdb(path: Path, tasks: Sequence[Task]) -> Path:
    """Write `tasks` to `path` and their tests to the same directory. Return the path of the tests.

    Equal tasks give identical bytes.
    """
    task_by_problem = {task.problem: task for task in tasks}
    test_records = (
        BigCodeBenchRecord(task_id=problem, test=task.tests, hidden_test=task.hidden_tests)
        for problem, task in task_by_problem.items()
    )
    tests_path = get_tests_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomically(
        tests_path, "".join(json.dumps(record.model_dump(exclude_none=True)) + "\n" for record in test_records).encode()
    )
    write_json(path, [serialize_task(task) for task in tasks])
    return tests_path
