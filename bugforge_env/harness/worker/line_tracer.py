"""Counts and records the lines that the code under test executes. Other code runs at full speed."""

from collections.abc import Callable
from sys import maxsize, monitoring
from types import CodeType

IS_INTERRUPTIBLE = True
"""The watchdog may raise a timeout in this module's frames, since they run within a line of the code."""

Coverage = tuple[int, str, str]
"""The number of lines executed, the last line, and the distinct lines separated by commas."""
NO_COVERAGE: Coverage = (0, "", "")

_TOOL_ID = 4  # the lower ids are for debuggers, coverage tools and profilers
_EVENTS = monitoring.events


class LineTracer:
    def __init__(self, on_limit_exceeded: Callable[[int], None]) -> None:
        self._filename = ""
        self._loop_lines: dict[int, tuple[CodeType, int]] = {}
        """By the offset of a jump: the code object in which it last ended a one-line loop, and the line."""
        self._is_registered = False
        executed_lines: set[int] = set()
        line_count = last_line = 0
        line_limit = maxsize

        # These are closures, because closure variables are the fastest to access.
        def on_line(_: CodeType, line: int) -> None:
            nonlocal line_count, last_line
            executed_lines.add(last_line := line)
            line_count += 1
            if line_count > line_limit:
                on_limit_exceeded(line)

        def start_counting(max_lines: int) -> None:
            nonlocal line_count, last_line, line_limit
            line_count, last_line, line_limit = 0, 0, max_lines
            executed_lines.clear()

        def stop_counting() -> Coverage:
            nonlocal line_limit
            line_limit = maxsize
            return get_coverage()

        def get_coverage() -> Coverage:
            return line_count, str(last_line), repr(executed_lines)[1:-1] if executed_lines else ""

        self._on_line, self.get_coverage = on_line, get_coverage
        self.start_counting, self.stop_counting = start_counting, stop_counting

    def trace_file(self, filename: str) -> None:
        """Trace the code objects of `filename` that start from now on, or none if it is empty."""
        self._filename = filename
        self._loop_lines.clear()
        if filename and not self._is_registered:
            self._is_registered = True
            monitoring.use_tool_id(_TOOL_ID, "bugforge")
            monitoring.register_callback(_TOOL_ID, _EVENTS.PY_START, self._on_start)
            monitoring.register_callback(_TOOL_ID, _EVENTS.LINE, self._on_line)
            monitoring.register_callback(_TOOL_ID, _EVENTS.JUMP, self._on_jump)
            monitoring.set_events(_TOOL_ID, _EVENTS.PY_START)

    def _on_start(self, code: CodeType, _: int) -> object:
        if code.co_filename == self._filename:
            monitoring.set_local_events(_TOOL_ID, code, _EVENTS.LINE | _EVENTS.JUMP)
        return monitoring.DISABLE

    def _on_jump(self, code: CodeType, source: int, target: int) -> object:
        """Count each iteration of a one-line loop, which raises no line event, as a line."""
        if target > source:
            return monitoring.DISABLE
        loop_code, line = self._loop_lines.get(source, (None, 0))
        if loop_code is not code:
            line = 0
            for start, stop, number in code.co_lines():
                if start <= target < stop:
                    line = number or 0
                if start <= source < stop and (number != line or not line):
                    return monitoring.DISABLE
            self._loop_lines[source] = code, line
        self._on_line(code, line)
        return None
