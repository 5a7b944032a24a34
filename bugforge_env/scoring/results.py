"""Scores PDB's results files, in which each bug record has a patch in `debug_results.solution`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bugforge_env.dataset.pdb.bug_records import BugRecord, serialize_task
from bugforge_env.dataset.pdb.checkouts import CheckoutResolver
from bugforge_env.dataset.pdb.edits import get_reference_edits, group_into_blocks
from bugforge_env.dataset.pdb.loading import join_tests
from bugforge_env.dataset.pdb.validation import describe_first_failure
from bugforge_env.dataset.record_files import Paths, list_record_files, read_record_files
from bugforge_env.errors import InvalidTaskError
from bugforge_env.harness import Harness, borrow_harness
from bugforge_env.scoring.patch import score_patch
from bugforge_env.scoring.scores import Scores
from bugforge_env.task import Task


class _DebugResults(BaseModel):
    solution: str | None


class _ResultRecord(BugRecord):
    debug_results: _DebugResults


@dataclass(frozen=True)
class ScoredSet:
    """The scores of one results file."""

    path: Path
    tolerance: int
    scores: list[tuple[str, Scores]] = field(default_factory=list)
    """The task id and the scores of each patch."""
    invalid_reasons: dict[str, str] = field(default_factory=dict)
    """Maps the id of each excluded task to the reason."""


def choose_default_tolerance(tasks: Sequence[Task]) -> int:
    """Return 1 if most bugs in `tasks` span several lines, and otherwise 2."""
    bug_sizes = [len(bug) for task in tasks for bug in group_into_blocks(get_reference_edits(task))]
    return 1 if 2 * bug_sizes.count(1) < len(bug_sizes) else 2


def make_result_record(task: Task, model: str, solution: str) -> dict[str, Any]:
    """Return the record of a results file for `model`'s `solution` to `task`."""
    return serialize_task(task) | {"debug_results": {"model": model, "solution": solution}}


def score_result_files(
    paths: Paths,
    tests: Paths | None = None,
    tolerance: int | None = None,
    on_progress: Callable[[int, int], object] = lambda completed_count, total_count: None,
    *,
    allow_uncontained: bool = False,
    checkouts: CheckoutResolver | None = None,
) -> list[ScoredSet]:
    """Score every patch in `paths`, and return one `ScoredSet` for each file.

    Args:
        paths: The results files.
        tests: The files with the benchmarks' tests. If None, the tests are downloaded.
        tolerance: As in `score_patch`. If None, it is chosen for each file from the sizes of its bugs.
        on_progress: Called after each patch with the completed count and the total count.
        allow_uncontained: Whether to run patches even if the sandbox is unavailable.
        checkouts: Resolves the repositories of tasks that need one.
    """
    records_by_path = {
        path: [record.parse_as(_ResultRecord) for record in read_record_files(path)]
        for path in list_record_files(paths)
    }
    tasks = join_tests(
        [record for records in records_by_path.values() for record in records], tests, checkouts=checkouts
    )
    remaining_tasks, scored_sets, completed_count = iter(tasks), [], 0
    with borrow_harness(allow_uncontained) as harness:
        for path, records in records_by_path.items():
            file_tasks = list(islice(remaining_tasks, len(records)))
            scored_set = ScoredSet(path, choose_default_tolerance(file_tasks) if tolerance is None else tolerance)
            scored_sets.append(scored_set)
            for task, record in zip(file_tasks, records, strict=True):
                _add_score(scored_set, task, record.debug_results.solution or "", harness)
                completed_count += 1
                on_progress(completed_count, len(tasks))
    return scored_sets


def _add_score(scored_set: ScoredSet, task: Task, solution: str, harness: Harness) -> None:
    """Add the scores of `solution` to `scored_set`, or record why `task` is invalid."""
    try:
        if describe_first_failure(task, task.program.code, harness) is None:
            raise InvalidTaskError("the buggy code already passes the tests")
        scored_set.scores.append((task.id, score_patch(task, solution, scored_set.tolerance, harness)))
    except InvalidTaskError as error:
        scored_set.invalid_reasons[task.id] = str(error).removeprefix(f"{task.id}: ")
