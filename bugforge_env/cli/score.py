"""`bugforge score` and `bugforge datasets hard`."""

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from bugforge_env.cli.terminal import create_progress_bar, print_line
from bugforge_env.errors import InputError

if TYPE_CHECKING:
    from bugforge_env.scoring import Scores
    from bugforge_env.scoring.results import ScoredSet


class ScoreCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Let a `--tests` after the results files take all following paths, as expanded from a shell glob."""
        expanded_args: list[str] = []
        for argument in args:
            if expanded_args[-2:-1] == ["--tests"] and not argument.startswith("-") and not args[0].startswith("-"):
                expanded_args.append("--tests")
            expanded_args.append(argument)
        return super().parse_args(ctx, expanded_args)


def score_patches(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Results files in PDB's format, one per set.")],
    tests: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="BigCodeBench's or LiveCodeBench's records.", show_default="downloaded"),
    ] = None,
    checkout: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For PDB-Wild: the repository, or a directory of repositories.")
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The repository's interpreter.", show_default="its virtual environment's"),
    ] = None,
    tolerance: Annotated[
        int | None,
        typer.Option(min=0, help="Extra edits allowed per bug.", show_default="2, or 1 for a multi-line set"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write each set's scores file here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not lines.")] = False,
    allow_uncontained: Annotated[
        bool, typer.Option("--allow-uncontained", help="Run the patches even if no sandbox is available.")
    ] = False,
) -> None:
    """Score patches by unit tests, precision, recall and F1, as the Precise Debugging Benchmark does."""
    from bugforge_env.dataset.pdb.checkouts import CheckoutResolver
    from bugforge_env.dataset.record_files import list_record_files
    from bugforge_env.outputs import check_outputs, lock_directory
    from bugforge_env.scoring import format_score_summary
    from bugforge_env.scoring.results import score_result_files
    from bugforge_env.scoring.score_files import get_scores_path, write_scored_sets

    if out:
        inputs = [*files, *(tests or ()), *([checkout] if checkout else ())]
        check_outputs([get_scores_path(out / file.name) for file in list_record_files(files)], inputs)
        context.with_resource(lock_directory(out))
    with create_progress_bar() as progress:
        progress_task = progress.add_task("Patches", total=None)
        scored_sets = score_result_files(
            files,
            tests,
            tolerance,
            lambda completed, total: progress.update(progress_task, completed=completed, total=total),
            allow_uncontained=allow_uncontained,
            checkouts=CheckoutResolver(checkout, python) if checkout else None,
        )
    for scored_set in scored_sets:
        _print_invalid_tasks(scored_set)
    if not (union := [scores for scored_set in scored_sets for scores in _list_scores(scored_set)]):
        raise InputError("the files contain no valid task")
    if as_json:
        serialized_sets = {
            str(scored_set.path): serialize_mean_scores(_list_scores(scored_set))
            | {"tolerance": scored_set.tolerance, "invalid": scored_set.invalid_reasons}
            for scored_set in scored_sets
        }
        typer.echo(json.dumps({"sets": serialized_sets, "union": serialize_mean_scores(union)}, indent=1))
    else:
        for scored_set in scored_sets:
            print_line(f"{scored_set.path}: {format_score_summary(_list_scores(scored_set))}")
        print_line(f"union: {format_score_summary(union)}")
    if out:
        write_scored_sets(out, scored_sets)


def _list_scores(scored_set: ScoredSet) -> list[Scores]:
    return [scores for _, scores in scored_set.scores]


def serialize_mean_scores(group: list[Scores]) -> dict[str, Any]:
    from bugforge_env.scoring import compute_mean_scores

    return asdict(compute_mean_scores(group)) | {"n": len(group)}


def _print_invalid_tasks(scored_set: ScoredSet) -> None:
    task_ids_by_cause = defaultdict(list)
    for task_id, cause in scored_set.invalid_reasons.items():
        task_ids_by_cause[cause].append(task_id)
    for cause, task_ids in task_ids_by_cause.items():
        print_line(f"{scored_set.path}: excluded {', '.join(task_ids)}: {cause}", stderr=True)


def select_hard_subset(
    scores: Annotated[list[Path], typer.Argument(metavar="SCORES...", help="Scores files, one for each run.")],
    path: Annotated[list[Path], typer.Option(metavar="FILE", help="PDB's records to choose from. May be repeated.")],
    fewer_than: Annotated[
        int, typer.Option(min=1, metavar="K", help="Keep the tasks that fewer than K runs solved perfectly.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The file to write: NAME.json.")],
) -> None:
    """Keep the PDB tasks that few scored runs solved perfectly."""
    from bugforge_env.evaluation.hard_subset import write_hard_subset

    selected_count, scored_count = write_hard_subset(out, path, scores, fewer_than)
    print_line(f"Wrote {selected_count} of {scored_count} scored tasks to {out}")
