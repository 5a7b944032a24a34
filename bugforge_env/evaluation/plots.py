"""Plots of a run: the fix rate against test runs, and the Pass@1 drop on each variant of a description."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from bugforge_env.dataset.robustness import ORIGINAL_VARIANT
from bugforge_env.display import escape_control_characters
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.evaluation.summary import EvaluationSummary, compute_fix_curve

_MARKERS = "osD^v"
_X_MARGIN_FACTOR = 1.15
_MAX_LABEL_CHARS = 40
_MAX_VARIANT_LABEL_CHARS = 60


@contextmanager
def _allow_arbitrary_labels() -> Iterator[None]:
    """Disable math parsing and missing-glyph warnings, because agent, dataset and variant names are user input."""
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@_allow_arbitrary_labels()
def plot_fix_curves(summary: EvaluationSummary, records_by_agent: Mapping[str, Sequence[EpisodeRecord]]) -> bytes:
    """Return a PNG of each agent's fix rate against the number of test runs."""
    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes = figure.subplots()
    lines, x_max = [], summary.budgets[-1] * _X_MARGIN_FACTOR
    for records, marker in zip(records_by_agent.values(), cycle(_MARKERS)):
        curve = compute_fix_curve(records, summary.budgets)
        run_counts, rates = list(curve), [estimate.value for estimate in curve.values()]
        lows = np.array([estimate.low for estimate in curve.values()], float)
        highs = np.array([estimate.high for estimate in curve.values()], float)
        is_budget = [run_count in summary.budgets for run_count in run_counts]
        [line] = axes.step(run_counts, rates, where="post", marker=marker, markevery=is_budget, clip_on=False)
        widths = np.diff([*run_counts, x_max])  # extend the last band to the edge, or its width would be zero
        axes.bar(run_counts, highs - lows, widths, lows, align="edge", color=line.get_color(), alpha=0.15)
        lines.append(line)
    axes.set(xscale="log", xlim=(1 / _X_MARGIN_FACTOR, x_max), ylim=(0, 1))
    axes.set(xlabel="test runs", ylabel="tasks fixed, with 95% intervals")
    axes.set_title(f"{_format_label(summary.dataset)}: {summary.tasks} tasks")
    axes.set_xticks(summary.budgets, map(str, summary.budgets))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines, list(map(_format_label, summary.agents)), loc="outside right upper", frameon=False)
    return _encode_png(figure)


@_allow_arbitrary_labels()
def plot_variant_drops(summary: EvaluationSummary) -> bytes:
    """Return a PNG of each agent's Pass@1 drop on each variant, relative to the original description."""
    scores_by_agent = {agent_name: scores.by_variant or {} for agent_name, scores in summary.agents.items()}
    sample_sizes = {
        variant: scores.drop.n
        for variant, scores in next(iter(scores_by_agent.values())).items()
        if scores.drop and variant != ORIGINAL_VARIANT
    }
    figure = Figure(figsize=(9, 2 + len(sample_sizes) * (0.15 + 0.15 * len(scores_by_agent))), layout="constrained")
    axes, bar_height = figure.subplots(), 0.8 / len(scores_by_agent)
    for agent_index, (agent_name, variant_scores) in enumerate(scores_by_agent.items()):
        drops = [drop for variant in sample_sizes if (drop := variant_scores[variant].drop)]
        values = np.array([drop.value for drop in drops])
        bounds = np.array([[drop.low for drop in drops], [drop.high for drop in drops]], float)  # None becomes NaN
        original = variant_scores[ORIGINAL_VARIANT].pass_at_1 if ORIGINAL_VARIANT in variant_scores else None
        label = f" {_format_label(agent_name)}" + (f" ({original.value:.0%} on the originals)" if original else "")
        positions, errors = np.arange(len(drops)) - 0.4 + (agent_index + 0.5) * bar_height, abs(bounds - values)
        axes.barh(positions, 100 * values, bar_height, xerr=100 * errors, label=label, error_kw={"lw": 0.8})
    tick_labels = [f"{_format_label(variant, _MAX_VARIANT_LABEL_CHARS)} (n={n})" for variant, n in sample_sizes.items()]
    axes.set_yticks(range(len(sample_sizes)), tick_labels)
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="points of Pass@1 lost, with 95% intervals")
    figure.suptitle(f"{_format_label(summary.dataset)}: drop from the original, on the same problems")
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", frameon=False)
    return _encode_png(figure)


def _encode_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def _format_label(name: str, max_chars: int = _MAX_LABEL_CHARS) -> str:
    name = escape_control_characters(name)
    return name if len(name) <= max_chars else "…" + name[-max_chars:]
