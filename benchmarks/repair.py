"""Count the bugs that `fix()` repairs when it gets only the code and the visible tests, as from a user.

python benchmarks/repair.py BUGS.jsonl... --agents dqn heuristic [--max-runs N] [--log FILE]
"""

import json
import os
from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean, median
from time import perf_counter
from typing import Any

from rich.console import Console
from rich.table import Table

from bugforge_env import Task, fix, load_dataset, run_tests, score_patch

COLUMNS = (
    "bugs",
    "agent",
    "pass",
    "hidden too",
    "in 15 runs",
    "in 100",
    "median s",
    "longest s",
    "precision",
    "recall",
)


def measure_repair(task: Task, agent: str, seconds: float, max_runs: int | None) -> dict[str, Any]:
    start_time = perf_counter()
    repair = fix(task.program, task.tests, agent, seconds, max_runs)
    record = {"id": task.id, "agent": agent, "seconds": perf_counter() - start_time, "runs": repair.test_runs}
    record["status"] = repair.status
    if repair.status != "fixed":
        return record
    score = score_patch(task, repair.code)
    return record | {
        "found_after": repair.found_after,
        "solved": not task.hidden_tests or run_tests(task.program.with_code(repair.code), task.hidden_tests).all_passed,
        "precision": score.precision,
        "recall": score.recall,
        "edits": [f"{edit.operator}, {edit.describe()}" for edit in repair.edits],
    }


def summarize_records(records: list[dict[str, Any]]) -> list[str]:
    """Return the table cells. The median time and PDB's scores cover the fixed bugs, and the longest time all bugs."""
    fixed_records = [record for record in records if "edits" in record]
    counts_within_runs = (sum(record["found_after"] <= runs for record in fixed_records) for runs in (15, 100))
    counts = len(fixed_records), sum(record["solved"] for record in fixed_records), *counts_within_runs
    return [
        *(f"{count} ({count / len(records):.0%})" for count in counts),
        f"{median([record['seconds'] for record in fixed_records] or [0]):.2f}",
        f"{max(record['seconds'] for record in records):.1f}",
        *(f"{fmean([record[name] for record in fixed_records] or [0]):.2f}" for name in ("precision", "recall")),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--agents", nargs="+", default=["dqn"])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--max-runs", type=int)
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file that gets one JSON line per bug")
    arguments = parser.parse_args()
    table = Table(*COLUMNS)
    with arguments.log.open("w") as log:
        for tasks in map(load_dataset, arguments.datasets):
            for agent in arguments.agents:
                records = []
                for task in tasks:
                    records.append(measure_repair(task, agent, arguments.seconds, arguments.max_runs))
                    print(json.dumps(records[-1]), file=log, flush=True)
                failing_records = [record for record in records if record["status"] != "already-passing"]
                table.add_row(
                    f"{tasks.name}, {len(failing_records)} of {len(tasks)} fail",
                    agent,
                    *summarize_records(failing_records),
                )
    Console(width=160).print(table)


if __name__ == "__main__":
    main()
