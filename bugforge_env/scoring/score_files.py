"""Reads and writes PDB's scores files, which contain the four scores of each task in one run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from bugforge_env.dataset.record_files import write_json
from bugforge_env.dataset.records import get_stem, read_records
from bugforge_env.errors import InputError
from bugforge_env.scoring.results import ScoredSet
from bugforge_env.scoring.scores import Scores

_UNIT_KEY, _BLOCKS_KEY = "Unit score", "Symbolic block scores"


class _BlockScores(BaseModel):
    precision: float
    recall: float
    f1: float


class _ScoresFile(BaseModel):
    unit: dict[str, float] = Field(validation_alias=_UNIT_KEY)
    blocks: dict[str, _BlockScores] = Field(validation_alias=_BLOCKS_KEY)


def get_scores_path(results_path: Path) -> Path:
    """Return the path of the scores file that belongs beside the results file `results_path`."""
    return results_path.with_name(f"{get_stem(results_path)}_scores.json")


def write_scored_sets(output_directory: Path, scored_sets: Sequence[ScoredSet]) -> None:
    """Write a scores file to `output_directory` for each file name in `scored_sets`.

    Sets with the same file name are merged, because PDB names one model's results on both benchmarks identically.
    """
    scores_by_path: dict[Path, dict[str, Scores]] = {}
    for scored_set in scored_sets:
        scores_by_path.setdefault(get_scores_path(output_directory / scored_set.path.name), {}).update(
            scored_set.scores
        )
    for path, scores_by_task in scores_by_path.items():
        write_scores(path, scores_by_task)


def write_scores(path: Path, scores_by_task: Mapping[str, Scores]) -> None:
    unit_scores = {task_id: scores.unit for task_id, scores in scores_by_task.items()}
    block_scores = {
        task_id: {"precision": scores.precision, "recall": scores.recall, "f1": scores.f1}
        for task_id, scores in scores_by_task.items()
    }
    write_json(path, {_UNIT_KEY: unit_scores, _BLOCKS_KEY: block_scores})


def read_scores(path: Path) -> dict[str, Scores]:
    """Return the scores in the file `path` by task id.

    Raises:
        InputError: If the file is malformed, or a task has only some of the scores.
    """
    content = next(read_records(path)).parse_as(_ScoresFile)
    if incomplete_ids := content.unit.keys() ^ content.blocks.keys():
        raise InputError(f"{path}: {min(incomplete_ids)} is in only one of {_UNIT_KEY!r} and {_BLOCKS_KEY!r}")
    return {task_id: Scores(unit, **content.blocks[task_id].model_dump()) for task_id, unit in content.unit.items()}
