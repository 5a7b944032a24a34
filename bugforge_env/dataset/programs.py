"""Correct programs with their tests: the input of bug injection."""

import os
from dataclasses import dataclass
from pathlib import Path

from bugforge_env.dataset.registry import BUILTIN, BUILTIN_DIRECTORY
from bugforge_env.errors import InvalidTaskError
from bugforge_env.logs import get_logger
from bugforge_env.task import Program, Task

_log = get_logger(__name__)


@dataclass(frozen=True, slots=True)
class CorrectProgram:
    name: str
    code: str
    tests: str
    hidden_tests: str | None = None
    description: str = ""
    category: str = ""

    @property
    def problem(self) -> str:
        """The source problem, which determines the split."""
        return self.name

    def to_task(self, task_id: str, buggy_code: str, bug_types: tuple[str, ...] = ()) -> Task:
        """Return the task of repairing `buggy_code`, with this program as its reference."""
        return Task(
            task_id,
            Program(buggy_code),
            self.tests,
            self.hidden_tests,
            self.code,
            self.description,
            self.name,
            bug_types,
        )


def log_invalid_program(error: InvalidTaskError) -> None:
    _log.warning("left out %s", error)


def locate_programs(source: str | os.PathLike[str]) -> Path:
    """Return the path that `load_programs(source)` reads."""
    return BUILTIN_DIRECTORY / "programs" if source == BUILTIN else Path(source)
