"""The output of `bugforge eval` for multiple rounds and PDB's scores."""

import json
import shlex

import typer

from bugforge_env.cli import eval_report
from bugforge_env.cli.score import serialize_mean_scores
from bugforge_env.cli.terminal import print_line
from bugforge_env.evaluation import EvaluationRun
from bugforge_env.evaluation.rounds import MultiRoundResult, RoundResult, load_later_runs, read_round_count
from bugforge_env.scoring import format_score_summary


def print_results(first_run: EvaluationRun, rounds: MultiRoundResult | None, *, as_json: bool, by_type: bool) -> None:
    """Print the report of `first_run`, followed by one line per round and agent."""
    if rounds and as_json:
        _print_json(first_run, rounds)
        return
    eval_report.print_results(first_run, as_json=as_json, by_type=by_type)
    if rounds:
        _print_rounds(rounds)


def _print_rounds(rounds: MultiRoundResult) -> None:
    if rounds.finished:
        print_line()
    for result in rounds.finished:
        scores = f"; {format_score_summary(list(result.scores.values()))}" if result.scores else ""
        counts = f"played {result.episode_count}, solved {result.solved_count} of {result.task_count}"
        print_line(f"round {result.number}, {result.agent}: {counts}{scores}")
    if scored_rounds := [result for result in rounds.finished if result.scores]:
        print_line(f"Results and scores in PDB's format are in {scored_rounds[0].results_path.parent}")


def _print_json(first_run: EvaluationRun, rounds: MultiRoundResult) -> None:
    summary = json.loads(first_run.summary.to_json())
    typer.echo(json.dumps(summary | {"rounds": [_serialize_round(result) for result in rounds.finished]}, indent=1))


def _serialize_round(result: RoundResult) -> dict[str, object]:
    scores = serialize_mean_scores(list(result.scores.values())) if result.scores else {}
    return {
        "round": result.number,
        "agent": result.agent,
        "played": result.episode_count,
        "solved": result.solved_count,
        **scores,
    }


def print_status(first_run: EvaluationRun) -> None:
    if (round_count := read_round_count(first_run)) > 1:
        print_line(f"That is round 1 of {round_count}.")
        for run in load_later_runs(first_run):
            print_line(f"{run.folder}: {run.status.done} of {run.status.total} episodes done")


def print_unfinished(first_run: EvaluationRun, later_run: EvaluationRun) -> None:
    for error in later_run.status.errors[:1]:
        print_line(
            f"{len(later_run.status.errors)} episode(s) in {later_run.folder} ended in an error: {error.cause}",
            stderr=True,
        )
    print_line(f"To finish the rounds: bugforge eval --resume {shlex.quote(str(first_run.folder))}", stderr=True)
