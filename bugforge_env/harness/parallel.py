"""Distributes test runs over the CPU cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from bugforge_env.harness.harness import Harness, borrow_harness
from bugforge_env.sandbox.cores import list_cores

_MAX_THREADS = 8  # the GIL serializes the encoding and decoding of jobs, so more threads stay idle
_MIN_ITEMS_PER_THREAD = 2


def map_in_parallel[Item, Result](
    run: Callable[[Item, Harness], Result], items: Sequence[Item], harness: Harness, should_stop: Callable[[], bool]
) -> list[Result]:
    """Return `run(item, harness)` for each of `items`, in order. Each additional thread borrows its own harness.

    Once `should_stop()` is true no further item starts, so only a prefix is returned. The first item always runs.
    """
    results: dict[int, Result] = {}
    indices = count()

    def run_items(thread_harness: Harness) -> None:
        while not (results and should_stop()) and (index := next(indices)) < len(items):
            results[index] = run(items[index], thread_harness)

    def run_items_on_borrowed_harness() -> None:
        with borrow_harness(harness.allow_uncontained) as thread_harness:
            run_items(thread_harness)

    thread_count = min(len(list_cores()), _MAX_THREADS, len(items) // _MIN_ITEMS_PER_THREAD)
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(run_items_on_borrowed_harness) for _ in range(thread_count - 1)]
        run_items(harness)
        for future in futures:
            future.result()
    return [results[index] for index in sorted(results)]
