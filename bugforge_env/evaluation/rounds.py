"""Multi-round evaluation: each later round gives an agent another episode on every task that it has not solved.

The first round is an ordinary run. Each agent's later rounds are runs in subdirectories of the first.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bugforge_env.dataset.pdb import PDB
from bugforge_env.env.views import View
from bugforge_env.errors import InputError
from bugforge_env.evaluation.agent_set import AgentSources
from bugforge_env.evaluation.file_names import get_agent_file_name, make_slug
from bugforge_env.evaluation.pdb_scores import PatchScorer
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.rescoring import rescore
from bugforge_env.evaluation.run_writer import open_for_writing
from bugforge_env.evaluation.runner import ProgressCallback, add_hidden_paths, resume
from bugforge_env.evaluation.runs import MANIFEST_FILE, EvaluationDirectory, EvaluationRun, load_run
from bugforge_env.evaluation.summary import select_comparable_records
from bugforge_env.evaluation.task_kinds import get_evaluator
from bugforge_env.evaluation.task_selection import TasksById, restore_tasks, select_tasks
from bugforge_env.files import write_file_atomically
from bugforge_env.patches import format_code_block
from bugforge_env.scoring import Scores
from bugforge_env.task import Task

_ROUND_COUNT_FILE = "rounds.txt"
_RESULTS_DIRECTORY = "pdb"
_MAX_PROMPT_DIFF_CHARS = 3_000

type _EpisodeHistory = dict[str, list[EpisodeRecord]]
"""One agent's records, keyed by task id and in round order."""


@dataclass(frozen=True, slots=True)
class RoundResult:
    """One agent's cumulative result on all tasks after a round."""

    number: int
    agent: str
    episode_count: int
    """The number of episodes in this round alone."""
    solved_count: int
    task_count: int
    scores: dict[str, Scores]
    """PDB's scores of the latest code, for each task that has a reference."""
    results_path: Path


@dataclass(frozen=True, slots=True)
class MultiRoundResult:
    finished: list[RoundResult]
    unfinished: EvaluationRun | None = None
    """The run that has pending episodes, for example after an AgentError. No later round has been started."""


def wrap_progress_callback(round_count: int | None, on_progress: ProgressCallback) -> ProgressCallback:
    """Wrap the first round's `on_progress` so that its first call writes `round_count` to the run directory.

    The count is then on disk before any episode runs, so a run that is killed resumes with the same count.
    """

    def report_progress(directory: Path, completed_count: int, total_count: int) -> None:
        nonlocal round_count
        if round_count is not None:
            _write_round_count(directory, round_count)
            round_count = None
        on_progress(directory, completed_count, total_count)

    return report_progress


def _write_round_count(directory: Path, round_count: int) -> None:
    if round_count < 1:
        raise InputError(f"rounds must be at least 1, not {round_count}")
    goal = EvaluationDirectory(directory).read_manifest().dataset.goal
    if not get_evaluator(goal).supports_rounds:
        raise InputError(f"{goal} tasks do not support rounds: a retry would reveal the result of the hidden tests")
    write_file_atomically(directory / _ROUND_COUNT_FILE, f"{round_count}\n".encode())


def read_round_count(run: EvaluationRun) -> int:
    """Return the requested number of rounds. The default is 0, or 1 for PDB, whose scores are always reported."""
    path = run.folder / _ROUND_COUNT_FILE
    if not path.exists():
        return int(run.config.dataset.name == PDB)
    if not re.fullmatch(rb"[1-9][0-9]{0,5}\s*", text := path.read_bytes()):
        raise InputError(f"{path} is damaged: expected the number of rounds")
    return int(text)


def load_later_runs(first_run: EvaluationRun) -> list[EvaluationRun]:
    """Load the runs of the later rounds that have started, in round order."""
    manifest_paths = first_run.folder.glob(f"round-*/*/{MANIFEST_FILE}")
    # Sort by the length of "round-N" first, so that round 10 follows round 9.
    return [load_run(path.parent) for path in sorted(manifest_paths, key=lambda path: (len(path.parts[-3]), path))]


def play_rounds(
    directory: str | os.PathLike[str],
    rounds: int | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    agents: AgentSources | None = None,
    tasks: Sequence[Task] | None = None,
    force_rescore: bool = False,
    on_progress: ProgressCallback | None = None,
) -> MultiRoundResult:
    """Continue a run for several rounds, and write PDB's results and scores files for each round.

    Existing episodes and scores are reused.

    Args:
        directory: The run directory of the first round.
        rounds: The total number of rounds. By default, the number that was last requested.
        force_rescore: Run no agent, and test and score the recorded code again.
        workers, cluster, agents, tasks, on_progress: As for `resume`.

    Raises:
        InputError: `rounds` is below 1, the task kind does not support rounds, or the run cannot be resumed.
    """
    with EvaluationDirectory(Path(directory)).reopen_run():
        first_run = load_run(directory)
        if rounds is not None:
            _write_round_count(first_run.folder, rounds)
        if not first_run.status.complete:
            return MultiRoundResult([], first_run)
        resume_run = partial(resume, workers=workers, cluster=cluster, agents=agents, on_progress=on_progress)
        tasks_by_id = restore_tasks(first_run.config, tasks)
        return _run_rounds(first_run, tasks_by_id, resume_run, on_progress, force_rescore=force_rescore)


