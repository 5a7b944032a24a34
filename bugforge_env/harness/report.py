"""The results of a test run."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from operator import attrgetter
from typing import Literal, NamedTuple

Status = Literal["passed", "failed", "error", "timeout"]
LimitKind = Literal["time", "work", "memory", "processes", "disk", "killed"]
_get_status = attrgetter("status")


class ExecutionMode(StrEnum):
    """How the code under test is separated from its tests."""

    DIRECT = "direct"
    """In the tests' process, as Python would run it. For a user's code and BugForge's edits of it."""
    ISOLATED = "isolated"
    """In a process that holds no test, expected value or verdict."""
    GUARDED = "guarded"
    """In the tests' process, with checks against reading or changing the tests."""


class ProcessReuse(Enum):
    """Which earlier runs a run may share its process with. Confirm a pass in a new process before relying on it."""

    NEVER = auto()
    SAME_TASK = auto()
    """Those of the same tests and starting program. For BugForge's own edits of a user's code."""
    ANY_TASK = auto()
    """Those of any program with this option. For BugForge's own edits of the tasks that one caller supplied."""


class ResourceAccess(NamedTuple):
    """An attempt to use a file, variable, program, module or other resource that the sandbox may lack."""

    kind: str
    """A key of `worker.obstacles.ACCESS_DESCRIPTIONS`."""
    resource: str
    line: int
    """The innermost line of the code under test on the stack, or 0."""
    is_unhandled: bool
    """Whether the exception that it raised ended the test."""


def decode_accesses(text: str) -> tuple[ResourceAccess, ...]:
    """Invert `worker.obstacles.encode_accesses`. Raise ValueError if `text` is malformed."""
    rows = (row.split("\t") for row in text.splitlines())
    return tuple(
        ResourceAccess(kind, resource, int(line), bool(is_unhandled)) for kind, resource, line, is_unhandled in rows
    )


class Outcome(NamedTuple):
    """The result of one test."""

    name: str
    status: Status
    message: str = ""
    expected: str | None = None
    actual: str | None = None
    line: int | None = None
    """The line of the code that raised or timed out. None if the code only returned a wrong result."""
    lines: frozenset[int] = frozenset()
    """With coverage: the lines of the code that the test and its set-up executed."""
    last_line: int | None = None
    """With coverage: the line of the code that executed last."""
    limit: LimitKind | None = None
    """The resource limit that ended the test, if any. "killed" is SIGKILL, as from the out-of-memory killer."""
    obstacle: str = ""
    """A description of the sandbox restriction or missing input that may have caused the failure, or ""."""
    accesses: tuple[ResourceAccess, ...] = ()
    """With coverage, if the test did not pass: the run's failed accesses so far, including import and set-up."""


@dataclass(frozen=True, slots=True)
class TestReport:
    """The results of one run of a test suite."""

    __test__ = False  # keeps pytest from collecting it

    outcomes: tuple[Outcome, ...]
    passed: int
    """The number of tests that passed."""
    output: str = ""
    """The printed output, truncated to `Limits.output_chars`."""
    loaded: bool = True
    """False if the code did not compile, or failed while being imported."""
    load_lines: frozenset[int] = frozenset()
    """With coverage: the lines that executed on import."""
    max_executed_lines: int = 0
    """With coverage or `Limits.work`: the maximum number of lines executed by a test that did not time out."""
    max_test_seconds: float = field(default=0.0, compare=False)
    """The duration of the slowest test that did not time out."""
    unit_indices: tuple[int, ...] = field(default=(), compare=False, repr=False)
    """For each outcome, the index that selects its test in `Harness.run(skipped_units=...)`."""
    is_partial: bool = False
    """Whether a search ran only some tests, and copied the other outcomes from the variant that it edited."""
    mode: ExecutionMode = field(default=ExecutionMode.DIRECT, compare=False)

    @property
    def total(self) -> int:
        return len(self.outcomes)

    @property
    def pass_rate(self) -> float:
        return self.passed / len(self.outcomes)

    @property
    def all_passed(self) -> bool:
        return self.passed == len(self.outcomes)

    @property
    def first_failure(self) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.status != "passed"), None)

    @property
    def timed_out(self) -> bool:
        return "timeout" in map(_get_status, self.outcomes)

    @property
    def error_line(self) -> int | None:
        """The first `Outcome.line` that is set."""
        return next((outcome.line for outcome in self.outcomes if outcome.line), None)
