"""Captures the start of standard output and standard error, and discards the rest."""

import sys
from collections.abc import Callable
from io import RawIOBase, TextIOWrapper
from typing import Any


class _Sink(RawIOBase):
    def __init__(self, output: "OutputCapture", descriptor: int) -> None:
        self._output, self._descriptor = output, descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        if (output := self._output).capacity > 0:
            captured = bytes(data[: output.capacity])
            output.capacity -= len(captured)
            output.on_write(self._descriptor, captured)
        return len(data)


class OutputCapture:
    """Passes each write's descriptor and data to `on_write`, until `capacity` bytes have been written."""

    def __init__(self, on_write: Callable[[int, bytes], None]) -> None:
        self.capacity, self.on_write = 0, on_write
        self._open_streams()

    def _open_streams(self) -> None:
        self._sinks: list[Any] = [_Sink(self, 1), _Sink(self, 2)]
        self._stdout, self._stderr = (
            TextIOWrapper(sink, "utf-8", "backslashreplace", "\n", write_through=True) for sink in self._sinks
        )

    def start_capture(self, capacity: int) -> None:
        self.capacity = capacity
        sys.stdout, sys.stderr = self._stdout, self._stderr
        vars(sys).update(__stdout__=self._stdout, __stderr__=self._stderr)

    def reopen_streams(self) -> None:
        """Reopen the streams that an earlier test closed."""
        if self._sinks[0].closed or self._sinks[1].closed:
            self._open_streams()
            self.start_capture(self.capacity)
