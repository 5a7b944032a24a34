"""Combines concurrent requests from several threads into one call."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Condition

_MAX_BATCH_WAIT_SECONDS = 0.5


class RequestBatcher[Request, Response]:
    """Has no thread of its own: the first caller that finds it idle runs `process_batch` for all pending requests."""

    def __init__(self, process_batch: Callable[[Sequence[Request]], Sequence[Response]]) -> None:
        self._process_batch = process_batch
        self._pending: list[tuple[Request, Future[Response]]] = []
        self._state_changed = Condition()
        self._is_busy = False

    def process_request(self, request: Request, batch_size: int = 1) -> Response:
        """Block until `request` is processed. A batch starts at `batch_size` pending requests, or on a timeout."""
        future: Future[Response] = Future()
        with self._state_changed:
            self._pending.append((request, future))
            self._state_changed.notify_all()
            self._state_changed.wait_for(lambda: future.done() or not self._is_busy)
            if future.done():
                return future.result()
            self._is_busy = True
        try:
            self._run_batch(batch_size)
        finally:
            with self._state_changed:
                self._is_busy = False
                self._state_changed.notify_all()
        return future.result()

    def _run_batch(self, batch_size: int) -> None:
        with self._state_changed:
            self._state_changed.wait_for(lambda: len(self._pending) >= batch_size, _MAX_BATCH_WAIT_SECONDS)
            batch, self._pending = self._pending, []
        try:
            responses = self._process_batch([request for request, _ in batch])
        except BaseException as error:  # every caller re-raises it from its future, including this one
            for _, future in batch:
                future.set_exception(error)
            return
        for (_, future), response in zip(batch, responses, strict=True):
            future.set_result(response)
