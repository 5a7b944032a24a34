"""The output of `bugforge eval`."""

import json
import shlex
from collections.abc import Sequence

import typer

from bugforge_env.cli.terminal import print_line, print_table
from bugforge_env.evaluation import EpisodeRecord, EvaluationRun, EvaluationSummary
from bugforge_env.evaluation.tables import ScoreTable

_MAX_ERRORS_SHOWN = 10


def print_results(run: EvaluationRun, *, as_json: bool, by_type: bool) -> None:
    summary = run.summary
    if as_json:
        typer.echo(summary.to_json(indent=1), nl=False)
        return
    split = f", {run.config.settings.split} split" if run.config.settings.split else ""
    print_line(
        f"{summary.dataset} (version {summary.version}){split}: {summary.tasks} tasks, 95% intervals in brackets"
    )
    if summary.tasks:
        for table in run.evaluator.build_tables(summary, by_bug_type=by_type):
            _print_table(summary, table)
    if summary.invalid:
        print_line()
        print_line(f"Excluded as invalid, for all agents: {len(summary.invalid)}")
        for task, cause in summary.invalid.items():
            print_line(f"  {task}: {cause}")
    print_line()
    print_line(f"Episodes, summary and plot are in {run.folder}")


def _print_table(summary: EvaluationSummary, score_table: ScoreTable) -> None:
    show_views = len({agent.view for agent in summary.agents.values()}) > 1
    agent_labels = [f"{name} ({agent.view})" if show_views else name for name, agent in summary.agents.items()]
    print_line()
    print_table([score_table.title, *agent_labels], score_table.rows)
    if score_table.footnote:
        print_line(score_table.footnote)


def print_changes(changed_records: Sequence[EpisodeRecord]) -> None:
    print_line(f"Verdicts that changed: {len(changed_records)}", stderr=True)
    for record in changed_records:
        verdict = "solved" if record.solved else "fails hidden tests" if record.fixed else "not fixed"
        print_line(f"  {record.agent} on {record.task}: {verdict}", stderr=True)


def print_status(run: EvaluationRun, *, as_json: bool) -> None:
    status = run.status
    state = "running" if run.is_running() else "complete" if status.complete else "stopped"
    if as_json:
        typer.echo(json.dumps({"state": state, **status.model_dump()}, indent=1))
        return
    print_line(f"{run.folder}: {', '.join(run.config.agents)} on {run.config.dataset.name}")
    print_line(f"{state}: {status.done} of {status.total} episodes done, {len(status.errors)} to retry")
    if state == "stopped":
        print_unfinished(run, stderr=False)


def print_unfinished(run: EvaluationRun, *, stderr: bool = True) -> None:
    status = run.status
    if status.errors:
        print_line(f"{len(status.errors)} episode(s) ended in an error, and their tasks are not scored:", stderr=stderr)
    for error in status.errors[:_MAX_ERRORS_SHOWN]:
        print_line(f"  {error.agent} on {error.task}: {error.cause}", stderr=stderr)
    if len(status.errors) > _MAX_ERRORS_SHOWN:
        print_line(f"  and {len(status.errors) - _MAX_ERRORS_SHOWN} more", stderr=stderr)
    print_line(
        f"To run the {status.total - status.done} remaining: bugforge eval --resume {shlex.quote(str(run.folder))}",
        stderr=stderr,
    )
