"""Measure `bugforge fix DIR` on generated one-line bugs in real packages, which are downloaded from PyPI.

python benchmarks/projects.py [NAME==VERSION...] [--bugs 20] [--seed 0] [--work DIRECTORY]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import venv
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any

import psutil
from rich.console import Console
from rich.table import Table

from bugforge_env import Task, fix_project, load_dataset
from bugforge_env.env import Attempt
from bugforge_env.source import encode_source

PACKAGES = ("toolz==1.2.0", "mistune==3.4.0", "semver==3.2.2")
BUGFORGE_COMMAND = (sys.executable, "-m", "bugforge_env")
PIP_COMMAND = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
MAX_REPAIR_SECONDS = 60
SAME_BATCH_SECONDS = 0.002
TIMED_BUG_COUNT, MAX_TIMED_RUNS, PYTEST_START_COUNT = 5, 150, 3


def install_package(requirement: str, working_directory: Path) -> tuple[Path, str]:
    """Return the unpacked source distribution, and an interpreter with an editable install of it and no BugForge."""
    package_directory = working_directory / requirement
    python = str(package_directory / "venv/bin/python")
    source_directory = package_directory / "source"
    if not source_directory.exists():
        download_options = ["--no-deps", "--no-binary", requirement.partition("=")[0], "--dest", package_directory]
        subprocess.run([*PIP_COMMAND, "download", *download_options, requirement], check=True)
        shutil.unpack_archive(next(package_directory.glob("*.tar.gz")), source_directory, filter="data")
        venv.create(package_directory / "venv", symlinks=True)
        requirements = ["pytest", "pytest-cov", "--editable", next(source_directory.iterdir())]
        subprocess.run([*PIP_COMMAND, "--python", python, "install", *requirements], check=True)
    return next(source_directory.iterdir()), python


@contextmanager
def apply_bug(root: Path, task: Task) -> Iterator[None]:
    path = root / task.program.path
    correct_bytes = path.read_bytes()
    path.write_bytes(encode_source(task.program.code))
    try:
        yield
    finally:
        path.write_bytes(correct_bytes)


def get_deselect_options(task: Task) -> list[str]:
    """Return the pytest options that deselect the tests that also fail on the correct code."""
    return [f"--deselect={test}" for test in task.program.project.set_aside]


def measure_repair(root: Path, python: str, task: Task) -> dict[str, Any]:
    """Run `bugforge fix` on `task` from a cold start. The reported memory is the sum over all its processes."""
    command = [*BUGFORGE_COMMAND, "fix", str(root), "--python", python, "--json", "--", *get_deselect_options(task)]
    peak_bytes = 0
    with apply_bug(root, task), tempfile.TemporaryFile() as output_file:
        start_time, process = perf_counter(), psutil.Popen(command, stdout=output_file)
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in process_tree))
            sleep(0.25)
        output_file.seek(0)
        seconds, repair = perf_counter() - start_time, json.loads(output_file.read() or "{}")
    return {
        "id": task.id,
        "repaired": repair.get("status") == "fixed" and seconds <= MAX_REPAIR_SECONDS,
        "exact": repair.get("files") == {task.program.path: task.reference},
        "seconds": round(seconds, 1),
        "megabytes": peak_bytes >> 20,
        "runs": repair.get("test_runs", 0),
        "edits": [edit["description"] for edit in repair.get("edits", ())],
    }


def time_candidates(root: Path, python: str, task: Task) -> tuple[int, float, float]:
    """Return the candidate count, their total seconds, and the seconds to start pytest on one failing test for each.

    The random agent tries more candidates, which gives more samples. Timing stops before the batch that contains the
    fix, since any search must run the whole suite on that patch.
    """
    candidate_times: list[float] = []
    pass_times = [inf]

    def record_attempt(attempt: Attempt) -> None:
        (pass_times if attempt.result and attempt.result.report.all_passed else candidate_times).append(perf_counter())

    with apply_bug(root, task):
        repair = fix_project(
            root, get_deselect_options(task), "random", max_runs=MAX_TIMED_RUNS, python=python, on_step=record_attempt
        )
        failing_test = next(outcome.name for outcome in repair.before.outcomes if outcome.status != "passed")
        options = ["--no-cov", "-p", "no:cacheprovider", "--tb=no"]
        pytest_durations = []
        for _ in range(PYTEST_START_COUNT):
            start_time = perf_counter()
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    [python, "-m", "pytest", *options, failing_test], cwd=root, capture_output=True, timeout=5
                )
                pytest_durations.append(perf_counter() - start_time)
    candidate_times = [time for time in candidate_times if time < min(pass_times) - SAME_BATCH_SECONDS]
    candidate_count = len(candidate_times) - 1 if pytest_durations else 0
    if candidate_count <= 0:
        return 0, 0.0, 0.0
    return candidate_count, candidate_times[-1] - candidate_times[0], candidate_count * min(pytest_durations)


def measure_package(requirement: str, working_directory: Path, bug_count: int, seed: int) -> list[str]:
    root, python = install_package(requirement, working_directory)
    path = working_directory / requirement / f"{bug_count}-bugs-{seed}.jsonl"
    if not path.exists():
        options = f"--lines 1 --target {bug_count} --seed {seed}".split()
        subprocess.run([*BUGFORGE_COMMAND, "generate", root, "--python", python, "--out", path, *options], check=True)
    tasks, records = load_dataset(path, python=python), []
    for task in tasks:
        records.append(measure_repair(root, python, task))
        print(json.dumps(records[-1]), flush=True)
    timings = [time_candidates(root, python, task) for task in tasks[:: max(1, bug_count // TIMED_BUG_COUNT)]]
    candidate_count, search_seconds, pytest_seconds = map(sum, zip(*timings, strict=True))
    repaired_records = [record for record in records if record["repaired"]]
    return [
        requirement,
        str(tasks[0].program.project.min_test_count),
        f"{len(repaired_records)} of {len(records)}",
        str(sum(record["exact"] for record in repaired_records)),
        f"{median([record['seconds'] for record in repaired_records] or [0]):.1f}",
        str(max(record["megabytes"] for record in records)),
        f"{candidate_count / search_seconds:.0f}",
        f"{pytest_seconds / search_seconds:.1f}",
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES)
    parser.add_argument("--bugs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, help="a directory that caches the packages and their bugs between runs")
    arguments = parser.parse_args()
    table = Table(
        "", "tests", "repaired", "exactly", "median s", "peak MB", "candidates per second", "x starting pytest"
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        working_directory = (arguments.work or Path(temporary_directory)).resolve()
        for requirement in arguments.packages:
            table.add_row(*measure_package(requirement, working_directory, arguments.bugs, arguments.seed))
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
