"""Line coverage of a project's files."""

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from bugforge_env.harness.worker.project_protocol import COLLECT, FILE_SEPARATOR, LINES, PATH_SEPARATOR
from bugforge_env.harness.worker.protocol import SharedMemoryBuffer, escape_separators

_Trace = Callable[[FrameType, str, Any], Any]


class ProjectTracer:
    def __init__(self, buffer: SharedMemoryBuffer, copy_directory: str) -> None:
        self._buffer, self._copy_prefix = buffer, copy_directory + os.sep
        self._tracers: dict[str, _Trace | None] = {}
        self._lines: dict[str, set[int]] = {}
        self._unit = self._remaining_lines = 0
        self._suspended_units: list[tuple[int, dict[str, set[int]]]] = []

    def start_tracing(self, unit: int, max_lines: int) -> None:
        self._unit, self._remaining_lines = unit, max_lines
        self._suspended_units.clear()
        if threading := sys.modules.get("threading"):
            threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop_tracing(self) -> None:
        """Record the traced lines. It is also called at `max_lines`, so that a test that never ends has coverage."""
        if not self._unit:
            return
        sys.settrace(None)
        if threading := sys.modules.get("threading"):
            threading.settrace(None)
        self._record_lines(self._unit, self._pop_lines())
        for unit, lines in self._suspended_units:
            self._record_lines(unit, lines)
        self._unit = 0

    def wrap_untraced(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return `function` with tracing suspended, for slow work that runs none of the project's code."""

        def call_untraced(*arguments: Any, **options: Any) -> Any:
            tracer = sys.gettrace()
            sys.settrace(None)
            try:
                return function(*arguments, **options)
            finally:
                sys.settrace(tracer)

        return call_untraced

    def _pop_lines(self) -> dict[str, set[int]]:
        popped = {path: lines.copy() for path, lines in list(self._lines.items()) if lines}
        for path in popped:
            self._lines[path].clear()
        return popped

    def _record_lines(self, unit: int, files: dict[str, set[int]]) -> None:
        text = FILE_SEPARATOR.join(
            f"{path}{PATH_SEPARATOR}{','.join(map(str, lines))}" for path, lines in files.items()
        )
        is_truncated = self._remaining_lines < 0
        self._buffer.append_record(LINES, "load" if unit == COLLECT else "test", text, "truncated" * is_truncated)

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        filename = frame.f_code.co_filename
        try:
            tracer = self._tracers[filename]
        except KeyError:
            tracer = self._tracers[filename] = (
                self._make_tracer(filename) if filename.startswith(self._copy_prefix) else None
            )
        if tracer and self._unit != COLLECT and frame.f_code.co_name == "<module>":
            return self._trace_import(tracer)
        return tracer

    def _make_tracer(self, filename: str) -> _Trace:
        add_line = self._lines.setdefault(escape_separators(filename[len(self._copy_prefix) :]), set()).add

        def on_event(frame: FrameType, event: str, _: Any) -> Any:
            if event == "line":
                add_line(frame.f_lineno)
                self._remaining_lines -= 1
                if self._remaining_lines < 0:
                    self.stop_tracing()
            return on_event

        return on_event

    def _trace_import(self, tracer: _Trace) -> _Trace:
        """Record the lines of an import during a test as load lines, since every test depends on them."""
        self._suspended_units.append((self._unit, self._pop_lines()))
        self._unit = COLLECT

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            tracer(frame, event, argument)
            if event == "return" and self._unit:
                self._record_lines(COLLECT, self._pop_lines())
                self._unit, lines = self._suspended_units.pop()
                for path, line_numbers in lines.items():
                    self._lines[path].update(line_numbers)
            return on_event

        return on_event
