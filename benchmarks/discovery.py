"""Verify the discovery tasks in Chromium. Exit 1 if a verdict is unexpected or differs between repeats.

The unchanged app must fail the target test and pass the preservation test, the reference must pass both, and the patch
that removes the feature must fail one.
"""

import argparse
import sys

from bugforge_env.discovery import AppRuntime, VerificationResult, Verifier, load_tasks
from bugforge_env.discovery.task_files import BUILTIN_TASK_DIRECTORY
from bugforge_env.errors import InputError

EXPECTED_STATUSES = {
    "baseline": {("fail", "pass")},
    "reference": {("pass", "pass")},
    "removal": {("fail", "fail"), ("fail", "pass"), ("pass", "fail")},
}


def check_verdicts(task_id: str, patch_name: str, results: list[VerificationResult]) -> bool:
    """Print a table row, and return True if all `results` are equal and are those expected for `patch_name`."""
    statuses = {result.statuses for result in results}
    problem = "DISAGREE" if len(statuses) > 1 else "" if statuses <= EXPECTED_STATUSES[patch_name] else "WRONG"
    status_cells = " ".join("/".join(result.statuses) for result in results)
    print(f"{task_id:26}{patch_name:11}{status_cells}  {problem}".rstrip(), flush=True)
    if problem:
        for reason in sorted({verdict.reason for result in results for verdict in result} - {""}):
            print(f"    {reason}")
    return not problem


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="?", default=BUILTIN_TASK_DIRECTORY, help="a directory of tasks; by default the built-in ones"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", default="", help="a comma-separated list of task ids")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    row_results = []
    try:
        tasks = load_tasks(arguments.tasks, cases=arguments.cases)
        print(f"{'task':26}{'patch':11}target/preservation, in each repeat")
        with AppRuntime() as runtime:
            verifier = Verifier(runtime)
            for task in tasks:
                for patch_name, diff in {"baseline": "", "reference": task.reference, "removal": task.removal}.items():
                    if diff is not None:
                        results = [verifier.verify(task, diff) for _ in range(arguments.repeats)]
                        row_results.append(check_verdicts(task.id, patch_name, results))
    except InputError as error:
        parser.error(str(error))
    print(
        f"{sum(row_results)} of {len(row_results)} rows are as expected, "
        f"over {len(tasks)} tasks and {arguments.repeats} repeat(s)"
    )
    return int(not all(row_results))


if __name__ == "__main__":
    sys.exit(main())
