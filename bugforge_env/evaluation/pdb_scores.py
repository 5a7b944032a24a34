"""PDB's scores for the final code of episodes, and PDB's results and scores files."""

import json
from collections.abc import Sequence
from math import inf
from operator import attrgetter
from pathlib import Path

from cachetools import Cache, cachedmethod

from bugforge_env.dataset.record_files import write_json
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.task_selection import TasksById
from bugforge_env.harness import Harness, borrow_harness
from bugforge_env.scoring import Scores, score_patch
from bugforge_env.scoring.results import choose_default_tolerance, make_result_record
from bugforge_env.scoring.score_files import get_scores_path, read_scores, write_scores


class PatchScorer:
    """Scores each distinct patch once, even if it is an agent's latest patch in several rounds."""

    def __init__(self, tasks: TasksById, *, reuse_score_files: bool) -> None:
        self._tasks = {task_id: task for task_id, task in tasks.items() if task.reference is not None}
        self._tolerance = choose_default_tolerance(list(self._tasks.values()))
        self._reuse_score_files = reuse_score_files
        self._score_cache = Cache[tuple[str, str], Scores](maxsize=inf)
        for task_id, task in self._tasks.items():
            # Only valid tasks are scored, so their initial code fails.
            self._score_cache[task_id, task.program.code] = Scores(0, 0.0, 0.0, 0.0)

    def write_round_files(
        self, results_path: Path, records: Sequence[EpisodeRecord], *, allow_uncontained: bool
    ) -> dict[str, Scores]:
        """Write `records` to `results_path` and their scores to the matching scores file, and return the scores.

        Tasks without a reference are omitted from both files.
        """
        records = [record for record in records if record.task in self._tasks]
        if not records:
            return {}
        results = [make_result_record(self._tasks[record.task], record.agent, record.code) for record in records]
        scores_file = get_scores_path(results_path)
        if self._reuse_score_files and scores_file.exists() and _has_json_value(results_path, results):
            saved_scores = read_scores(scores_file)
            for record in records:
                if record.task in saved_scores:
                    self._score_cache[record.task, record.code] = saved_scores[record.task]
        else:
            scores_file.unlink(missing_ok=True)  # first, so that a crash cannot leave stale scores beside new results
            write_json(results_path, results)
        with borrow_harness(allow_uncontained) as harness:
            scores = {record.task: self._score_record(record, harness) for record in records}
        write_scores(scores_file, scores)
        return scores

    @cachedmethod(attrgetter("_score_cache"), key=lambda _self, record, _harness: (record.task, record.code))
    def _score_record(self, record: EpisodeRecord, harness: Harness, /) -> Scores:
        return score_patch(self._tasks[record.task], record.code, self._tolerance, harness)


def _has_json_value(path: Path, expected: object) -> bool:
    try:
        return bool(json.loads(path.read_bytes()) == expected)
    except OSError, ValueError:
        return False
