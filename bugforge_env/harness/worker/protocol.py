"""The messages between the caller and a worker, and the shared memory that holds them.

Verdicts never pass through a descriptor, so the code under test cannot affect them by printing, writing or closing
one. They return as plain text, since the caller must not unmarshal what an untrusted process wrote.
"""

from mmap import mmap
from types import CodeType
from typing import Any, NamedTuple

TESTS_FILE = "<bugforge tests>"
CODE_FILE = "<bugforge code>"
"""The file name of code that is not written to disk."""
PROXY_MODULE = "<bugforge proxy>"
"""The `__module__` of the proxy classes for the objects of another process."""
BUFFER_BYTES = 64 << 20
PYTEST_SESSION = "_pytest.main"
"""A worker that preloads this module also starts a pytest session, and runs only tests that need pytest."""

SINGLE_PROCESS_WORKER, ISOLATING_WORKER, PROJECT_WORKER = "single process", "isolating", "project"
"""The values of a worker's "worker_kind" setting."""

EQUALITY_METHODS = frozenset({"__eq__", "__ne__"})
ORDERING_METHODS = frozenset({"__lt__", "__le__", "__gt__", "__ge__"})
RICH_COMPARISON_METHODS = EQUALITY_METHODS | ORDERING_METHODS
COMPARISON_METHODS = RICH_COMPARISON_METHODS | {"__contains__"}
DIFFERENCE_METHODS = frozenset({"__sub__", "__rsub__"})
"""Tests compare numbers through these, as in `abs(actual - expected) < 1e-9`."""
ASSERTION_METHODS = COMPARISON_METHODS | DIFFERENCE_METHODS
"""The special methods through which an object can decide an assertion."""

# A run is a sequence of units: these two, the suite's steps, the collection of test functions, then each function.
PREPARE, LOAD, FIRST_STEP = 0, 1, 2

# Bytes on the pipes.
RUN, QUIT, DONE, READY = b"r", b"q", b"d", b"!"

# Kinds of record other than a unit's status.
COLLECTED_TEST, OUTPUT, INVALID_TESTS = "name", "output", "broken"
TERMINATED = "terminated"
"""The process of isolated code ended, with this signal number and exit status, or for this reason."""
RESTART = "restart"
"""The worker must be replaced before the next job."""
VIOLATION = "violation"
"""The code changed the test framework, so no verdict of the run is valid."""

# Kinds of step. A RUNNER runs test functions, which have their own outcomes. An INLINED_CALL calls a function whose
# statements are steps.
SET_UP, TEST, INLINED_CALL, EXAMPLE, RUNNER = range(5)

# The relations that a comparison tests, as bit flags, and the probe levels with which `wildcards` checks them.
EQUAL, ORDER, NEAR, CONTAINS = 1, 2, 4, 8
NO_PROBES, DISTANT_PROBES, NEARBY_PROBES, EXACT_PROBES = range(4)

_FIELD_SEPARATOR, _RECORD_SEPARATOR = "\x1f", "\x1e"
_SEPARATOR_ESCAPES = {0x1E: "\\x1e", 0x1F: "\\x1f"}
_JOB_END, _RECORDS_END, _UNIT, _FINISHED, _SEQUENCE, _EXPIRED, _MAX_LINES, _MAX_NANOSECONDS = range(8)
_HEADER_BYTES = 64
_NEARLY_FULL_BYTES = BUFFER_BYTES * 3 // 4


class PlanStep(NamedTuple):
    """A statement of the tests, at the top level or in a function that an INLINED_CALL step calls."""

    kind: int
    code: CodeType | None
    """None inside a function, whose code reports its own steps."""
    bound_names: tuple[str, ...] = ()
    docstring_index: int = 0
    """For a doctest example, the 1-based index of its docstring. Each docstring has its own copy of the globals."""
    in_main_guard: bool = False


class Plan(NamedTuple):
    """The part of a test suite that the worker needs."""

    steps: tuple[PlanStep, ...]
    framework: str
    """What collects test functions and classes after the steps: "", "plain" or "pytest"."""
    helpers: tuple[str, ...]
    """The names that look like those of tests, but are not tests."""
    decorated_tests: tuple[str, ...]
    """The test functions that have a decorator."""
    library_names: tuple[str, ...]
    """Dotted names, such as `math.isclose` and `builtins.abs`, that the tests read."""
    may_skip: bool
    may_exit: bool
    may_run_tests: bool
    """Whether a step may call test functions itself."""
    sorts_classes: bool
    """Whether the tests end in `unittest.main()`, which runs classes in order of name."""
    prelude: CodeType | None = None
    """Runs in the code's globals before the code does."""
    is_script: bool = False
    """Whether the tests call `run_script` instead of importing the code."""


class Linkage(NamedTuple):
    """How the tests reach the code."""

    path: str
    module: str
    aliases: tuple[str, ...]
    """Other module names that the tests import the code by."""
    libraries: tuple[str, ...]
    """The installed modules that the tests import."""
    is_imported: bool
    """Whether the code loads where the tests import it. Otherwise it loads first, and the tests run in its globals."""


