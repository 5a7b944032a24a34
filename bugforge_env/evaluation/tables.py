"""Formatting of scores as table cells, for the command line and the web UI."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bugforge_env.evaluation.intervals import Estimate
from bugforge_env.evaluation.summary import RepairScores

_MISSING_VALUE = "-"


class ScoreTable(NamedTuple):
    title: str
    rows: list[list[str]]
    """Each row is a label followed by one cell per agent."""
    footnote: str = ""


def build_metric_rows(agent_scores: Sequence[RepairScores], *, has_hidden_tests: bool) -> list[list[str]]:
    """Return one row per repair metric: its label, then its value for each of `agent_scores`."""
    columns = [dict(_format_metrics(scores, has_hidden_tests=has_hidden_tests)) for scores in agent_scores]
    return [[label, *(column[label] for column in columns)] for label in columns[0]]


def _format_metrics(scores: RepairScores, *, has_hidden_tests: bool) -> Iterator[tuple[str, str]]:
    for budget, fix_rate in scores.fixed_within.items():
        yield format_budget_label(budget), format_proportion(fix_rate)
    if has_hidden_tests:
        yield "pass hidden tests, of tasks", format_proportion(scores.solved_of_tasks)
        yield "pass hidden tests, of fixes", format_proportion(scores.solved_of_fixes)
    yield "runs per fix, median", format_average(scores.median_runs, digits=1)
    yield "runs per fix, mean", format_average(scores.mean_runs, digits=1)
    yield "seconds per fix, median", format_average(scores.median_seconds, digits=3)
    yield "seconds per fix, mean", format_average(scores.mean_seconds, digits=3)


def format_budget_label(max_runs: int) -> str:
    return f"fixed within {max_runs} run{'s' * (max_runs != 1)}"


def format_proportion(proportion: Estimate | None) -> str:
    """Format `proportion` as a percentage with its interval, such as "66.7% (21-94)"."""
    if proportion is None or proportion.low is None or proportion.high is None:
        return _MISSING_VALUE
    return f"{proportion.value:.1%} ({100 * proportion.low:.0f}-{100 * proportion.high:.0f})"


def format_percentage_points(difference: Estimate | None) -> str:
    """Format a difference of proportions, whose bounds may be negative, such as "4.0 (-2 to 10)"."""
    if difference is None:
        return _MISSING_VALUE
    low, high = difference.low, difference.high
    interval = "" if low is None or high is None else f" ({100 * low:.0f} to {100 * high:.0f})"
    return f"{100 * difference.value:.1f}{interval}"


def format_average(average: Estimate | None, *, digits: int) -> str:
    """Format a mean or median and its interval with `digits` decimal places."""
    if average is None:
        return _MISSING_VALUE
    interval = "" if average.low is None else f" ({average.low:.{digits}f}-{average.high:.{digits}f})"
    return f"{average.value:.{digits}f}{interval}"
