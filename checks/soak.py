"""Soak test: step every environment while test workers are killed at random, and compare with a control run.

    python checks/soak.py [--steps 200000] [--seed 0]

Exits 1 if a verdict differs between the runs, if memory grows, or if a process, descriptor or file leaks. Linux only.
"""

import argparse
import gc
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice, zip_longest
from pathlib import Path
from random import Random
from statistics import median
from threading import Event, Thread
from typing import NamedTuple

import psutil
from small_encoder import save_small_encoder
from soak_episodes import generate_steps

from bugforge_env.sandbox.kernel import adopt_orphans

_KILL_INTERVAL_SECONDS = (0.05, 1.0)
_ROLE_BY_DEPTH = ("supervisor", "fork server", "runner")
_MEMORY_SAMPLE_COUNT = 200
_MAX_GROWTH_MB = 16
_MIN_STEPS_FOR_MEMORY_CHECK = 100_000
"""A shorter run ends while the bounded caches are still filling, so memory growth is expected."""


class SoakResult(NamedTuple):
    kill_counts: Counter[str]
    memory_samples_mb: list[float]
    leaks: list[str]


class _FaultInjector:
    """Kills random descendants of this process, whose only children are the harness's workers."""

    def __init__(self, seed: int) -> None:
        self.kill_counts: Counter[str] = Counter()
        self.step_completed = Event()
        """Limits each step to one kill: the harness attributes two consecutive kills to the test itself."""
        self._rng, self._stop_event = Random(seed), Event()
        self._orphans: set[psutil.Process] = set()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        thread = Thread(target=self._kill_periodically)
        thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
            thread.join()

    def _kill_periodically(self) -> None:
        while not self._stop_event.wait(self._rng.uniform(*_KILL_INTERVAL_SECONDS)):
            if self.step_completed.is_set():
                with suppress(psutil.NoSuchProcess, ValueError):  # the process exited first
                    self._kill_random_descendant()
                self.step_completed.clear()

    def _kill_random_descendant(self) -> None:
        current_process = psutil.Process()
        # Orphans must exit by themselves: killing them would hide leaked processes.
        descendants = current_process.children(recursive=True)
        if candidates := [process for process in descendants if process not in self._orphans]:
            target = self._rng.choice(candidates)
            depth = target.parents().index(current_process)
            self._orphans.update([target, *target.children(recursive=True)])
            target.kill()
            self.kill_counts[_ROLE_BY_DEPTH[min(depth, len(_ROLE_BY_DEPTH) - 1)]] += 1


def _measure_memory_mb() -> float:
    """Return the resident memory of this process plus that of its largest descendant, since their number varies."""
    current_process, sizes = psutil.Process(), [0]
    for process in current_process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            sizes.append(process.memory_info().rss)
    return float(current_process.memory_info().rss + max(sizes)) / 2**20


def _find_leaked_processes() -> list[psutil.Process]:
    """Reap the exited orphans that this process adopted, and return the descendants that are still running."""
    return psutil.wait_procs(psutil.Process().children(recursive=True), timeout=3)[1]


def _run_soak(directory: Path, name: str, step_count: int, seed: int, *, injects_faults: bool) -> SoakResult:
    scratch_directory = directory / name
    scratch_directory.mkdir()
    os.chdir(scratch_directory)
    tempfile.tempdir = str(scratch_directory)
    adopt_orphans()
    next(generate_steps(directory / "encoder", seed))  # libraries keep the files that they open on import
    gc.collect()
    descriptor_count, initial_files = psutil.Process().num_fds(), set(scratch_directory.iterdir())
    memory_samples_mb = []
    injector = _FaultInjector(seed)
    with (
        injector.run_in_background() if injects_faults else nullcontext(),
        (directory / f"{name}.jsonl").open("w") as log,
    ):
        verdicts = generate_steps(directory / "encoder", seed)
        for step, verdict in enumerate(islice(verdicts, step_count)):
            print(json.dumps(verdict), file=log)
            injector.step_completed.set()
            if step % max(1, step_count // _MEMORY_SAMPLE_COUNT) == 0:
                memory_samples_mb.append(_measure_memory_mb())
        verdicts.close()
    leaks = [f"process {process.pid}" for process in _find_leaked_processes()]
    leaks += [f"file {path.name}" for path in set(scratch_directory.iterdir()) - initial_files]
    leaks += ["a descriptor"] * (psutil.Process().num_fds() - descriptor_count)
    return SoakResult(injector.kill_counts, memory_samples_mb, leaks)


def _compare_logs(directory: Path) -> Iterator[str]:
    step_counts: Counter[str] = Counter()
    with (directory / "faulty.jsonl").open() as faulty_log, (directory / "control.jsonl").open() as control_log:
        for step, (faulty_line, control_line) in enumerate(zip_longest(faulty_log, control_log, fillvalue=""), 1):
            if faulty_line != control_line:
                yield f"step {step:,} differs\n  faulty:  {faulty_line.strip()}\n  control: {control_line.strip()}"
                return
            step_counts[json.loads(faulty_line)[0]] += 1
    print(f"equal verdicts: {_format_counts(step_counts)}")


def _check_resources(name: str, result: SoakResult, step_count: int) -> Iterator[str]:
    quarter_length = max(1, len(result.memory_samples_mb) // 4)
    third_quarter_mb = median(result.memory_samples_mb[-2 * quarter_length : -quarter_length] or [0])
    last_quarter_mb = median(result.memory_samples_mb[-quarter_length:])
    checks_memory = step_count >= _MIN_STEPS_FOR_MEMORY_CHECK
    note = "" if checks_memory else f" (checked from {_MIN_STEPS_FOR_MEMORY_CHECK:,} steps)"
    print(f"{name}: {third_quarter_mb:.0f} MB in the third quarter, {last_quarter_mb:.0f} MB in the last{note}")
    if checks_memory and last_quarter_mb > third_quarter_mb + _MAX_GROWTH_MB:
        yield f"{name}: memory grew by {last_quarter_mb - third_quarter_mb:.0f} MB"
    if result.leaks:
        yield f"{name} leaked {', '.join(result.leaks)}"


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments, start_time = parser.parse_args(), time.monotonic()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    with tempfile.TemporaryDirectory(prefix="soak-") as temporary_directory:
        directory = Path(temporary_directory)
        save_small_encoder(directory / "encoder")
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            futures = {
                name: pool.submit(
                    _run_soak, directory, name, arguments.steps, arguments.seed, injects_faults=name == "faulty"
                )
                for name in ("faulty", "control")
            }
            results = {name: future.result() for name, future in futures.items()}
        print(f"killed: {_format_counts(results['faulty'].kill_counts)}")
        failures = list(_compare_logs(directory))
    failures += [
        failure for name, result in results.items() for failure in _check_resources(name, result, arguments.steps)
    ]
    if not results["faulty"].kill_counts:
        failures.append("no worker was killed: increase --steps")
    print(*failures or [f"passed: {arguments.steps:,} steps in {time.monotonic() - start_time:.0f} s"], sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
