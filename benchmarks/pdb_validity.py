"""List PDB's invalid tasks, and check that on the others the reference scores 1 and the unchanged code 0.

python benchmarks/pdb_validity.py --path FILE... --tests FILE...
"""

import argparse
from collections import defaultdict

from bugforge_env import load_dataset, score_patch
from bugforge_env.dataset import check_task
from bugforge_env.errors import InvalidTaskError
from bugforge_env.harness import Harness
from bugforge_env.scoring import Scores


class CachingHarness(Harness):
    """Caches reports, since many tasks share one reference."""

    def __init__(self) -> None:
        super().__init__()
        self._reports = {}

    def run(self, program, tests, *, original=None, **options):
        key = (program, tests, *options.items())
        if key not in self._reports:
            self._reports[key] = super().run(program, tests, original=original, **options)
        return self._reports[key]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--path", nargs="+", required=True)
    parser.add_argument("--tests", nargs="+", required=True)
    tasks = load_dataset("pdb", **vars(parser.parse_args()))
    invalid_ids_by_cause, expected_score_count = defaultdict(list), 0
    with CachingHarness() as harness:
        for task in tasks:
            try:
                check_task(task, harness)
                scores = [score_patch(task, code, harness=harness) for code in (task.reference, task.program.code)]
            except InvalidTaskError as error:
                invalid_ids_by_cause[str(error).removeprefix(f"{task.id}: ")].append(task.id)
                continue
            if scores == [Scores(1, 1, 1, 1), Scores(0, 0, 0, 0)]:
                expected_score_count += 1
            else:
                print(f"{task.id}: the reference scores {scores[0]}, the unchanged code {scores[1]}")
    for cause, ids in invalid_ids_by_cause.items():
        print(f"{len(ids)} invalid, because {cause}: {' '.join(ids)}")
    valid_count = len(tasks) - sum(map(len, invalid_ids_by_cause.values()))
    print(f"{valid_count} of {len(tasks)} tasks are valid")
    print(f"on {expected_score_count} the reference scores 1 and the unchanged code 0")


if __name__ == "__main__":
    main()
