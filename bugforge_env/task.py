"""Programs and tasks: the immutable values that all other packages share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from bugforge_env.errors import InputError
from bugforge_env.source import MAX_CODE_CHARS, check_text, normalize_source

DEFAULT_PATH = "solution.py"


class Project(NamedTuple):
    """A directory with its own pytest tests. `bugforge_env.harness.projects.open_project` makes one."""

    root: str
    python: str
    arguments: tuple[str, ...] = ()
    """The command-line arguments for pytest."""
    set_aside: tuple[str, ...] = ()
    """The ids of tests that do not run, such as flaky or held-out ones."""
    min_test_count: int = 0
    """How many tests must run, so that code cannot pass by preventing their collection."""
    test_seconds: float = 10
    memory_mb: int = 640
    content_version: int = 0
    """A value that changes whenever the directory's files do."""
    processes: int | None = None
    disk_mb: int | None = None
    """None selects the default of `Limits`."""

    def __repr__(self) -> str:
        """Return the text that stored dataset digests cover. It must not change, or depend on the absolute path."""
        return f"Project({PurePosixPath(self.root).name!r}, {self.arguments!r}, {self.min_test_count} tests)"


@dataclass(frozen=True, slots=True)
class Program:
    """The file under repair, and the other files that it or its tests need.

    `code` is normalized to LF line endings and no byte order mark. Paths are relative and use `/`.
    """

    code: str
    path: str = DEFAULT_PATH
    files: tuple[tuple[str, bytes], ...] = ()
    project: Project | None = None
    """The directory on which `path` and `files` are overlaid. If set, its own tests are the ones that run."""

    def __post_init__(self) -> None:
        check_text(self.code, "code", MAX_CODE_CHARS)
        object.__setattr__(self, "code", normalize_source(self.code))
        if self.files or self.path != DEFAULT_PATH:
            for path in (self.path, *(name for name, _ in self.files)):
                if PurePosixPath(path).is_absolute() or ".." in path.split("/") or "\\" in path:
                    raise InputError(f"a program's paths must be relative and stay inside it: {path!r}")

    def __repr__(self) -> str:
        """Return the text that the digests in run directories cover. It must not change."""
        project = f", project={self.project!r}" if self.project else ""
        return f"Program(code={self.code!r}, path={self.path!r}, files={self.files!r}{project})"

    @property
    def module(self) -> str:
        """The name by which tests import the file."""
        return self.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def with_code(self, code: str) -> Program:
        return Program(code, self.path, self.files, self.project)


class LineEdit(NamedTuple):
    """A whole line changed, deleted, or added before `line`. Lines count from 1."""

    line: int
    rank: int
    """The number of earlier edits at the same line."""
    kind: Literal["Modify", "Delete", "Add"]
    old: str
    new: str


class Goal(StrEnum):
    """What a task asks for. The values are stored in task files and run directories."""

    REPAIR = "repair"
    IMPLEMENT = "implement"
    """Fill in a stub so that it passes the tests."""
    TEST = "test"
    """Write a test that exposes a bug."""
    ANSWER = "answer"
    """Write a function from a description, without seeing any test."""
    FIND = "find"
    """Find an input that exposes a bug, then fix the bug."""
    DISCOVER = "discover"
    """Find and fix a bug in a web app."""


class BugFixPair(NamedTuple):
    """The buggy and the correct code, on which an agent's test runs."""

    buggy: Program
    fixed: str


@dataclass(frozen=True, slots=True)
class Task:
    """A program to repair or to write. Agents see no more of it than `program`, `tests` and `description`."""

    id: str
    program: Program
    tests: str
    hidden_tests: str | None = None
    reference: str | None = None
    """Code that passes all the tests."""
    description: str = ""
    problem: str = ""
    """The source problem. Splits keep all the tasks of one problem on one side."""
    bug_types: tuple[str, ...] = ()
    reference_edits: tuple[LineEdit, ...] = ()
    """The edits from `program` to `reference`, if the dataset provides them."""
    defect: str = ""
    """Why the task is invalid, if its loader can detect that without running it."""
    goal: Goal = Goal.REPAIR
    stages: tuple[str, ...] = ()
    """Increasingly long prefixes of `tests`. Each is shown until it passes, and then the next."""
    hidden_screen: str | None = None
    """A fast path for `hidden_tests`: one test that checks cases for a short time, and one that all were checked."""
    subject: BugFixPair | None = None
    """For `Goal.TEST`, where `program` and `reference` are tests, and for `Goal.FIND`."""
    variant: str = ""
    """The name of the variant of the problem statement that `description` holds."""
    entry_points: tuple[str, ...] = ()
    """For `Goal.ANSWER`: the names that the function may have."""

    def __repr__(self) -> str:
        """Return the text that the digests in run directories cover. It must not change when a field does."""
        return (
            f"Task(id={self.id!r}, program={self.program!r}, tests={self.tests!r}, "
            f"hidden_tests={self.hidden_tests!r}, reference={self.reference!r}, description={self.description!r}, "
            f"problem={self.problem!r}, bug_types={self.bug_types!r})"
        )
