"""PDB's hard subset: the tasks on which few runs have perfect scores."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from bugforge_env.dataset.pdb.bug_records import BugRecord
from bugforge_env.dataset.record_files import Paths, list_paths, read_record_files, write_json
from bugforge_env.errors import InputError
from bugforge_env.outputs import check_outputs, lock_files
from bugforge_env.scoring import Scores
from bugforge_env.scoring.score_files import read_scores

_PERFECT_SCORES = Scores(1, 1, 1, 1)


class HardSubsetCounts(NamedTuple):
    hard_count: int
    scored_count: int


def select_hard_tasks(run_scores: Iterable[Mapping[str, Scores]], fewer_than: int) -> set[str]:
    """Return the ids of the tasks on which fewer than `fewer_than` runs have all four scores equal to 1.

    `run_scores` has one mapping from task id to scores per run. A task that no run scored is not returned.
    """
    if fewer_than < 1:
        raise InputError(f"fewer_than must be at least 1, not {fewer_than}")
    perfect_counts: Counter[str] = Counter()
    for scores_by_task in run_scores:
        perfect_counts.update({task_id: int(scores == _PERFECT_SCORES) for task_id, scores in scores_by_task.items()})
    return {task_id for task_id, perfect_count in perfect_counts.items() if perfect_count < fewer_than}


def write_hard_subset(
    output_path: Path, bug_paths: Paths, score_paths: Iterable[Path], fewer_than: int
) -> HardSubsetCounts:
    """Copy the records of the hard tasks from `bug_paths` to `output_path`. `score_paths` has one file per run."""
    score_paths, bug_paths = list(score_paths), list_paths(bug_paths)
    check_outputs([output_path], [*score_paths, *bug_paths])
    run_scores = [read_scores(path) for path in score_paths]
    hard_ids = select_hard_tasks(run_scores, fewer_than)
    records = [(record.parse_as(BugRecord).task_id, record.fields) for record in read_record_files(bug_paths)]
    scored_count = sum(any(task_id in scores for scores in run_scores) for task_id, _ in records)
    if not scored_count:
        raise InputError("the scores files contain none of the tasks in the bug files")
    hard_records = [fields for task_id, fields in records if task_id in hard_ids]
    with lock_files([output_path]):
        write_json(output_path, hard_records)
    return HardSubsetCounts(len(hard_records), scored_count)
