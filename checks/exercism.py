"""Compare the harness with pytest and unittest on every exercise of a checkout of github.com/exercism/python.

    python checks/exercism.py DIRECTORY [--seed 0] [--only NAME ...]

Each exercise is run with its example solution and three mutants of it, both as trusted and as untrusted code.
Prints each disagreement and the totals, and exits 1 if there is one. pytest and unittest run outside the sandbox, with
a timeout and a memory limit, so an exercise whose files import a networking module is excluded. POSIX only.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import pytest

from bugforge_env import run_tests
from bugforge_env.analysis.names import NameUsage
from bugforge_env.dataset.generation.mutations import find_mutations
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import Harness
from bugforge_env.sandbox.limits import Limits
from bugforge_env.source import parse_unchecked
from bugforge_env.task import Program

MUTANT_COUNT = 3
MAX_MUTANT_ATTEMPTS = 30
CPU_SECONDS, WALL_SECONDS, MEMORY_MB = 10, 60, 1024
LIMITS = Limits(seconds=WALL_SECONDS, total_seconds=WALL_SECONDS, cpu_seconds=CPU_SECONDS, memory_mb=MEMORY_MB)
NETWORK_MODULES = {"socket", "ssl", "http", "urllib", "requests", "httpx", "ftplib", "smtplib", "subprocess"}
PYTEST_OPTIONS = ["-x", "--tb=no", "--assert=plain", "--disable-plugin-autoload", "-pno:cacheprovider"]


class Exercise(NamedTuple):
    name: str
    stub: Program
    example: str
    tests_path: str
    tests: str


def read_exercises(directory: Path) -> Iterator[Exercise]:
    for config in sorted(directory.glob("exercises/*/*/.meta/config.json")):
        root, roles = config.parent.parent, json.loads(config.read_bytes())["files"]
        path, tests_path = roles["solution"][0], roles["test"][0]
        example_path = (roles.get("example") or roles["exemplar"])[0]
        stub, tests, example = ((root / name).read_text("utf-8") for name in (path, tests_path, example_path))
        other_paths = [file for file in sorted(root.glob("*.py")) if file.name not in (path, tests_path)]
        files = tuple((file.name, file.read_bytes()) for file in other_paths)
        yield Exercise(f"{root.parent.name}/{root.name}", Program(stub, path, files), example, tests_path, tests)


def uses_network(exercise: Exercise) -> bool:
    texts = exercise.example, exercise.tests, *(data.decode() for _, data in exercise.stub.files)
    return any(
        name.partition(".")[0] in NETWORK_MODULES for name in NameUsage.from_trees(map(parse_unchecked, texts)).imports
    )


def make_mutants(example: Program, rng: Random) -> list[Program]:
    """Return up to MUTANT_COUNT distinct mutants of `example`, preferring those that load."""
    code, mutations_by_type = example.code, list(find_mutations(example.code).values())
    loadable_mutants: list[Program] = []
    unloadable_mutants: list[Program] = []
    for _ in range(MAX_MUTANT_ATTEMPTS if mutations_by_type else 0):
        start, end, new, _ = rng.choice(rng.choice(mutations_by_type))
        mutant = example.with_code(code[:start] + new + code[end:])
        if mutant not in (example, *loadable_mutants, *unloadable_mutants):
            (loadable_mutants if run_tests(mutant, "assert True").all_passed else unloadable_mutants).append(mutant)
        if len(loadable_mutants) == MUTANT_COUNT:
            break
    return (loadable_mutants + unloadable_mutants)[:MUTANT_COUNT]


def execute_runner(runner: str, directory: str, tests_path: str) -> None:
    """Run `runner` under resource limits, and exit this child process with its status."""
    os.chdir(directory)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_MB << 20, MEMORY_MB << 20))
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if runner == "unittest":
        os.execv(sys.executable, [sys.executable, "-m", "unittest", "--failfast", tests_path])
    os._exit(pytest.main([*PYTEST_OPTIONS, tests_path]))


def run_reference_runner(runner: str, exercise: Exercise, program: Program) -> bool:
    """Return True if `program` passes the exercise's tests under `runner`, "pytest" or "unittest"."""
    with tempfile.TemporaryDirectory() as directory:
        files = *program.files, (program.path, program.code.encode()), (exercise.tests_path, exercise.tests.encode())
        for name, data in files:
            Path(directory, name).write_bytes(data)
        context = multiprocessing.get_context("forkserver")
        child = context.Process(target=execute_runner, args=(runner, directory, exercise.tests_path))
        child.start()
        child.join(WALL_SECONDS)
        child.kill()
        child.join()
        return child.exitcode == 0


def compare_verdicts(harness: Harness, exercise: Exercise, program: Program, totals: Counter[str]) -> list[str]:
    """Return a description of each verdict on `program` that differs from pytest's."""
    expected = run_reference_runner("pytest", exercise, program)
    totals["programs that pass pytest" if expected else "programs that fail pytest"] += 1
    differences = []
    if "TestCase" in exercise.tests:
        totals["programs also run with unittest"] += 1
        if run_reference_runner("unittest", exercise, program) != expected:
            differences.append(f"pytest says {expected}, unittest says {not expected}")
    try:
        untrusted = harness.run(
            program, exercise.tests, limits=LIMITS, untrusted=True, original=exercise.stub, reference=exercise.example
        )
        reports = run_tests(program, exercise.tests, limits=LIMITS), untrusted
    except InvalidTestsError as error:
        return differences + [f"pytest says {expected}, the harness refuses the tests: {error}"] * expected
    if program.code == exercise.stub.with_code(exercise.example).code:
        totals[f"exercises in the {untrusted.mode.name.lower()} mode"] += 1
        print(f"{exercise.name}: {untrusted.mode.name.lower()}, {untrusted.total} tests", flush=True)
    for report in reports:
        if report.all_passed != expected:
            cause = next((f" ({item.name}: {item.message})" for item in report.outcomes if item.status != "passed"), "")
            differences.append(f"pytest says {expected}, the {report.mode.name.lower()} mode does not{cause}")
    return differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="substrings of the exercise names")
    arguments = parser.parse_args()
    exercises = [
        item for item in read_exercises(arguments.directory) if any(part in item.name for part in arguments.only)
    ]
    if not exercises:
        parser.error(f"{arguments.directory} has no matching exercises/*/*/.meta/config.json")
    multiprocessing.set_forkserver_preload(["__main__", "pytest", "unittest.mock"])
    totals = Counter({"disagreements": 0})
    with Harness() as harness:
        for exercise in exercises:
            if uses_network(exercise):
                totals["exercises excluded for network use"] += 1
                continue
            totals["exercises"] += 1
            example = exercise.stub.with_code(exercise.example)
            mutants = make_mutants(example, Random(f"{arguments.seed} {exercise.name}"))
            for index, program in enumerate([example, *mutants]):
                for difference in compare_verdicts(harness, exercise, program, totals):
                    totals["disagreements"] += 1
                    label = f"mutant {index}" if index else "example"
                    print(f"DISAGREEMENT {exercise.name}, {label}: {difference}", flush=True)
    print(*(f"{count} {name}" for name, count in sorted(totals.items())), sep="\n")
    return int(totals["disagreements"] > 0)


if __name__ == "__main__":
    sys.exit(main())
