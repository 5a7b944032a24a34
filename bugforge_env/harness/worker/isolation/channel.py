"""A synchronous, re-entrant channel of calls between the test process and the code's process."""

from _thread import RLock
from abc import ABC, abstractmethod
from copy import copy, deepcopy
from marshal import dumps, loads
from os import read, write
from typing import Any, NoReturn

from bugforge_env.harness.worker.isolation.codec import Codec
from bugforge_env.harness.worker.isolation.proxies import SPECIAL_METHODS
from bugforge_env.harness.worker.watchdog import Watchdog

CALL, RETURN, RAISE, TIMEOUT, ABORT = range(5)
_LENGTH_BYTES = 4
_MAX_MESSAGE_BYTES = 512 << 20
_FIRST_READ_BYTES = 4096
_CHUNK_BYTES = 1 << 18


class ChannelClosed(Exception):
    """The other process has closed its end."""


def apply_operation(operation: str, target: Any, *arguments: Any) -> Any:
    """Apply to `target` the `operation` that the other process applied to its proxy."""
    if operation == "__call__":
        return target(*arguments[0], **dict(arguments[1]))
    if operation in SPECIAL_METHODS:
        return getattr(type(target), operation)(target, *arguments)
    if operation == "copy":
        return deepcopy(target) if arguments[0] else copy(target)
    return {"getattr": getattr, "setattr": setattr, "delattr": delattr}[operation](target, *arguments)  # type: ignore[operator]


class Channel(ABC):
    """A message is its kind, a context, updates of shared containers, its values, and released containers."""

    def __init__(self, descriptor: int, codec: Codec, watchdog: Watchdog) -> None:
        self.descriptor, self._codec, self._watchdog = descriptor, codec, watchdog
        self._lock = RLock()
        self._is_decoding = False
        """Decoding a set or dict can call the other process for a hash. Such calls do not synchronize containers."""
        self._synchronizes = True

    @abstractmethod
    def _handle_call(self, operation: str, *arguments: Any) -> Any: ...

    @abstractmethod
    def _get_context(self) -> object:
        """Return the plain data that accompanies the next message."""

    @abstractmethod
    def _set_context(self, context: Any) -> None: ...

    @abstractmethod
    def _find_line(self, error: BaseException) -> int: ...

    @abstractmethod
    def _raise_remote(self, error: BaseException, line: int) -> NoReturn: ...

    @abstractmethod
    def _abort_process(self, cause: BaseException | str) -> NoReturn:
        """Terminate the process, because the channel is unusable."""

    def call_remote(self, *values: object) -> Any:
        """Run an operation, the first of `values`, in the other process. Serve its calls until it returns."""
        with self._lock:
            self._send_message(CALL, list(values))
            return self.serve_calls()

    def serve_calls(self) -> Any:
        while True:
            kind, values = self._receive_message()
            if kind == CALL:
                self._answer_call(values)
            elif kind == RETURN:
                return values.pop()
            elif kind == RAISE:
                self._raise_remote(*values)
            else:
                self._watchdog.interrupt_test(*values)

    def _answer_call(self, values: list[Any]) -> None:
        """Run a call and send its result. `values` is reused, so that no reference keeps the arguments shared."""
        synchronizes = self._synchronizes
        try:
            kind, values[:] = RETURN, [self._handle_call(*values)]
        except BaseException as error:
            kind, values[:] = RAISE, [error, self._find_line(error)]
        if exceeded_limit := self._watchdog.exceeded_limit:
            kind, values[:] = TIMEOUT, exceeded_limit
        self._synchronizes = synchronizes
        self._send_message(kind, values)

    def _send_message(self, kind: int, values: list[Any]) -> None:
        codec, synchronizes = self._codec, self._synchronizes and not self._is_decoding
        try:
            updates = codec.collect_updates() if synchronizes else None
            encoded = codec.encode_all(tuple(values))
            values.clear()
            # The encoding refers to the snapshots of containers, and to no container itself.
            self.write_message(
                (kind, self._get_context(), updates, encoded, codec.collect_releases() if synchronizes else [])
            )
        except Exception as error:
            self._abort_process(error)

    def write_message(self, message: object) -> None:
        body = dumps(message)  # type: ignore[arg-type]
        data = memoryview(len(body).to_bytes(_LENGTH_BYTES, "big") + body)
        try:
            while data:
                data = data[write(self.descriptor, data) :]
        except OSError:
            raise ChannelClosed from None

    def _receive_message(self) -> tuple[int, list[Any]]:
        was_decoding = self._is_decoding
        try:
            kind, context, updates, encoded, released = loads(self._read_message(), allow_code=False)
            if kind == ABORT:
                self._abort_process(str(context))
            self._set_context(context)
            self._is_decoding = True
            self._codec.apply_updates(updates or ())  # type: ignore[arg-type]
            values = self._codec.decode_all(encoded)
            self._codec.apply_releases(released)
            _check_message_shape(kind, values)
        except BaseException as error:
            self._abort_process(error)
        self._is_decoding, self._synchronizes = was_decoding, updates is not None
        return kind, values

    def _read_message(self) -> bytes:
        chunks, size, expected_size = [], 0, 0
        while not expected_size or size < expected_size:
            try:
                chunk = read(
                    self.descriptor, min(expected_size - size, _CHUNK_BYTES) if expected_size else _FIRST_READ_BYTES
                )
            except OSError:
                chunk = b""
            if not chunk:
                raise ChannelClosed
            chunks.append(chunk)
            size += len(chunk)
            if not expected_size and size >= _LENGTH_BYTES:
                expected_size = _LENGTH_BYTES + int.from_bytes(b"".join(chunks)[:_LENGTH_BYTES], "big")
                if not size <= expected_size <= _MAX_MESSAGE_BYTES:
                    raise ValueError(f"a message of {size} bytes states a length of {expected_size}")
        return b"".join(chunks)[_LENGTH_BYTES:]


def _check_message_shape(kind: int, values: list[Any]) -> None:
    match kind, values:
        case 0, [str(), *_]:  # CALL
            pass
        case 1, [_]:  # RETURN
            pass
        case 2, [BaseException(), int(line)] if 0 <= line < 1 << 31:  # RAISE
            pass
        case 3, ["time" | "work", str(), int(line)] if 0 <= line < 1 << 31:  # TIMEOUT
            pass
        case _:
            raise ValueError(f"a message of kind {kind!r} has unexpected values")
