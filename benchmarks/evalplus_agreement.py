"""Compare verdicts and speed on HumanEval+ with those of evalplus's `untrusted_check`.

python benchmarks/evalplus_agreement.py DATA [--limit N] [--skip N]

DATA contains HumanEvalPlus-OriginFmt, HumanEval and humanevalpack files at any depth. Each task gets the canonical
solutions of the first two, and the buggy one of the third. Both sides stop at the first failure. Reading the files
is not timed; BugForge's compiling of each suite is.
"""

import argparse
import os
import re
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from evalplus.eval import PASS, untrusted_check

from bugforge_env import load_dataset
from bugforge_env.dataset.record_files import read_record_files
from bugforge_env.harness import Harness, Limits
from bugforge_env.validation.hidden_tests import passes_hidden_tests

INVALID_TASK_ID = "HumanEval/32"
SECONDS_PER_INPUT = 1.0  # evalplus's minimum


class TestCases(NamedTuple):
    inputs: list
    expected_results: list
    tolerance: float


def read_problems(data_directory: Path, pattern: str) -> dict[str, dict]:
    paths = sorted(data_directory.rglob(pattern)) or sys.exit(f"{data_directory} contains no {pattern}")
    records = (record.fields for record in read_record_files(paths))
    return {record["task_id"].replace("Python/", "HumanEval/"): record for record in records}


def extract_published_cases(suite: str) -> TestCases:
    """Return the inputs, expected results and tolerance by executing `suite`, independently of BugForge's loader."""
    namespace = {}
    exec(re.sub(r"(?s)    for i, .*", "    return locals()\n", suite, count=1, flags=re.IGNORECASE), namespace)
    check_locals = namespace["check"](None)
    expected_results = check_locals.get("results") or [
        namespace["ref_func"](*arguments) for arguments in check_locals["inputs"]
    ]
    tolerance = float(suite.rstrip().rpartition(",")[2].rstrip(")"))
    return TestCases(check_locals["inputs"], expected_results, tolerance)


def passes_evalplus(code: str, entry_point: str, cases: TestCases) -> bool:
    status, _ = untrusted_check(
        "humaneval",
        code,
        cases.inputs,
        entry_point,
        cases.expected_results,
        cases.tolerance,
        ref_time=[0.0] * len(cases.inputs),
        fast_check=True,
        min_time_limit=SECONDS_PER_INPUT,
    )
    return status == PASS


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its running and terminated descendants."""
    total_seconds = sum(os.times()[:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total_seconds += sum(child.cpu_times()[:4])
    return total_seconds


@contextmanager
def record_duration(durations: list[tuple[float, float]]):
    start_cpu_seconds, start_time = get_cpu_seconds(), time.perf_counter()
    yield
    wall_seconds = time.perf_counter() - start_time
    durations.append((get_cpu_seconds() - start_cpu_seconds, wall_seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, help="the index after the last task")
    parser.add_argument("--skip", type=int, default=0, help="the index of the first task")
    parser.add_argument("--each", action="store_true", help="print each task's wall times")
    arguments = parser.parse_args()
    plus_problems, base_problems, pack_problems = (
        read_problems(arguments.data, f"{name}*") for name in ("HumanEvalPlus-", "HumanEval.", "humanevalpack")
    )
    tasks = load_dataset("humaneval+", path=sorted(arguments.data.rglob("HumanEvalPlus-*")))
    tasks = tasks[arguments.skip : arguments.limit]
    durations, verdicts = defaultdict(list), []
    limits = Limits(seconds=SECONDS_PER_INPUT, memory_mb=4096)
    with Harness() as harness:
        for task in (task for task in tasks if task.id != INVALID_TASK_ID):
            solutions = {
                "plus": task.reference,
                "base": base_problems[task.id]["prompt"] + base_problems[task.id]["canonical_solution"],
            }
            if task.id in pack_problems:
                solutions["buggy"] = pack_problems[task.id]["prompt"] + pack_problems[task.id]["buggy_solution"]
            entry_point = plus_problems[task.id]["entry_point"]
            cases = extract_published_cases(plus_problems[task.id]["test"])
            with record_duration(durations["BugForge"]):
                bugforge_verdicts = [
                    passes_hidden_tests(task, task.program.with_code(code), harness, limits)
                    for code in solutions.values()
                ]
            with record_duration(durations["evalplus"]):
                evalplus_verdicts = [passes_evalplus(code, entry_point, cases) for code in solutions.values()]
            for kind, bugforge_verdict, evalplus_verdict in zip(
                solutions, bugforge_verdicts, evalplus_verdicts, strict=True
            ):
                verdicts.append((bugforge_verdict, evalplus_verdict))
                if bugforge_verdict != evalplus_verdict:
                    print(f"{task.id}, {kind}: BugForge {bugforge_verdict}, evalplus {evalplus_verdict}")
            if arguments.each:
                print(
                    task.id,
                    bugforge_verdicts,
                    *(f"{name} {values[-1][1]:.3f} s" for name, values in durations.items()),
                    flush=True,
                )
    equal_count = sum(actual == expected for actual, expected in verdicts)
    failure_count = sum(not expected for _, expected in verdicts)
    print(f"{equal_count} of {len(verdicts)} verdicts are equal; evalplus fails {failure_count}")
    for index, clock in enumerate(("processor", "wall")):
        bugforge_seconds, evalplus_seconds = (np.array(durations[name])[:, index] for name in ("BugForge", "evalplus"))
        bugforge_total, evalplus_total = bugforge_seconds.sum(), evalplus_seconds.sum()
        speedup = evalplus_total / bugforge_total
        print(f"{clock}: evalplus {evalplus_total:.1f} s, BugForge {bugforge_total:.1f} s, {speedup:.2f}x")
    ratios = evalplus_seconds / bugforge_seconds
    print(f"wall time by task: median {np.median(ratios):.2f}x; 2x or more on {(ratios >= 2).sum()} of {len(ratios)}")
    sys.exit(equal_count < len(verdicts))


if __name__ == "__main__":
    main()
