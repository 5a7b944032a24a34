"""The messages between the caller and a project's worker."""

from typing import Any, NamedTuple

# A run is a sequence of units: PREPARE, the collection, then each test.
COLLECT, FIRST_TEST = 1, 2

# Kinds of record, in addition to COLLECTED_TEST and a test's status.
STARTED, LINES, TERMINATED = "started", "lines", "terminated"
TEST_FILE, NEEDS_FRESH_PROCESS, VIOLATION = "test file", "needs fresh process", "violation"
LOAD_ACCESSES, LOAD_SECONDS = "load accesses", "load seconds"

SECRET = "secret"
"""The kind of access that opens the placeholder of a secret file."""

FILE_SEPARATOR, PATH_SEPARATOR = "\x1d", "\x1c"


class HotPatch(NamedTuple):
    """New text for a function that is already loaded."""

    path: str
    name: str
    first_line: int
    last_line: int
    """The span of the original function, including decorators."""
    text: str
    """The source of a module that defines only this function, at its original line numbers."""


class GuardSettings(NamedTuple):
    """The arguments of `install_introspection_guard`, with paths relative to the project."""

    path: str
    allowed_kinds: list[str]
    test_files: list[str]
    source_files: list[str]


class ProjectJob(NamedTuple):
    arguments: tuple[str, ...]
    tests: tuple[str, ...] | None
    """The test ids to run. None selects all."""
    files: tuple[str, ...]
    """The files to collect. If empty, those that pytest selects."""
    skipped_tests: tuple[str, ...]
    max_traced_lines: int
    """Tracing of a test stops after this many executed lines."""
    max_failures: int | None
    cpu_seconds: float
    """The CPU time limit for each test."""
    load_seconds: float
    """The CPU time limit for the collection."""
    memory_mb: int
    records_accesses: bool
    is_warm: bool = False
    """Whether the process stays alive with the tests collected, and forks for this job and each later one."""
    hot_patches: tuple[tuple[str, str, int, int, str], ...] = ()
    guard: tuple[Any, ...] = ()
    """The fields of `GuardSettings`, for the guarded mode."""