class IsolationBoundary(NamedTuple):
    """What may cross between the tests and isolated code. It is derived from the task, never from the candidate."""

    local_roots: tuple[str, ...]
    """The top-level modules that are loaded in the candidate's process."""
    implicit_imports: tuple[str, ...]
    """The import statements of the library names that the tests use without importing them."""
    exported_names: frozenset[str]
    """The names that the tests may take from the code's globals."""
    shared_variables: tuple[str, ...]
    """The code's variables that the tests assign."""
    provided_names: tuple[str, ...]
    """The globals of the tests that the code may use."""
    identifiers: frozenset[str]
    """The attributes and methods that the task's own code has."""


class Job(NamedTuple):
    code: str
    compiled: CodeType | None
    plan: bytes
    linkage: tuple[Any, ...]
    """A `Linkage`."""
    skipped_units: frozenset[int]
    """The units to skip, for example because an earlier process of this run finished them or died in them."""
    early_imports: tuple[str, ...]
    """The libraries that the code imports, and that may not be preloaded. They load before its timeout starts."""
    on_disk: bool
    reuses_process: bool
    """Whether the process may run further jobs."""
    is_traced: bool
    max_failures: int | None
    fails_fast: bool
    seconds: float
    cpu_seconds: float | None
    total_seconds: float
    max_executed_lines: int | None
    """If the job is not traced, the lines are estimated from its iterations."""
    memory_mb: int
    output_chars: int
    probe_level: int = NO_PROBES
    boundary: tuple[Any, ...] | None = None
    """An `IsolationBoundary`, in the isolated mode."""
    guard: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    """In the guarded mode: the kinds of introspection to allow, and the paths of the program's other modules."""


def escape_separators(text: str) -> str:
    """Return `text` with the buffer's field and record separators escaped."""
    return text.translate(_SEPARATOR_ESCAPES) if _FIELD_SEPARATOR in text or _RECORD_SEPARATOR in text else text


def split_record(record: str) -> list[str]:
    return record.split(_FIELD_SEPARATOR)


class SharedMemoryBuffer:
    """Holds one marshalled job, followed by the text records of its results."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap(descriptor, BUFFER_BYTES)
        self._header = memoryview(self._memory)[:_HEADER_BYTES].cast("q")
        self._job_end = _HEADER_BYTES

    def write_job(self, job: bytes) -> None:
        self._job_end = end = _HEADER_BYTES + len(job)
        self._memory[_HEADER_BYTES:end] = job
        self._header[_JOB_END] = self._header[_RECORDS_END] = end

    def read_job(self) -> bytes:
        return self._memory[_HEADER_BYTES : self._header[_JOB_END]]

    @property
    def unit(self) -> int:
        """The unit that began last."""
        return self._header[_UNIT]

    @property
    def sequence(self) -> int:
        """The number of units that have begun. Each restarts the timeout."""
        return self._header[_SEQUENCE]

    @property
    def is_finished(self) -> bool:
        return bool(self._header[_FINISHED])

    def begin_unit(self, unit: int) -> None:
        self._header[_UNIT] = unit
        self._header[_SEQUENCE] += 1

    def record_cost(self, line_count: int, nanoseconds: int) -> None:
        """Count the executed lines and the duration of a unit toward the job's maxima."""
        header = self._header
        if line_count > header[_MAX_LINES]:
            header[_MAX_LINES] = line_count
        if nanoseconds > header[_MAX_NANOSECONDS]:
            header[_MAX_NANOSECONDS] = nanoseconds

    def mark_expired(self, sequence: int) -> None:
        """Mark the unit with the sequence number `sequence` as timed out. Only the calling process does this."""
        self._header[_EXPIRED] = sequence + 1

    def is_expired(self) -> bool:
        return self._header[_EXPIRED] > self._header[_SEQUENCE]

    def mark_finished(self) -> None:
        self._header[_FINISHED] = 1

    def append_record(self, *fields: str) -> None:
        """Append a record that consists of `fields`."""
        start = self._header[_RECORDS_END]
        if start > _NEARLY_FULL_BYTES:  # drop the details, to leave space for every status
            fields = fields[:2] + ("",) * (len(fields) - 2)
        text = _FIELD_SEPARATOR.join(fields)
        if text.count(_FIELD_SEPARATOR) >= len(fields) or _RECORD_SEPARATOR in text:
            text = _FIELD_SEPARATOR.join(map(escape_separators, fields))
        data = (text + _RECORD_SEPARATOR).encode(errors="backslashreplace")
        end = start + len(data)
        self._memory[start:end] = data
        self._header[_RECORDS_END] = end

    def drain_records(self) -> tuple[list[str], int, bool, int, int]:
        """Erase the buffer. Return its records, the last unit begun, whether the run finished, and the cost maxima."""
        _, end, unit, finished, _, _, max_lines, max_nanoseconds = self._header.tolist()
        end = min(max(end, self._job_end), BUFFER_BYTES)
        text = self._memory[self._job_end : end].decode(errors="replace")
        self._memory[:end] = bytes(end)
        return text.split(_RECORD_SEPARATOR)[:-1], unit, bool(finished), max_lines, max_nanoseconds

    def close(self) -> None:
        self._header.release()
        self._memory.close()
