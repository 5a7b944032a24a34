"""Reads and writes task files. The field names of the record models are the JSON keys of formats 1 and 2."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator

from bugforge_env.dataset.records import (
    JSON_SUFFIXES,
    Code,
    Name,
    OptionalCode,
    OptionalTests,
    Tests,
    check_unique,
    is_compressed,
    list_data_files,
    read_records,
)
from bugforge_env.files import write_file_atomically
from bugforge_env.task import Program, Project, Task

FORMAT_VERSION = 2
"""Only project tasks need this version. Other tasks are written in version 1, which older releases can read."""
_GZIP_WBITS = 16 + zlib.MAX_WBITS


class _ProjectRecord(BaseModel, frozen=True):
    """The project of a task. It has no interpreter field, so that a task file cannot select an executable to run."""

    folder: str
    """The project root, relative to the directory of the task file."""
    pytest_arguments: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()
    tests: int = Field(ge=1)

    @classmethod
    def from_project(cls, project: Project, task_directory: Path) -> _ProjectRecord:
        relative_root = os.path.relpath(project.root, task_directory.resolve())
        return cls(
            folder=relative_root,
            pytest_arguments=project.arguments,
            set_aside=project.set_aside,
            tests=project.min_test_count,
        )


class _TaskRecord(BaseModel):
    # Declared first, so that a newer file is reported for its version and not for a field that the version changed.
    format_version: int = 1
    id: Name
    problem: Name | None = None
    function_name: str | None = None
    bug_type_names: tuple[str, ...] | None = None
    bug_type_name: str | None = None
    description: str | None = None
    buggy_code: Code
    correct_code: OptionalCode = None
    test_code: Tests
    hidden_test_code: OptionalTests = None

    @field_validator("format_version")
    @classmethod
    def _check_version(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(
                f"version {version} is newer than the supported version {FORMAT_VERSION}: upgrade BugForge"
            )
        return version

    def to_task(self, program: Program) -> Task:
        return Task(
            id=self.id,
            program=program,
            tests=self.test_code,
            hidden_tests=self.hidden_test_code,
            reference=self.correct_code,
            description=self.description or "",
            problem=self.problem or self.function_name or self.id,
            bug_types=self.bug_type_names or ((self.bug_type_name,) if self.bug_type_name else ()),
        )

    @classmethod
    def from_task(cls, task: Task, **extra_fields: Any) -> Self:
        return cls(
            **extra_fields,
            id=task.id,
            problem=task.problem or None,
            bug_type_names=task.bug_types,
            description=task.description or None,
            buggy_code=task.program.code,
            correct_code=task.reference,
            test_code=task.tests,
            hidden_test_code=task.hidden_tests,
        )


class _ProjectTaskRecord(_TaskRecord):
    test_code: str = ""
    project: _ProjectRecord
    target_file: str

    @field_validator("hidden_test_code")
    @classmethod
    def _add_hidden_test_header(cls, text: str | None) -> str | None:
        from bugforge_env.harness.projects.hidden_tests import HiddenTests  # slow to import

        return text if text is None or HiddenTests.parse(text) else HiddenTests(text).to_text()


def _open_project(directory: Path, arguments: tuple[str, ...], python: str | None) -> Project:
    from bugforge_env.harness.projects import open_project  # slow to import, and only project tasks need it

    return open_project(directory, python, arguments)


def read_tasks(path: Path, python: str | None = None) -> list[Task]:
    """Return the tasks in the file `path`, or in all task files under the directory `path`.

    Args:
        path: A task file or a directory.
        python: The interpreter that runs the tests of project tasks.

    Raises:
        InputError: If a file is malformed or two tasks have the same id.
    """
    tasks, id_locations = [], []
    for file in list_data_files(path, JSON_SUFFIXES):
        open_project = cache(partial(_open_project, python=python))
        for record in read_records(file):
            if "target_file" in record.fields and "project" in record.fields:
                project_task = record.parse_as(_ProjectTaskRecord)
                project_record = project_task.project
                project = open_project(file.parent / project_record.folder, project_record.pytest_arguments)
                project = project._replace(set_aside=project_record.set_aside, min_test_count=project_record.tests)
                program = Program(project_task.buggy_code, project_task.target_file, project=project)
                tasks.append(project_task.to_task(program))
            else:
                single_file_task = record.parse_as(_TaskRecord)
                tasks.append(single_file_task.to_task(Program(single_file_task.buggy_code)))
            id_locations.append((tasks[-1].id, record.location))
    check_unique("id", id_locations)
    return tasks


def write_tasks(path: Path, tasks: Iterable[Task]) -> None:
    """Write `tasks` to `path` as JSONL, compressed if the name ends in `.gz`. Equal tasks give identical bytes."""
    lines = (
        f"{json.dumps(_make_record(task, path.parent).model_dump(exclude_none=True))}\n".encode() for task in tasks
    )
    write_file_atomically(path, _compress_chunks(lines) if is_compressed(path) else lines)


def _make_record(task: Task, task_directory: Path) -> _TaskRecord:
    if not task.program.project:
        return _TaskRecord.from_task(task)
    project = _ProjectRecord.from_project(task.program.project, task_directory)
    return _ProjectTaskRecord.from_task(
        task, format_version=FORMAT_VERSION, project=project, target_file=task.program.path
    )


def _compress_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(zlib.Z_BEST_COMPRESSION, wbits=_GZIP_WBITS)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()
