"""The output of `bugforge discover`."""

import json
import shlex
from typing import Any

import typer

from bugforge_env.cli.terminal import print_line, print_table
from bugforge_env.evaluation import EpisodeRecord, EvaluationRun
from bugforge_env.evaluation.app_evaluation import CONTROL_AGENTS
from bugforge_env.evaluation.runs import CASES_DIRECTORY


def print_run(run: EvaluationRun, *, as_json: bool) -> None:
    records, status, agents = list(run.records.values()), run.status, run.config.agents
    remaining_count, unverified_count = status.total - status.done, sum(record.needs_verdict for record in records)
    if run.is_running():
        state = "running"
    elif remaining_count:
        state = "stopped"
    else:
        state = "predicted" if unverified_count else "verified"
    scores = {agent: _count_verdicts([record for record in records if record.agent == agent]) for agent in agents}
    if as_json:
        counts = {"state": state, "to_play": remaining_count, "to_verify": unverified_count}
        typer.echo(json.dumps({**counts, "agents": scores, "cases": list(map(_serialize_record, records))}, indent=1))
        return
    rows = [
        [task_id, *(_format_cell(run.records.get((agent, task_id))) for agent in agents)]
        for task_id in run.config.dataset.task_ids
    ]
    rows.append(["solved", *("{solved} of {verified}".format(**counts) for counts in scores.values())])
    print_table(["target/preservation", *agents], rows)
    for task, cause in run.summary.invalid.items():
        print_line(f"{task} is excluded as invalid: {cause}")
    for record in records:
        for name, verdict in record.verdicts._asdict().items() if record.verdicts else ():
            if verdict.status == "uncertain" or (verdict.status == "fail" and record.agent not in CONTROL_AGENTS):
                print_line(f"{record.agent} on {record.task}, {name}: {verdict.reason}")
    for error in status.errors:
        print_line(f"{error.agent} on {error.task}: {error.cause}")
    quoted_directory = shlex.quote(str(run.folder))
    print_line()
    print_line(f"{state}: patches, trajectories, logs and screenshots are in {run.folder / CASES_DIRECTORY}")
    if state != "running" and remaining_count:
        print_line(f"To run the {remaining_count} remaining: bugforge discover predict --resume {quoted_directory}")
    if state != "running" and unverified_count:
        print_line(f"To verify the {unverified_count} remaining: bugforge discover verify {quoted_directory}")


def _count_verdicts(records: list[EpisodeRecord]) -> dict[str, int]:
    verified_records = [record for record in records if record.is_scored and record.verdicts]
    solved_count = sum(record.solved for record in verified_records)
    uncertain_count = sum(record.is_uncertain for record in records)
    return {"verified": len(verified_records), "solved": solved_count, "uncertain": uncertain_count}


def _serialize_record(record: EpisodeRecord) -> dict[str, Any]:
    verdicts = record.verdicts._asdict() if record.verdicts else {}
    fields = record.model_dump(include={"agent", "task", "status", "cause", "solved"})
    return fields | {name: verdict._asdict() for name, verdict in verdicts.items()}


def _format_cell(record: EpisodeRecord | None) -> str:
    if record and record.verdicts:
        return "/".join(record.verdicts.statuses)
    if record and record.awaits_verdict:
        return "saved"
    return record.status if record and record.status != "played" else "-"
