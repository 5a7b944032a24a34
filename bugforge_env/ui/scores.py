"""The scores of an evaluation's agents, as tables and a chart."""

from collections.abc import Iterator

import streamlit as st

from bugforge_env.display import format_count
from bugforge_env.evaluation import EvaluationRun
from bugforge_env.evaluation.summary import compute_fix_curve, select_comparable_records
from bugforge_env.evaluation.tables import build_metric_rows, format_proportion
from bugforge_env.ui.rendering import show_macro

_RUN_COUNT_AXIS = {
    "field": "runs",
    "type": "quantitative",
    "title": "test runs",
    "scale": {"type": "log", "nice": False},
}
_FIX_RATE_AXIS = {"type": "quantitative", "title": "tasks fixed", "axis": {"format": "%"}, "scale": {"domain": [0, 1]}}
_CHART_SPEC = {
    "height": 390,
    "encoding": {
        "x": _RUN_COUNT_AXIS,
        "color": {
            "field": "agent",
            "type": "nominal",
            "sort": None,
            "scale": {"scheme": "tableau10"},
            "legend": {"orient": "top", "title": None, "symbolOpacity": 1},
        },
    },
    "layer": [
        {
            "mark": {"type": "area", "interpolate": "step-after", "opacity": 0.15},
            "encoding": {"y": {"field": "low", **_FIX_RATE_AXIS}, "y2": {"field": "high"}},
        },
        {
            "mark": {"type": "line", "interpolate": "step-after"},
            "encoding": {"y": {"field": "value", **_FIX_RATE_AXIS}},
        },
    ],
}


def show_scores(run: EvaluationRun) -> None:
    summary, status = run.summary, run.status
    notes = [
        f"{format_count(summary.tasks, 'task')} of {summary.dataset}, {run.config.settings.split or 'every'} split."
    ]
    if not status.complete:
        notes.append(f"{status.done:,} of {format_count(status.total, 'episode')} are complete.")
    if summary.invalid:
        notes.append(f"Excluded as invalid: {format_count(len(summary.invalid), 'task')}.")
    show_macro("note", " ".join(notes))
    if not summary.tasks:
        return
    if not run.evaluator.reports_fix_curve:
        for table in run.evaluator.build_tables(summary):
            show_macro("table", [table.title, *summary.agents], table.rows)
        return
    agents = summary.agents.values()
    left_column, right_column = st.columns(2, gap="medium")
    with left_column:
        show_macro("heading", "Tasks fixed", "with 95% intervals")
        st.vega_lite_chart(list(_iter_curve_points(run)), _CHART_SPEC)
    with right_column:
        show_macro("heading", "Scores", "95% intervals in brackets")
        rows = build_metric_rows(
            [agent.overall for agent in agents], has_hidden_tests=summary.tasks_with_hidden_tests > 0
        )
        show_macro("table", ["", *summary.agents], rows)
    with st.expander("By bug type"):
        budget = st.select_slider("Maximum test runs", summary.budgets) if summary.budgets[1:] else 1
        rows = [
            [
                f"{name} ({scores.tasks})",
                *(format_proportion(agent.by_bug_type[name].fixed_within[budget]) for agent in agents),
            ]
            for name, scores in next(iter(agents)).by_bug_type.items()
        ]
        show_macro("table", ["", *summary.agents], rows)


def _iter_curve_points(run: EvaluationRun) -> Iterator[dict[str, object]]:
    for agent, records in select_comparable_records(run.config, run.records).items():
        for runs, fix_rate in compute_fix_curve(records, run.summary.budgets).items():
            yield {"agent": agent, "runs": runs, **fix_rate.model_dump()}
