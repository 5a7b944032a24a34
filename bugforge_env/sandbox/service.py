"""A helper process that serves method calls as JSON lines, and cleans up after itself however its caller exits."""

import json
import os
import select
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from tempfile import mkdtemp
from threading import Thread
from typing import Any

from bugforge_env.errors import BugForgeError, HarnessError, InputError
from bugforge_env.sandbox import kernel
from bugforge_env.sandbox.cleanup import discard_path
from bugforge_env.sandbox.launcher import SupervisorProcess, kill_descendants, make_module_command

_DEFAULT_TIMEOUT_SECONDS = 60.0
_SHUTDOWN_MESSAGE = b"\n"
"""Closing the pipe is not enough if a fork of the caller has inherited it."""


class ServiceClient:
    """The client of a process that runs `module`, which must call `serve_requests`. Errors call it `name`."""

    def __init__(self, module: str, name: str) -> None:
        self._name, self._owner_pid = name, os.getpid()
        self._process = SupervisorProcess(make_module_command(module), stdout=subprocess.PIPE, start_new_session=True)
        directories: list[str] = []
        self.close = weakref.finalize(self, _stop_service, self._process, directories, self._owner_pid)
        directories.append(self._exchange_message(b"", _DEFAULT_TIMEOUT_SECONDS))

    @property
    def is_running(self) -> bool:
        return self._owner_pid == os.getpid() and self.close.alive and self._process.poll() is None

    def call_method(self, method: str, *arguments: object, timeout: float = _DEFAULT_TIMEOUT_SECONDS) -> Any:
        """Return the result of `method`. Close the service after `timeout` seconds, or if the call is interrupted."""
        if not self.is_running:
            raise HarnessError(f"{self._name} has stopped")
        return self._exchange_message(json.dumps([method, *arguments]).encode() + b"\n", timeout)

    def _exchange_message(self, request: bytes, timeout: float) -> Any:
        responses = self._process.stdout
        assert responses
        try:
            self._process.send_message(request)
            poller = select.poll()
            poller.register(responses, select.POLLIN)
            if not poller.poll(1000 * timeout):
                raise HarnessError(f"{self._name} did not respond within {timeout:g} s")
            if not (line := responses.readline()).endswith(b"\n"):
                raise HarnessError(f"{self._name} stopped: {self._process.read_stderr_tail() or 'it was killed'}")
        except BaseException:
            self.close()
            raise
        kind, value = json.loads(line)
        if kind != "result":
            raise (InputError if kind == "input" else HarnessError)(value)
        return value


def _stop_service(process: SupervisorProcess, directories: list[str], owner_pid: int) -> None:
    if owner_pid != os.getpid():
        return
    process.send_message(_SHUTDOWN_MESSAGE)
    process.stop()
    for directory in directories:  # in case the service was killed before its own clean-up
        discard_path(directory)


def serve_requests(create_server: Callable[[Path], object]) -> None:
    """Serve the methods of `create_server(directory)`. The directory is removed when this process exits."""
    kernel.adopt_orphans()
    responses = os.dup(1)
    os.dup2(2, 1)
    directory = mkdtemp(prefix="bugforge-")
    requests: SimpleQueue[bytes] = SimpleQueue()

    def shut_down(*_: object) -> None:
        try:
            kill_descendants()
            discard_path(directory)
        finally:
            os._exit(0)

    def read_requests() -> None:
        """Run in a thread, so that the caller's exit is detected even during a request."""
        with open(0, "rb", closefd=False) as lines:
            while (line := lines.readline()).strip():
                requests.put(line)
        shut_down()

    def send_response(kind: str, value: object) -> None:
        with open(responses, "w", closefd=False) as file:
            print(json.dumps([kind, value]), file=file)

    signal.signal(signal.SIGTERM, shut_down)
    Thread(target=read_requests, daemon=True).start()
    try:
        server = create_server(Path(directory).resolve())
        send_response("result", directory)
        while True:
            method, *arguments = json.loads(requests.get())
            try:
                send_response("result", getattr(server, method)(*arguments))
            except BugForgeError as error:
                send_response("input" if isinstance(error, InputError) else "harness", str(error))
    except BaseException as error:
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", file=sys.stderr, flush=True)
    finally:
        shut_down()
