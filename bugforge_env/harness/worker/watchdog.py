"""Interrupts a test that exceeds its timeout, its CPU time limit or its limit of executed lines."""

import sys
from collections.abc import Callable
from functools import partial
from os.path import dirname
from time import process_time
from types import FrameType
from typing import NoReturn

from bugforge_env.harness.worker.iteration_counter import IterationCounter
from bugforge_env.harness.worker.line_tracer import NO_COVERAGE, Coverage, LineTracer
from bugforge_env.harness.worker.protocol import TESTS_FILE

if sys.platform != "win32":
    from signal import ITIMER_PROF, SIGPROF, SIGURG, setitimer, signal

_REPEAT_SECONDS = 0.05
_WORKER_DIRECTORY = dirname(__file__)

ExceededLimit = tuple[str, str, int]
"""The kind of limit, the message, and the line of the code that was executing or 0."""


class Timeout(BaseException):
    """Raised inside the test that exceeded a limit."""


class Watchdog:
    """The caller measures elapsed time and sends SIGURG on a timeout, which `is_expired` confirms."""

    def __init__(self, is_expired: Callable[[], bool]) -> None:
        self.exceeded_limit: ExceededLimit | None = None
        """The first limit that the current test exceeded, even if the code caught the exception."""
        self._is_expired = is_expired
        self._filename, self._is_traced, self._max_lines = "", False, 0
        self._seconds = self._cpu_seconds = self._cpu_start_time = 0.0
        on_work_exceeded = partial(self.interrupt_test, "work", "ran more lines than its work budget allows")
        self._tracer, self.iteration_counter = LineTracer(on_work_exceeded), IterationCounter(on_work_exceeded)
        if sys.platform != "win32":
            signal(SIGURG, self._handle_signal)
            signal(SIGPROF, self._handle_signal)

    def start_job(
        self, filename: str, is_traced: bool, max_lines: int | None, seconds: float, cpu_seconds: float | None
    ) -> None:
        self._filename, self._is_traced, self._max_lines = filename, is_traced, max_lines or sys.maxsize
        self._seconds, self._cpu_seconds = seconds, cpu_seconds or 0
        self._tracer.trace_file(filename if is_traced else "")
        if cpu_seconds and sys.platform != "win32":
            self._cpu_start_time = process_time()
            setitimer(ITIMER_PROF, cpu_seconds, _REPEAT_SECONDS)

    def stop_job(self) -> None:
        if self._cpu_seconds and sys.platform != "win32":
            setitimer(ITIMER_PROF, 0)

    def start_test(self) -> None:
        self.exceeded_limit = None
        if self._cpu_seconds:
            self._cpu_start_time = process_time()
        if self._is_traced:
            self._tracer.start_counting(self._max_lines)
        else:
            self.iteration_counter.start_counting(self._max_lines)

    def stop_test(self) -> Coverage:
        return self._tracer.stop_counting() if self._is_traced else NO_COVERAGE

    def get_coverage(self) -> Coverage:
        return self._tracer.get_coverage()

    def interrupt_test(self, limit: str, message: str, line: int) -> NoReturn:
        self.exceeded_limit = self.exceeded_limit or (limit, message, line)
        raise Timeout

    def check_expiry(self, line: int = 0) -> None:
        if self._is_expired():
            self.interrupt_test("time", f"timed out after {self._seconds:g} s", line)

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if number == SIGPROF and (remaining := self._cpu_seconds - (process_time() - self._cpu_start_time)) > 0:
            setitimer(ITIMER_PROF, remaining + 1e-4, _REPEAT_SECONDS)  # setting it for every test would be slower
        elif (line := self._find_interruptible_line(frame)) is None:
            pass  # the signal is sent again later
        elif number == SIGURG:
            self.check_expiry(line)
        elif self._cpu_seconds:
            self.interrupt_test("time", f"timed out after {self._cpu_seconds:g} s of processor time", line)

    def _find_interruptible_line(self, frame: FrameType | None) -> int | None:
        """Return the code's innermost line, 0 if only the tests are executing, or None inside the harness."""
        is_in_worker = frame and frame.f_code.co_filename.startswith(_WORKER_DIRECTORY)
        if frame and is_in_worker and "IS_INTERRUPTIBLE" not in frame.f_globals:
            return None
        line = None
        while frame:
            if frame.f_code.co_filename == self._filename:
                return frame.f_lineno or 0
            if frame.f_code.co_filename == TESTS_FILE:
                line = 0
            frame = frame.f_back
        return line
