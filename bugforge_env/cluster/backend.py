"""The interface that a backend (local processes or Ray) provides to `WorkerSupervisor`."""

from concurrent.futures import Future
from typing import Protocol


class WorkerHandle(Protocol):
    def send_message(self, message: bytes) -> Future[bytes]:
        """Pass `message` to `handle_message` in the worker, and return a future of the reply.

        Messages are handled in order. The future fails only if the worker is lost.
        """

    def kill(self) -> None: ...


class Backend(Protocol):
    def start_worker(
        self, index: int, init_message: bytes, *, oversubscribe: bool
    ) -> tuple[WorkerHandle, Future[bytes]]:
        """Start the worker with `index`, and return its handle and a future of its reply to `init_message`.

        The worker waits for a free core, unless `oversubscribe` allows it to share one.
        """
