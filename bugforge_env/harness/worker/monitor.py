"""Runs the units of a job one at a time, and records the outcome of each."""

from collections.abc import Callable
from os import _exit, getpid
from time import perf_counter_ns
from typing import Protocol

from bugforge_env.harness.worker.failures import Comparison, describe_failure, is_skip
from bugforge_env.harness.worker.line_tracer import Coverage
from bugforge_env.harness.worker.obstacles import describe_obstacles, reset_obstacles
from bugforge_env.harness.worker.output import OutputCapture
from bugforge_env.harness.worker.protocol import COLLECTED_TEST, LOAD, OUTPUT, Job, Plan, SharedMemoryBuffer
from bugforge_env.harness.worker.watchdog import Watchdog

UnitRecord = tuple[str, ...]
"""The status, message, expected value, actual value, line, limit, last line, lines, obstacle and accesses."""
_STATUS, _MESSAGE, _LIMIT = 0, 1, 5
SKIPPED: UnitRecord = ("skipped", *[""] * 9)


def is_failure(record: UnitRecord) -> bool:
    return record[_STATUS] not in ("passed", "skipped")


class MonitoredCode(Protocol):
    """The code under test, in this process or in another."""

    filename: str

    @property
    def start_test(self) -> Callable[[], None]: ...

    def stop_test(self) -> Coverage: ...

    def find_line(self, error: BaseException) -> int:
        """Return the line of the code that raised `error`, or 0."""


