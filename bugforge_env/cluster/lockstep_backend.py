"""The backend for local workers that take thousands of short jobs a second in lockstep, as vector environments do.

Unlike an executor's, a message passes through no thread on its way out, and a worker can use its idle time. A worker
does not import `__main__`, so the calling script needs no main guard and may itself be a daemon process.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import IO, NoReturn

from bugforge_env.cluster import messages
from bugforge_env.sandbox.cores import list_cores, pin_to_core

# A worker finds the same modules as its caller.
_START_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_messages; serve_messages()"
_IDLE_DELAY_SECONDS = 0.002
"""The worker that replies last gets its next job sooner than this, so idle work never delays the slowest worker."""
_GIL_RELEASE_SECONDS = 0.0001
"""The pause between two parts of idle work, in which the reading thread gets the GIL."""


class LockstepBackend:
    """If there are as many workers as cores, each is pinned to one."""

    def __init__(self, worker_count: int) -> None:
        cores = list_cores()
        self._cores = cores if len(cores) == worker_count else []

    def start_worker(self, index: int, init_message: bytes, *, oversubscribe: bool) -> tuple[_Worker, Future[bytes]]:
        worker = _Worker(self._cores[index] if self._cores else None)
        return worker, worker.send_message(init_message)


class _Worker:
    def __init__(self, core: int | None) -> None:
        command = [sys.executable, "-c", _START_SCRIPT, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if core is not None:
            pin_to_core(core, self._process.pid)
        self._replies: deque[Future[bytes]] = deque()
        self._lock, self._exit_message = Lock(), ""
        self._reader = Thread(target=self._read_replies, args=(self._process.stdout,), daemon=True)
        self._reader.start()

    def send_message(self, message: bytes) -> Future[bytes]:
        reply = Future[bytes]()
        with self._lock:
            if self._exit_message:
                reply.set_exception(ChildProcessError(self._exit_message))
                return reply
            self._replies.append(reply)
        assert self._process.stdin
        with suppress(OSError):  # the worker has died, and the reader fails the reply
            _write_message(self._process.stdin, message)
        return reply

    def _read_replies(self, stream: IO[bytes]) -> None:
        with stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                message = pickle.load(stream)
                self._replies.popleft().set_result(message)
        exit_message = f"the worker process exited with status {self._process.wait()}"
        with self._lock:
            self._exit_message = exit_message
        while self._replies:
            self._replies.popleft().set_exception(ChildProcessError(exit_message))

    def kill(self) -> None:
        self._process.kill()
        self._reader.join()
        assert self._process.stdin
        with suppress(OSError):  # it may hold part of a message
            self._process.stdin.close()


def _write_message(stream: IO[bytes], message: bytes) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def serve_messages() -> NoReturn:
    """Answer the messages on standard input. Exit as soon as it closes, so that a killed caller leaves no orphan."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the caller decides what happens to its workers
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a job prints must not reach the replies
    pending_messages: SimpleQueue[bytes] = SimpleQueue()

    def read_requests() -> None:
        try:
            while True:
                pending_messages.put(pickle.load(requests))
        finally:
            os._exit(0)

    Thread(target=read_requests, daemon=True).start()
    timeout: float | None = None
    while True:
        try:
            message = pending_messages.get(timeout=timeout)
        except Empty:
            timeout = _GIL_RELEASE_SECONDS if messages.run_idle_work() else None
        else:
            _write_message(replies, messages.handle_message(message))
            timeout = _IDLE_DELAY_SECONDS
