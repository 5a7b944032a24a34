"""The contents of summary.json, and their computation from episode records."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bugforge_env.evaluation.config import EvaluationManifest
from bugforge_env.evaluation.intervals import Estimate, estimate_proportion, estimate_statistic
from bugforge_env.evaluation.records import EpisodeRecord, RecordsByKey
from bugforge_env.evaluation.tdd_scores import TddScores
from bugforge_env.evaluation.variant_scores import VariantScores
from bugforge_env.stored_model import StoredModel

_TEST_RUN_BUDGETS = (1, 5, 15, 100)
_MULTIPLE_BUGS_GROUP, _UNLABELLED_GROUP = "several bugs", "not labelled"


class RepairScores(StoredModel):
    """One agent's metrics on one group of tasks. An estimate is None if it has no observations.

    The medians and means cover only the episodes that ended in a fix.
    """

    STORED_KEYS = """
        tasks fixed_within solved_within solved_of_tasks solved_of_fixes
        median_runs mean_runs median_seconds mean_seconds
    """

    tasks: int
    fixed_within: dict[int, Estimate | None]
    """For each budget of test runs, the proportion of tasks that pass the visible tests."""
    solved_within: dict[int, Estimate | None]
    """For each budget of test runs, the proportion of tasks that also pass the hidden tests."""
    solved_of_tasks: Estimate | None
    solved_of_fixes: Estimate | None
    median_runs: Estimate | None
    mean_runs: Estimate | None
    median_seconds: Estimate | None
    mean_seconds: Estimate | None


class AgentScores(StoredModel):
    STORED_KEYS = "view overall by_bug_type tdd by_variant"

    view: str
    overall: RepairScores
    by_bug_type: dict[str, RepairScores]
    tdd: TddScores | None = None
    by_variant: dict[str, VariantScores] | None = None


class EpisodeFailure(StoredModel):
    STORED_KEYS = "agent task cause"

    agent: str
    task: str
    cause: str


class RunStatus(StoredModel):
    """A run's progress, counted in episodes."""

    STORED_KEYS = "total done errors"

    total: int
    done: int
    errors: tuple[EpisodeFailure, ...]
    """These are not counted in `done`, because `resume` runs them again."""

    @property
    def complete(self) -> bool:
        return self.done == self.total


class EvaluationSummary(StoredModel):
    STORED_KEYS = "format dataset version status tasks tasks_with_hidden_tests budgets agents invalid"

    format: int
    dataset: str
    version: str
    status: RunStatus
    tasks: int
    """The number of scored tasks: the valid tasks for which every agent has a result."""
    tasks_with_hidden_tests: int
    budgets: tuple[int, ...]
    agents: dict[str, AgentScores]
    invalid: dict[str, str]
    """The reason why each invalid task is excluded, keyed by task id."""


def compute_status(manifest: EvaluationManifest, records: RecordsByKey) -> RunStatus:
    errors = tuple(
        EpisodeFailure(agent=record.agent, task=record.task, cause=record.cause)
        for record in records.values()
        if record.status == "error"
    )
    episode_count = len(manifest.agents) * len(manifest.dataset.task_ids)
    return RunStatus(total=episode_count, done=len(records) - len(errors), errors=errors)


def select_comparable_records(manifest: EvaluationManifest, records: RecordsByKey) -> dict[str, list[EpisodeRecord]]:
    """Return each agent's records of the tasks for which every agent has a scored record."""
    scored_keys = {key for key, record in records.items() if record.is_scored}
    task_ids = [
        task_id
        for task_id in manifest.dataset.task_ids
        if all((agent_name, task_id) in scored_keys for agent_name in manifest.agents)
    ]
    return {agent_name: [records[agent_name, task_id] for task_id in task_ids] for agent_name in manifest.agents}


def compute_fix_curve(records: Sequence[EpisodeRecord], budgets: Sequence[int]) -> dict[int, Estimate]:
    """Return the fix rate at each of `budgets`, and at each number of test runs where the rate increases."""
    run_counts = sorted({*budgets, *(max(1, record.test_runs) for record in records if record.fixed)})
    return {run_count: rate for run_count in run_counts if (rate := _estimate_fix_rate(records, run_count))}


def compute_summary(
    manifest: EvaluationManifest,
    records: RecordsByKey,
    compute_extra_scores: Callable[[Sequence[EpisodeRecord]], Mapping[str, Any]],
) -> EvaluationSummary:
    """Summarize `records`. `compute_extra_scores` returns the `AgentScores` fields that depend on the task kind."""
    max_runs = manifest.settings.max_runs
    budgets = (*(budget for budget in _TEST_RUN_BUDGETS if budget < max_runs), max_runs)
    records_by_agent = select_comparable_records(manifest, records)
    first_agent_records = next(iter(records_by_agent.values()))
    agent_scores = {
        agent_name: AgentScores(
            view=manifest.agents[agent_name].view_name,
            overall=_score_group(agent_records, budgets),
            by_bug_type={
                bug_type: _score_group(group, budgets) for bug_type, group in _group_by_bug_type(agent_records).items()
            },
            **compute_extra_scores(agent_records),
        )
        for agent_name, agent_records in records_by_agent.items()
    }
    return EvaluationSummary(
        format=manifest.format,
        dataset=manifest.dataset.name,
        version=manifest.dataset.version,
        status=compute_status(manifest, records),
        tasks=len(first_agent_records),
        tasks_with_hidden_tests=sum(record.has_hidden_tests for record in first_agent_records),
        budgets=budgets,
        agents=agent_scores,
        invalid={record.task: record.cause for record in records.values() if record.status == "invalid"},
    )


def _estimate_fix_rate(records: Sequence[EpisodeRecord], max_runs: int) -> Estimate | None:
    return estimate_proportion(sum(record.fixed and record.test_runs <= max_runs for record in records), len(records))


def _group_by_bug_type(records: Sequence[EpisodeRecord]) -> dict[str, list[EpisodeRecord]]:
    groups = defaultdict(list)
    for record in records:
        name = _MULTIPLE_BUGS_GROUP if len(record.bug_types) > 1 else next(iter(record.bug_types), _UNLABELLED_GROUP)
        groups[name].append(record)
    names = sorted(groups, key=lambda name: (name in (_MULTIPLE_BUGS_GROUP, _UNLABELLED_GROUP), name))
    return {name: groups[name] for name in names}


def _score_group(records: Sequence[EpisodeRecord], budgets: Sequence[int]) -> RepairScores:
    fixes = [record for record in records if record.fixed]
    run_counts, durations = [fix.test_runs for fix in fixes], [fix.seconds for fix in fixes]
    solved_run_counts = [fix.test_runs for fix in fixes if fix.solved]
    return RepairScores(
        tasks=len(records),
        fixed_within={budget: _estimate_fix_rate(records, budget) for budget in budgets},
        solved_within={
            budget: estimate_proportion(sum(run_count <= budget for run_count in solved_run_counts), len(records))
            for budget in budgets
        },
        solved_of_tasks=estimate_proportion(len(solved_run_counts), len(records)),
        solved_of_fixes=estimate_proportion(len(solved_run_counts), len(fixes)),
        median_runs=estimate_statistic(np.median, run_counts),
        mean_runs=estimate_statistic(np.mean, run_counts),
        median_seconds=estimate_statistic(np.median, durations),
        mean_seconds=estimate_statistic(np.mean, durations),
    )
