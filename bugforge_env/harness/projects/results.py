"""The results of one run of a project's tests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from bugforge_env.harness.base_worker import JobResult, Termination
from bugforge_env.harness.forking_worker import describe_termination
from bugforge_env.harness.report import LimitKind, Outcome, ResourceAccess, TestReport, decode_accesses
from bugforge_env.harness.worker import project_protocol as protocol
from bugforge_env.harness.worker.protocol import COLLECTED_TEST, INVALID_TESTS, split_record

LinesByPath = Mapping[str, frozenset[int]]
"""Line numbers by relative path."""
_NO_LINES: LinesByPath = {}
SKIPPED = "skipped"
_STATUSES = ("passed", "failed", "error", SKIPPED)


class TestResult(NamedTuple):
    """The result of one test of a project."""

    status: Any
    """A `Status`, or SKIPPED."""
    message: str = ""
    expected: str = ""
    actual: str = ""
    traceback_lines: LinesByPath = _NO_LINES
    """The innermost line of the traceback in each project file."""
    seconds: float = 0.0
    obstacle: str = ""
    """A description of the sandbox restriction or missing input that may have caused the failure, or ""."""
    lines: LinesByPath = _NO_LINES
    is_fully_traced: bool = False
    cpu_seconds: float = 0.0
    limit: LimitKind | None = None
    accesses: tuple[ResourceAccess, ...] = ()

    @property
    def passed(self) -> bool:
        return bool(self.status == "passed")

    @property
    def error_type(self) -> str:
        return self.message.partition(":")[0]

    def has_same_failure(self, other: TestResult) -> bool:
        """Return whether `other` has the same status and exception type. If not, test order may affect the failure."""
        return (self.status, self.error_type) == (other.status, other.error_type)

    def to_outcome(self, name: str, path: str, lines: frozenset[int] = frozenset()) -> Outcome:
        """Return the `Outcome` of the test `name`, with line numbers in the file `path`."""
        status: Any = "failed" if self.status == SKIPPED else self.status
        line = max(self.traceback_lines.get(path, ()), default=None)
        outcome = Outcome(name, status, self.message, self.expected or None, self.actual or None, line, lines)
        return outcome._replace(limit=self.limit, obstacle=self.obstacle)


NOT_RUN = TestResult("timeout", "not run: earlier tests used up the time", limit="time")


@dataclass(slots=True)
class SuiteResult:
    results: dict[str, TestResult] = field(default_factory=dict)
    """By test id, in execution order."""
    collected_tests: list[str] = field(default_factory=list)
    load_lines: dict[str, frozenset[int]] = field(default_factory=dict)
    test_files: set[str] = field(default_factory=set)
    """The files that pytest loaded tests or plugins from."""
    error_message: str = ""
    """Why no test could run or why the results are invalid, or ""."""
    load_seconds: float = 0.0
    """The wall time until the tests were collected."""
    needs_fresh_process: bool = False
    is_unforkable: bool = False
    """Whether the collection started a thread or a process, which a fork would not inherit."""
    violations: dict[str, None] = field(default_factory=dict)
    """The messages of the guarded mode's violations, as an ordered set."""
    load_accesses: tuple[ResourceAccess, ...] = ()

    def add_job_result(self, job_result: JobResult) -> Termination | None:
        """Parse the records of `job_result`. Return the termination if a test ended its process."""
        name, lines, is_fully_traced, termination = "", None, False, job_result.termination
        collected = []
        for kind, *fields in map(split_record, job_result.records):
            try:
                if kind == protocol.STARTED:
                    name, lines, is_fully_traced = fields[0], None, False
                elif kind in _STATUSES and name:
                    result = _parse_result(kind, fields)._replace(lines=lines or {}, is_fully_traced=is_fully_traced)
                    self.results[name], name = result, ""
                elif kind == protocol.LINES and fields[0] == "load":
                    for path, line_numbers in _parse_lines(fields[1]).items():
                        self.load_lines[path] = line_numbers | self.load_lines.get(path, line_numbers)
                elif kind == protocol.LINES:
                    lines, is_fully_traced = _parse_lines(fields[1]), not fields[2]
                elif kind == protocol.TERMINATED:
                    termination = describe_termination(int(fields[0]), int(fields[1]))
                elif kind == COLLECTED_TEST:
                    collected.append(fields[0])
                else:
                    self._add_run_record(kind, *fields)
            except TypeError, ValueError, IndexError:  # malformed: the code wrote to the shared memory
                continue
        self.collected_tests = self.collected_tests or collected
        if termination and name:
            self.results[name] = TestResult(
                termination.status, termination.message, lines=lines or {}, limit=termination.limit
            )
        elif termination:
            self.error_message = self.error_message or f"pytest ended outside any test: {termination.message}"
        return termination if name else None

    def _add_run_record(self, kind: str, text: str = "") -> None:
        if kind == protocol.TEST_FILE:
            self.test_files.add(text)
        elif kind == INVALID_TESTS:
            self.error_message = text
        elif kind == protocol.VIOLATION:
            self.violations[text] = None
        elif kind == protocol.LOAD_SECONDS:
            self.load_seconds = float(text)
        elif kind == protocol.LOAD_ACCESSES:
            self.load_accesses += decode_accesses(text)
        elif kind == protocol.NEEDS_FRESH_PROCESS:
            self.needs_fresh_process, self.is_unforkable = True, bool(text)

    def get_included_results(self, excluded_tests: Iterable[str]) -> dict[str, TestResult]:
        """Return the result of each collected test that is not in `excluded_tests`, or NOT_RUN if it did not run."""
        results = dict.fromkeys(self.collected_tests, NOT_RUN) | self.results
        for name in excluded_tests:
            results.pop(name, None)
        return results

    def to_report(self, path: str, excluded_tests: Iterable[str], min_test_count: int) -> TestReport:
        """Return the report, with line numbers in the file `path`. Each test short of `min_test_count` is an error."""
        results = self.get_included_results(excluded_tests)
        if self.error_message:
            return make_load_failure_report(self.error_message, max(1, min_test_count))
        outcomes = [
            result.to_outcome(name, path, result.lines.get(path, frozenset())) for name, result in results.items()
        ]
        outcomes += [Outcome("a test", "error", "it is no longer collected")] * (max(1, min_test_count) - len(outcomes))
        passed = sum(result.passed for result in results.values())
        max_seconds = max((result.seconds for result in results.values()), default=0.0)
        load_lines = self.load_lines.get(path, frozenset())
        return TestReport(tuple(outcomes), passed, load_lines=load_lines, max_test_seconds=max_seconds)


def make_load_failure_report(message: str, test_count: int) -> TestReport:
    """Return a report in which each of `test_count` tests is an error with `message`."""
    return TestReport((Outcome("the tests", "error", message),) * test_count, 0, loaded=False)


def _parse_result(status: str, fields: list[str]) -> TestResult:
    seconds, cpu_seconds, message, expected, actual, traceback_lines, obstacle, limit, accesses = fields
    return TestResult(
        status,
        message,
        expected,
        actual,
        traceback_lines=_parse_lines(traceback_lines),
        seconds=float(seconds),
        obstacle=obstacle,
        cpu_seconds=float(cpu_seconds),
        limit="memory" if limit else None,
        accesses=decode_accesses(accesses),
    )


def _parse_lines(text: str) -> LinesByPath:
    files = (part.partition(protocol.PATH_SEPARATOR) for part in text.split(protocol.FILE_SEPARATOR) if part)
    return {path: _parse_numbers(numbers) for path, _, numbers in files}


@lru_cache(maxsize=1024)  # many tests run the same lines of a file
def _parse_numbers(text: str) -> frozenset[int]:
    return frozenset(int(number) for number in text.split(",") if number != "None")
