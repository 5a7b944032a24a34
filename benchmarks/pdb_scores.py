"""Compare `score_patch` with the scores that PDB's own evaluator gave.

    python benchmarks/pdb_scores.py DIRECTORY

DIRECTORY contains livecodebench_pdb_multi.json, livecodebench-standin-tests.jsonl and reference-scores.jsonl.
"""

import argparse
import math
from dataclasses import asdict
from pathlib import Path

from bugforge_env import load_dataset, score_patch
from bugforge_env.dataset.records import read_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    dataset = load_dataset(
        "pdb", path=directory / "livecodebench_pdb_multi.json", tests=directory / "livecodebench-standin-tests.jsonl"
    )
    tasks = {task.id: task for task in dataset}
    patches = [record.fields for record in read_records(directory / "reference-scores.jsonl")]
    equal_count = 0
    for patch in patches:
        actual = asdict(score_patch(tasks[patch["task_id"]], patch["solution"], patch["tolerance"]))
        expected = {name: patch[name] for name in actual}
        if all(math.isclose(actual[name], expected[name], abs_tol=1e-4) for name in actual):
            equal_count += 1
        else:
            print(f"{patch['task_id']} ({patch['kind']}): BugForge {actual}, PDB {expected}")
    print(f"all four scores are equal on {equal_count} of {len(patches)} patches")


if __name__ == "__main__":
    main()
