"""The process of isolated code, and the fork server that creates one for each run. Neither ever holds a test."""

import sys
from _socket import SCM_RIGHTS, SOL_SOCKET, socket, socketpair
from contextlib import suppress
from importlib import import_module
from marshal import dumps, loads
from os import _exit, close, getpid
from typing import Any, NoReturn

from bugforge_env.harness.worker.failures import find_innermost_line, format_value
from bugforge_env.harness.worker.isolation.access import can_export
from bugforge_env.harness.worker.isolation.channel import ABORT, CALL, Channel, ChannelClosed, apply_operation
from bugforge_env.harness.worker.isolation.codec import Codec
from bugforge_env.harness.worker.isolation.proxies import CurrentRun
from bugforge_env.harness.worker.libraries import reset_interpreter
from bugforge_env.harness.worker.loader import CodeLoader, find_entry_point
from bugforge_env.harness.worker.output import OutputCapture
from bugforge_env.harness.worker.protocol import CODE_FILE, Linkage
from bugforge_env.harness.worker.scripts import run_script
from bugforge_env.harness.worker.watchdog import Watchdog
from bugforge_env.sandbox.kernel import limit_resources

_MAX_OUTPUT_BYTES = 16 << 20
"""The limit on printed output for each message."""
_WARM_UP_COUNT = 20


def _create_socket_pair() -> tuple[int, int]:
    first, second = socketpair()
    return first.detach(), second.detach()


class CandidateServer:
    """Sends the channel descriptor of each new process over the socket `control`, and later its exit status."""

    @staticmethod
    def create_control_channel() -> tuple[int, int]:
        """Return the descriptors of the test process's end and of the candidate server's end."""
        return _create_socket_pair()

    def __init__(self, control: int) -> None:
        self._control, self._descriptor = socket(fileno=control), -1
        self._channel = _CandidateChannel()

    def warm_up(self) -> None:
        """Encode and decode typical calls, so that each fork need not specialize the same code again."""
        code = dumps((compile("from typing import *\ndef copy(items): return items[:]", CODE_FILE, "exec"),))
        linkage = tuple(Linkage("solution.py", "solution", (), (), False))
        for _ in range(_WARM_UP_COUNT):
            self._channel.answer_locally("start", code, linkage, False, False, None, 1, None, True)
            self._channel.answer_locally("copy", [1, 2], False)
            self._channel.answer_locally("get_global", "solution", "copy")
            self._channel.answer_locally("__call__", sorted, ([2, 1],), ())
        self._channel.reset_codec()

    def open_channel(self) -> None:
        self._descriptor, other_end = _create_socket_pair()
        self._control.sendmsg([b"."], [(SOL_SOCKET, SCM_RIGHTS, other_end.to_bytes(4, sys.byteorder))])
        close(other_end)

    def close_channel(self) -> None:
        close(self._descriptor)

    def run_candidate(self) -> None:
        self._control.detach()
        self._channel.serve_descriptor(self._descriptor)


class _CandidateChannel(Channel):
    def __init__(self) -> None:
        super().__init__(-1, Codec(None), Watchdog(lambda: True))
        self._loader = CodeLoader()
        self._printed: list[tuple[int, bytes]] = []
        self._output = OutputCapture(lambda descriptor, data: self._printed.append((descriptor, data)))
        self._is_traced, self._pid = False, 0
        self._operations: dict[str, Any] = {
            "import_libraries": self._import_libraries,
            "start": self._start_job,
            "import": lambda name: bool(import_module(name)),
            "get_global": lambda module, name: getattr(sys.modules[module], name),
            "set_global": lambda module, name, value: setattr(sys.modules[module], name, value),
            "provide_global": lambda module, name, value: vars(sys.modules[module]).setdefault(name, value) is value,
            "list_globals": self._list_globals,
            "entry_point": lambda module, parameter: find_entry_point(vars(import_module(module)), parameter),
            "run_script": lambda stdin: run_script(self._loader, stdin),
        }
        CurrentRun.forwarder = self
        sys.dont_write_bytecode = True

    def answer_locally(self, *values: object) -> None:
        """Send the call `values` to this same process and answer it, for the warm-up."""
        first, second = socketpair()
        self._codec, self._pid, self.descriptor = Codec(can_export), getpid(), first.fileno()
        self._send_message(CALL, list(values))
        self._codec, self.descriptor = Codec(None), second.fileno()
        self._answer_call(self._receive_message()[1])
        first.close()
        second.close()

    def reset_codec(self) -> None:
        self._codec = Codec(None)

    def serve_descriptor(self, descriptor: int) -> None:
        self.descriptor, self._pid = descriptor, getpid()
        self.serve_calls()

    def forward_operation(self, operation: str, target: object, *arguments: object) -> Any:
        return self.call_remote(operation, target, *arguments)

    def _handle_call(self, operation: str, *arguments: Any) -> Any:
        handler = self._operations.get(operation)
        return handler(*arguments) if handler else apply_operation(operation, *arguments)

    def _import_libraries(self, names: tuple[str, ...]) -> None:
        for name in names:
            with suppress(Exception):  # the code raises the same error, if it executes the import
                import_module(name)

    def _start_job(
        self,
        parts: bytes,
        linkage: tuple[Any, ...],
        on_disk: bool,
        is_traced: bool,
        max_lines: int | None,
        seconds: float,
        cpu_seconds: float | None,
        loads_now: bool,
        resource_limits: tuple[int, int] | None = None,
    ) -> None:
        if resource_limits:
            limit_resources(*resource_limits)
        reset_interpreter()
        self._loader.configure_module(Linkage(*linkage), on_disk)
        self._loader.parts, self._is_traced = loads(parts), is_traced
        self._output.start_capture(_MAX_OUTPUT_BYTES)
        self._watchdog.start_job(self._loader.filename, is_traced, max_lines, seconds, cpu_seconds)
        self._watchdog.start_test()
        if loads_now:
            sys.modules["__main__"] = self._loader.load_module()

    def _list_globals(self, module: str) -> tuple[str, ...]:
        """Return the names that a star import of `module` binds."""
        members = vars(sys.modules[module])
        return tuple(members.get("__all__") or (name for name in members if not name.startswith("_")))

    def _get_context(self) -> object:
        if getpid() != self._pid:  # the code forked, and only the original process may answer
            _exit(0)
        printed, self._printed, self._output.capacity = self._printed, [], _MAX_OUTPUT_BYTES
        return printed, self._watchdog.get_coverage() if self._is_traced else None

    def _set_context(self, is_new_test: Any) -> None:
        if is_new_test is True:
            self._output.reopen_streams()
            self._watchdog.start_test()

    def _find_line(self, error: BaseException) -> int:
        return find_innermost_line(error, self._loader.filename)

    def _raise_remote(self, error: BaseException, line: int) -> NoReturn:
        raise error

    def _abort_process(self, cause: BaseException | str) -> NoReturn:
        if not isinstance(cause, ChannelClosed):
            with suppress(Exception):
                self.write_message(
                    (ABORT, f"a value cannot be passed to or from the tests: {format_value(cause)}", (), (), ())
                )
        _exit(0)
