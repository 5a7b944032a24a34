"""Submit each task's reference to Patch-v0, and count the tasks that are solved and that run isolated.

python benchmarks/oracle.py DATASET... [--option KEY=PATH]... [--exclude PREFIX...] [--timeout N]

DATASET is a name or a task file, and each --option goes to its loader. Exits 1 if a valid task is not solved.
"""

import argparse
import sys
from collections import Counter, defaultdict

from bugforge_env import DebuggerEnv, load_dataset
from bugforge_env.errors import InvalidTaskError
from bugforge_env.harness import ExecutionMode, Harness
from bugforge_env.patches import format_code_block
from bugforge_env.validation.budgets import make_timeout_limits


class RecordingHarness(Harness):
    """Collects the execution modes of untrusted runs in `modes`."""

    def __init__(self) -> None:
        super().__init__()
        self.modes = set()

    def run(self, *arguments, **options):
        report = super().run(*arguments, **options)
        if options.get("untrusted"):
            self.modes.add(report.mode)
        return report


def count_results(tasks, timeout: float) -> Counter:
    """Count the valid, solved and isolated `tasks`. Isolated applies to the visible and the hidden tests."""
    counts = Counter(tasks=len(tasks))
    with RecordingHarness() as harness:
        env = DebuggerEnv(tasks, view="patch", harness=harness, limits=make_timeout_limits(timeout))
        for task in tasks:
            harness.modes.clear()
            try:
                env.reset(options={"task": task})
            except InvalidTaskError:
                continue
            *_, info = env.step(format_code_block(task.reference))
            is_solved, is_isolated = info["is_success"], harness.modes == {ExecutionMode.ISOLATED}
            counts.update(valid=1, solved=is_solved, isolated=is_isolated)
            if not (is_solved and is_isolated):
                print(
                    f"  {task.id}: {'solved' if is_solved else 'NOT SOLVED'}, {' and '.join(sorted(harness.modes))}",
                    flush=True,
                )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--option", action="append", default=[])
    parser.add_argument("--exclude", nargs="+", default=[], help="prefixes of the task ids to exclude")
    parser.add_argument("--timeout", type=float, default=3, help="seconds for each test")
    arguments, options, unsolved_count = parser.parse_args(), defaultdict(list), 0
    for key, _, value in (option.partition("=") for option in arguments.option):
        options[key].append(value)
    for name in arguments.datasets:
        tasks = [task for task in load_dataset(name, **options) if not task.id.startswith(tuple(arguments.exclude))]
        counts = count_results(tasks, arguments.timeout)
        print(name, *(f"{key} {counts[key]}" for key in ("tasks", "valid", "solved", "isolated")), sep=", ", flush=True)
        unsolved_count += counts["valid"] - counts["solved"]
    sys.exit(unsolved_count > 0)


if __name__ == "__main__":
    main()