class Monitor:
    job: Job
    plan: Plan
    code: MonitoredCode

    def __init__(self, buffer: SharedMemoryBuffer) -> None:
        self.buffer = buffer
        self.output = OutputCapture(lambda _, data: buffer.append_record(OUTPUT, "", data.decode(errors="ignore")))
        self.watchdog = Watchdog(buffer.is_expired)
        self.violation = ""
        """Why the current unit fails, even if the tests catch the exception."""
        self.example_output = ""
        """The output of the current doctest example."""
        self.comparison: Comparison | None = None
        self.is_loaded = True
        """False once a failure to load the code has failed a unit."""
        self.has_stopped = False
        """Whether the job's `max_failures` or `fails_fast` skips the remaining tests."""
        self._has_timed_out = False
        self._load_failure: UnitRecord | None = None
        self._open_unit = self._start_time_ns = self._failure_count = self._pid = 0

    def start_job(self, job: Job, plan: Plan, code: MonitoredCode) -> None:
        self.job, self.plan, self.code = job, plan, code
        self._open_unit, self._failure_count, self._pid, self._load_failure = 0, 0, getpid(), None
        self._has_timed_out = self.has_stopped = False
        self.is_loaded = LOAD not in job.skipped_units
        self.output.start_capture(job.output_chars)
        # Accesses are reset once per job, since a test also depends on those of its set-up.
        # Code that is not on disk can cause only one audit event of interest, and the hook slows every traceback.
        may_be_audited = job.on_disk or (not plan.is_script and "input" in job.code)
        reset_obstacles(code.filename if job.is_traced else "", audits=may_be_audited)
        self.watchdog.start_job(code.filename, job.is_traced, job.max_executed_lines, job.seconds, job.cpu_seconds)

    def record_collected_test(self, name: str, *, is_optional: bool) -> None:
        """Record the collected test `name`. An optional test is counted only if it runs and is not skipped."""
        self.buffer.append_record(COLLECTED_TEST, "optional" * is_optional, name)

    def run_unit(self, unit: int, action: Callable[..., object], *arguments: object) -> None:
        """Run `action(*arguments)` as `unit`, unless that unit is skipped."""
        if self.begin_unit(unit):
            try:
                action(*arguments)
            except BaseException as error:
                self.end_unit(error)
            else:
                self.end_unit(None)

    def begin_unit(self, unit: int) -> bool:
        """End the open unit as passed, and open `unit`. Return False if `unit` must not run."""
        if self._open_unit:
            self.end_unit(None)
        if unit in self.job.skipped_units or (self.has_stopped and self.is_loaded):
            return False
        self._open_unit = unit
        self._restart_unit(unit)
        return True

    def end_unit(self, error: BaseException | None) -> None:
        """End the open unit, if there is one, with the exception `error` or as passed."""
        if unit := self._open_unit:
            record = self._finish_unit(error)
            self._open_unit = 0
            self.report_unit(unit, record)

    def report_unit(self, unit: int, record: UnitRecord) -> None:
        """Write the `record` of `unit` to the buffer, and count it if it is a failure."""
        status = record[_STATUS]
        if status not in ("passed", "skipped"):
            if self.is_loaded and (unit == LOAD or self._load_failure):
                self.is_loaded = False
                if self._load_failure:
                    self.buffer.append_record(str(LOAD), *self._load_failure)
            self._failure_count += 1
            self._has_timed_out |= status == "timeout"
            max_failures = self.job.max_failures
            has_exceeded = self._has_timed_out and max_failures is not None and self._failure_count > max_failures
            self.has_stopped = has_exceeded or self.job.fails_fast
        self.buffer.append_record(str(unit), *record)
        if record[_LIMIT] == "memory":  # the process may still hold the allocations that exhausted its memory
            _exit(0)

    def begin_nested_unit(self, unit: int = 0) -> None:
        """Inside the open unit, start a test or the `unit` LOAD, with a timeout and coverage of its own."""
        self._restart_unit(unit or self._open_unit)

    def end_nested_unit(self, error: BaseException | None) -> UnitRecord:
        record = self._finish_unit(error)
        self._restart_unit(self._open_unit)
        return record

    def run_import(self, load: Callable[[], None]) -> None:
        """Load the code inside the unit that imports it. A failure counts unless the tests handle it and pass."""
        violation = self.violation
        self.begin_nested_unit(LOAD)
        try:
            load()
        except BaseException as error:
            self._load_failure = self.end_nested_unit(error)
            self.violation = violation or (self._load_failure[_MESSAGE] if self._load_failure[_LIMIT] else "")
            raise
        record, self._load_failure = self.end_nested_unit(None), None
        if record[_STATUS] == "passed":
            self.violation = violation
            self.buffer.append_record(str(LOAD), *record)
        else:
            self._load_failure, self.violation = record, record[_MESSAGE]

    def _restart_unit(self, unit: int) -> None:
        self.violation = self.example_output = ""
        self.comparison = None
        self.buffer.begin_unit(unit)
        self.output.reopen_streams()
        self._start_time_ns = perf_counter_ns()
        self.code.start_test()

    def _finish_unit(self, error: BaseException | None) -> UnitRecord:
        line_count, last_line, lines = self.code.stop_test()
        if getpid() != self._pid:  # the code forked, and only the original process may report
            _exit(0)
        nanoseconds = perf_counter_ns() - self._start_time_ns
        if self.watchdog.exceeded_limit:
            limit, message, line = self.watchdog.exceeded_limit
            details: tuple[str, ...] | None = "timeout", message, "", "", str(line or ""), limit
        elif error is None and not self.violation:
            self.buffer.record_cost(line_count, nanoseconds)
            return "passed", "", "", self.example_output, "", "", last_line, lines, "", ""
        elif details := self._describe_failure(error):
            self.buffer.record_cost(line_count, nanoseconds)
        return (*details, last_line, lines, *describe_obstacles(error)) if details else SKIPPED

    def _describe_failure(self, error: BaseException | None) -> tuple[str, ...] | None:
        """Return the fields of a failure up to its limit, or None if the tests skipped it."""
        if self.violation or error is None:
            return "failed", self.violation, "", "", "", ""
        line = self.code.find_line(error)
        if is_skip(error):
            is_by_tests = self.plan.may_skip and not line
            return None if is_by_tests else ("failed", "the code tried to skip the test", "", "", str(line or ""), "")
        return describe_failure(error, self.code.filename, line, self.comparison)