def _run_rounds(
    first_run: EvaluationRun,
    tasks: TasksById,
    resume_run: Callable[..., EvaluationRun],
    on_progress: ProgressCallback | None,
    *,
    force_rescore: bool,
) -> MultiRoundResult:
    histories = {
        agent_name: {record.task: [record] for record in records}
        for agent_name, records in select_comparable_records(first_run.config, first_run.records).items()
    }
    scorer, results = PatchScorer(tasks, reuse_score_files=not force_rescore), list[RoundResult]()
    for round_number in range(1, max(read_round_count(first_run), 1) + 1):
        for agent_name, history in histories.items():
            metadata = first_run.config.agents[agent_name]
            # Only code that an agent wrote as text requires the sandbox.
            is_trusted = not metadata.view_type.is_text or bool(metadata.env_options.get("allow_uncontained"))
            retry_tasks = _build_retry_tasks(history, tasks, metadata.view_type) if round_number > 1 else []
            if retry_tasks:
                run = _load_or_create_round(first_run, round_number, agent_name, retry_tasks)
                retry_tasks = _select_recorded_tasks(run, retry_tasks)
                if force_rescore:
                    run, _ = rescore(
                        run.folder, tasks=retry_tasks, allow_uncontained=is_trusted, on_progress=on_progress
                    )
                elif not run.status.complete or run.summary.invalid:
                    run = resume_run(run.folder, tasks=retry_tasks)
                if not run.status.complete:
                    return MultiRoundResult(results, run)
                for record in select_comparable_records(run.config, run.records)[agent_name]:
                    history[record.task].append(record)
            latest_records = [records[-1] for records in history.values()]
            results_path = _get_results_path(first_run, round_number, agent_name)
            results.append(
                RoundResult(
                    number=round_number,
                    agent=agent_name,
                    episode_count=len(retry_tasks if round_number > 1 else latest_records),
                    solved_count=sum(record.solved for record in latest_records),
                    task_count=len(latest_records),
                    scores=scorer.write_round_files(results_path, latest_records, allow_uncontained=is_trusted),
                    results_path=results_path,
                )
            )
    return MultiRoundResult(results)


def _get_results_path(first_run: EvaluationRun, round_number: int, agent_name: str) -> Path:
    agent_slug, dataset_slug = (
        get_agent_file_name(first_run.config, agent_name),
        make_slug(first_run.config.dataset.name),
    )
    return first_run.folder / _RESULTS_DIRECTORY / f"{agent_slug}_on_{dataset_slug}_round_{round_number}.json"


def _build_retry_tasks(history: _EpisodeHistory, tasks: TasksById, view_type: type[View]) -> list[Task]:
    """Return the unsolved tasks. In a text view, the failed attempts are appended to each description."""
    unsolved = [(tasks[task_id], records) for task_id, records in history.items() if not records[-1].solved]
    return [
        replace(task, description=_describe_with_failures(task, records)) if view_type.is_text else task
        for task, records in unsolved
    ]


def _describe_with_failures(task: Task, failed_records: Sequence[EpisodeRecord]) -> str:
    diffs = (record.diff[:_MAX_PROMPT_DIFF_CHARS] for record in failed_records)
    attempts = (
        f"Round {number}: this change did not fix the code.\n{format_code_block(diff, 'diff')}"
        if diff
        else f"Round {number}: the code was left as it is, which did not fix it."
        for number, diff in enumerate(diffs, 1)
    )
    return "\n\n".join([task.description.strip(), "## Failed attempts in earlier rounds", *attempts])


def _select_recorded_tasks(run: EvaluationRun, tasks: Sequence[Task]) -> list[Task]:
    """Return those `tasks` that `run` started with. A task that became valid on resume joins only unstarted rounds."""
    task_ids = set(run.config.dataset.task_ids)
    return [task for task in tasks if task.id in task_ids]


def _load_or_create_round(
    first_run: EvaluationRun, round_number: int, agent_name: str, retry_tasks: Sequence[Task]
) -> EvaluationRun:
    """Return the agent's run for this round. A new run has the first round's settings, and one seed more per round."""
    directory = first_run.folder / f"round-{round_number}" / get_agent_file_name(first_run.config, agent_name)
    if EvaluationDirectory(directory).has_manifest():
        run = load_run(directory)
        restore_tasks(run.config, _select_recorded_tasks(run, retry_tasks))  # raises if the tasks have changed
        return run
    first_settings = first_run.config.settings
    settings = first_settings.model_copy(
        update={
            "dataset": None,
            "seed": first_settings.seed + round_number - 1,
            "agent_options": add_hidden_paths(first_settings, first_run.folder.resolve()),
        }
    )
    _, dataset_metadata = select_tasks(settings, retry_tasks)
    agents = {agent_name: first_run.config.agents[agent_name]}
    manifest = first_run.config.model_copy(update={"settings": settings, "agents": agents, "dataset": dataset_metadata})
    with open_for_writing(directory, manifest) as run:
        return run
