"""Autoescaping templates, which are the only way to put untrusted text on the page.

Streamlit renders Markdown in labels, captions, alerts and `st.table`, so never pass untrusted text to those.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import streamlit as st
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bugforge_env.display import escape_control_characters
from bugforge_env.errors import BugForgeError
from bugforge_env.harness import TestReport
from bugforge_env.ui.highlighting import HighlightedLine, build_diff_hunks, highlight_lines

ASSET_DIRECTORY = Path(__file__).with_name("assets")
_MAX_VALUE_CHARS = 2_000
_MAX_TEST_ROWS = 50
_MAX_FULL_LISTING_LINES, _MAX_SUSPICIOUS_LINES = 80, 15


def _sanitize_value(value: object) -> object:
    if type(value) is not str:  # a subclass is the `Markup` output of another macro
        return value
    truncated = value if len(value) <= _MAX_VALUE_CHARS else value[:_MAX_VALUE_CHARS] + "…"
    return escape_control_characters(truncated)


_templates = Environment(
    loader=FileSystemLoader(ASSET_DIRECTORY),
    autoescape=True,
    finalize=_sanitize_value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters["split_at_backticks"] = re.compile(r"`(.+?)`(?=[ ,.?]|$)").split


def show_macro(macro_name: str, *values: object, **options: object) -> None:
    """Render the macro `macro_name` of macros.html with the given arguments, and add it to the page."""
    macro = getattr(_templates.get_template("macros.html").module, macro_name)
    st.html(f'<div class="bf bf-{macro_name}">{macro(*values, **options)}</div>')


def show_error(error: Exception) -> None:
    message = str(error)
    show_macro("banner", "bad", "An error occurred", [message[:1].upper() + message[1:]])


@contextmanager
def display_errors() -> Iterator[None]:
    try:
        yield
    except (BugForgeError, OSError) as error:
        show_error(error)


def show_diff(old: str, new: str) -> None:
    show_macro("diff", build_diff_hunks(old, new))


def show_tests(reports: Mapping[str, TestReport]) -> None:
    """Show one column per report. Above `_MAX_TEST_ROWS` tests, list those that fail in the first report first."""
    outcomes_by_test: dict[tuple[str, int], list[object]] = {}
    for column, report in enumerate(reports.values()):
        # A report of code that fails to load can list different tests, so rows are matched by name, not by index.
        occurrence_counts = Counter[str]()
        for outcome in report.outcomes:
            occurrence_counts[outcome.name] += 1
            test_key = outcome.name, occurrence_counts[outcome.name]
            outcomes_by_test.setdefault(test_key, [None] * len(reports))[column] = outcome
    rows = [(name, outcomes) for (name, _), outcomes in outcomes_by_test.items()]
    if len(rows) > _MAX_TEST_ROWS:
        rows.sort(key=lambda row: getattr(row[1][0], "status", "") == "passed")
    show_macro("tests", list(reports), rows[:_MAX_TEST_ROWS], max(0, len(rows) - _MAX_TEST_ROWS))


def show_code(code: str, suspiciousness: Mapping[int, float]) -> None:
    """Show `code`, shaded by `suspiciousness`. For a long file, show only the context of the top-ranked lines."""
    lines = all_lines = highlight_lines(code)
    if suspiciousness and len(lines) > _MAX_FULL_LISTING_LINES:
        top_numbers = sorted(suspiciousness, key=lambda number: -suspiciousness[number])[:_MAX_SUSPICIOUS_LINES]
        visible_numbers = {number + offset for number in top_numbers for offset in range(-2, 3)}
        lines = [line for line in lines if line.number in visible_numbers]
    show_macro(
        "listing",
        _group_consecutive_lines(lines),
        suspiciousness,
        max(suspiciousness.values(), default=1),
        len(all_lines),
    )


def _group_consecutive_lines(lines: list[HighlightedLine]) -> list[list[HighlightedLine]]:
    groups: list[list[HighlightedLine]] = []
    for line in lines:
        if not groups or groups[-1][-1].number + 1 != line.number:
            groups.append([])
        groups[-1].append(line)
    return groups
