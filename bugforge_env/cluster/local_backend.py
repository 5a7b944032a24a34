"""The backend whose workers are processes on this machine."""

import multiprocessing
import os
import signal
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from threading import Thread
from typing import cast

from bugforge_env.cluster.messages import handle_message


class LocalBackend:
    def start_worker(
        self, index: int, init_message: bytes, *, oversubscribe: bool
    ) -> tuple[_LocalWorker, Future[bytes]]:
        worker = _LocalWorker(init_message)
        return worker, worker.init_reply


class _LocalWorker:
    """One executor per process, since a dead process breaks its executor and fails all of that executor's jobs."""

    def __init__(self, init_message: bytes) -> None:
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_process)
        self.init_reply = self.send_message(init_message)  # the first message spawns the process
        # The executor keeps the write end of its result pipe open. If the worker were killed in the middle of a reply,
        # the manager thread would never see EOF, and both the future and interpreter exit would block forever.
        self._executor._result_queue._writer.close()  # type: ignore[attr-defined]
        self._manager_thread = cast(Thread, self._executor._executor_manager_thread)

    def send_message(self, message: bytes) -> Future[bytes]:
        try:
            return self._executor.submit(handle_message, message)
        except BrokenProcessPool as error:  # the process died while idle
            reply = Future[bytes]()
            reply.set_exception(error)
            return reply

    def kill(self) -> None:
        self._executor.kill_workers()
        self._manager_thread.join()  # `kill_workers` only sends the signal; this thread reaps the process


def _initialize_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the driver saves its results, then kills this process
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent process does, so that killing the driver leaves no orphan."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
