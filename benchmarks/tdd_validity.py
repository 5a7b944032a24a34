"""Check that the oracle solves every valid test-first, reverse and robustness task, and the do-nothing agent none.

python benchmarks/tdd_validity.py DATA [--only NAME...] [--limit N]

DATA is a directory that contains the published files at any depth.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bugforge_env.evaluation import evaluate


def list_datasets(data_directory: Path) -> dict[str, tuple[str, dict[str, object]]]:
    """Return the dataset name and loader options for each title."""

    def find_files(pattern: str) -> list[Path]:
        return sorted(data_directory.rglob(pattern)) or sys.exit(f"{data_directory} contains no {pattern}")

    humaneval_paths, mbpp_paths = find_files("HumanEval.jsonl*"), find_files("mbpp.jsonl")
    return {
        "humaneval": ("humaneval", {"path": humaneval_paths}),
        "humaneval-staged": ("humaneval", {"path": humaneval_paths, "one_at_a_time": True, "description": False}),
        "humaneval+": ("humaneval+", {"path": find_files("HumanEvalPlus-OriginFmt*")}),
        "mbpp": ("mbpp", {"path": mbpp_paths}),
        "mbpp+": ("mbpp+", {"path": find_files("MbppPlus-OriginFmt*")}),
        "builtin-tdd": ("builtin-tdd", {"one_at_a_time": True}),
        "write-test": ("write-test", {}),
        "llmeval": (
            "llmeval",
            {"path": find_files("*humaneval*.json") + find_files("*mbpp*.json"), "solutions": mbpp_paths},
        ),
        "humanevalcomm": ("humanevalcomm", {"path": find_files("HumanEvalComm*.jsonl"), "tests": humaneval_paths}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--limit", type=int)
    arguments, unexpected_count = parser.parse_args(), 0
    for title, (name, options) in list_datasets(arguments.data).items():
        if arguments.only and title not in arguments.only:
            continue
        with TemporaryDirectory() as output_directory:
            run = evaluate(["oracle", "nothing"], name, options=options, limit=arguments.limit, out=output_directory)
        completed_records = [record for record in run.records.values() if record.status == "played"]
        solving_agents = [record.agent for record in completed_records if record.solved]
        print(
            f"{title}: {run.summary.tasks} of {len(run.config.dataset.task_ids)} tasks are valid; "
            f"the oracle solves {solving_agents.count('oracle')}, "
            f"the do-nothing agent {solving_agents.count('nothing')}"
        )
        for task, cause in run.summary.invalid.items():
            print(f"  invalid, {task}: {cause}")
        for record in completed_records:
            if record.solved != (record.agent == "oracle"):
                unexpected_count += 1
                print(f"  UNEXPECTED: {record.agent} on {record.task}")
        unexpected_count += len(run.status.errors)
        sys.stdout.flush()
    sys.exit(unexpected_count > 0)


if __name__ == "__main__":
    main()
