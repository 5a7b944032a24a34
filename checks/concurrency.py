"""Compare the verdicts of many concurrent callers of `run_tests` with those of a serial run. Exit 1 if any differs.

python checks/concurrency.py DATASET... [--callers 64] [--verdicts 1000]

The programs are the buggy and correct versions of tasks drawn from each DATASET, alternately direct and untrusted. One
in twenty also uses 0.3 s of processor time as it loads, which on a loaded core takes far longer than the timeout.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random
from time import perf_counter

from bugforge_env import load_dataset, run_tests

BUSY_LOOP = "\nimport time as _t\n_end = _t.process_time() + 0.3\nwhile _t.process_time() < _end: sum(range(20_000))\n"


def get_verdict(case: tuple[str, str, bool]) -> tuple[str, ...]:
    code, tests, is_untrusted = case
    return tuple(outcome.status for outcome in run_tests(code, tests, untrusted=is_untrusted).outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--callers", type=int, default=64)
    parser.add_argument("--verdicts", type=int, default=1000)
    arguments, rng = parser.parse_args(), Random(0)
    tasks = rng.choices([task for name in arguments.datasets for task in load_dataset(name)], k=arguments.verdicts)
    cases = [
        (
            rng.choice([task.program.code, task.reference]) + BUSY_LOOP * (rng.random() < 0.05),
            task.tests,
            index % 2 == 0,
        )
        for index, task in enumerate(tasks)
    ]
    results = []
    for caller_count in (1, arguments.callers):
        start_time = perf_counter()
        with ThreadPoolExecutor(caller_count) as pool:
            results.append(list(pool.map(get_verdict, cases)))
        statuses = Counter(status for verdict in results[-1] for status in verdict)
        print(f"{caller_count} callers: {perf_counter() - start_time:.0f} s, {dict(statuses)}", flush=True)
    differences = [(task.id, *pair) for task, *pair in zip(tasks, *results, strict=True) if pair[0] != pair[1]]
    print(*differences, f"{len(cases) - len(differences)} of {len(cases)} verdicts are equal", sep="\n")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
