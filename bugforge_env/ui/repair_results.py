"""The progress and the result of a `BackgroundRepair`."""

import streamlit as st

from bugforge_env.display import format_count
from bugforge_env.repair.file_repair import Repair
from bugforge_env.source import split_lines
from bugforge_env.ui.attempts import show_attempts
from bugforge_env.ui.background_repair import BackgroundRepair
from bugforge_env.ui.highlighting import MAX_HIGHLIGHTED_CHARS
from bugforge_env.ui.rendering import show_code, show_diff, show_error, show_macro, show_tests

_REFRESH_INTERVAL_SECONDS = 0.15
_MAX_LIVE_ROWS = 10
_MAX_LINE_HINTS = 3


def show_progress(search: BackgroundRepair) -> None:
    """Redraw until `search` finishes. Streamlit interrupts a drawing call when the user clicks or leaves."""
    placeholder = st.empty()
    while not search.poll(_REFRESH_INTERVAL_SECONDS):
        with placeholder.container():
            st.progress(search.progress, _describe_progress(search))
            if search.attempt_rows:
                show_attempts(search.attempt_rows[:], _MAX_LIVE_ROWS)


def _describe_progress(search: BackgroundRepair) -> str:
    if search.is_stopped:
        return "Stopping after the current attempt…"
    if search.is_queued:
        return "Waiting for other searches to end…"
    if not search.initial_report:
        return "Running your tests on the original code, and listing candidate edits…"
    return f"Searching: {format_count(len(search.attempt_rows), 'edit')} tried in {search.elapsed_seconds:.1f} s"


def show_result(search: BackgroundRepair, *, is_stale: bool) -> None:
    pasted, repair = search.pasted, search.repair
    skipped = [repair.describe_skipped_lines()] if repair and repair.skipped_lines else []
    if notes := [*pasted.notes, *skipped, *["The editors have changed since this result."] * is_stale]:
        show_macro("note", " ".join(notes))
    if repair is None:
        if search.error:
            show_error(search.error)
        else:
            show_macro("banner", "warning", "Stopped before the search began")
    elif repair.status == "already-passing":
        advice = "There is nothing to fix. If the code is wrong, add a test that shows it."
        show_macro("banner", "good", f"The code already passes your {format_count(repair.total, 'test')}", [advice])
        show_tests({"Result": repair.before})
    elif repair.status == "fixed":
        _show_fix(search, repair)
    else:
        _show_failure(search, repair)


def _show_fix(search: BackgroundRepair, repair: Repair) -> None:
    pasted = search.pasted
    fixed_code = pasted.restore(repair.code)
    title = (
        f"{'The LLM found' if repair.by_llm else 'Found'} a fix that passes your {format_count(repair.total, 'test')}"
    )
    show_macro("banner", "good", title, [edit.describe() for edit in repair.edits], _format_cost(search, repair))
    show_diff(pasted.code_text, fixed_code)
    with st.container(horizontal=True, vertical_alignment="center"):
        downloads = {
            "Download the file": (pasted.encode_file(repair.code), pasted.name),
            "Download the patch": (pasted.encode_patch(repair.code), pasted.name.removesuffix(".py") + ".patch"),
        }
        for label, (data, name) in downloads.items():
            st.download_button(label, data, name, icon=":material/download:", on_click="ignore")
        with st.popover("Copy", icon=":material/content_copy:"):
            st.code(fixed_code, "python" if len(fixed_code) < MAX_HIGHLIGHTED_CHARS else None)
        st.caption("It is only known to pass your tests, so read it before you use it.")
    if repair.missed_examples:
        show_macro("note", f"It does not meet the docstring's {'; '.join(repair.missed_examples)}")
    if repair.rivals:
        show_macro("alternative_patches", repair.rivals, repair.disagreements)
    _show_details(search, repair)


def _show_failure(search: BackgroundRepair, repair: Repair) -> None:
    before = repair.before
    if repair.obstacle and not repair.test_runs:
        show_macro("banner", "warning", "The tests cannot run here, so nothing was changed", [repair.obstacle])
        show_tests({"Result": before})
        return
    if not before.loaded:
        cause = before.outcomes[0]
        title, details = "The code does not load", [f"line {cause.line}: " * bool(cause.line) + cause.message]
        details += ["No fix was found for that."] * bool(repair.test_runs)
    else:
        title = "Stopped before a fix was found" if search.is_stopped else "No fix found"
        summary = f"The code fails {before.total - before.passed:,} of your {format_count(before.total, 'test')}."
        details = [f"{summary} {_describe_stop_reason(search)}"]
    details += [repair.obstacle] if repair.obstacle else _describe_suspicious_lines(search)
    show_macro("banner", "warning", title, details, _format_cost(search, repair) if repair.test_runs else "")
    if before.loaded or repair.test_runs:
        _show_details(search, repair)


def _describe_suspicious_lines(search: BackgroundRepair) -> list[str]:
    lines, scores = split_lines(search.pasted.program.code), search.suspiciousness
    ranked_numbers = sorted(scores, key=lambda number: -scores[number])
    hints = [
        f"Look at line {number}: `{lines[number - 1].strip()[:100]}`" for number in ranked_numbers[:_MAX_LINE_HINTS]
    ]
    if tie_count := sum(scores[number] == scores[ranked_numbers[0]] for number in ranked_numbers[_MAX_LINE_HINTS:]):
        hints.append(f"Equally suspicious: {format_count(tie_count, 'other line')}.")
    return hints


def _describe_stop_reason(search: BackgroundRepair) -> str:
    if search.is_stopped:
        return ""
    if search.elapsed_seconds >= search.seconds:
        return "The time limit was reached."
    if search.max_runs and len(search.attempt_rows) >= search.max_runs:
        return "The limit on test runs was reached."
    return "The agent has no candidate edits left."


def _format_cost(search: BackgroundRepair, repair: Repair) -> str:
    return f"{format_count(repair.test_runs, 'test run')} in {search.elapsed_seconds:.2f} s"


def _show_details(search: BackgroundRepair, repair: Repair) -> None:
    left_column, right_column = st.columns(2)
    with left_column:
        show_macro("heading", "Tests", f"{repair.before.passed} of {repair.before.total} passed at the start")
        show_tests({"Before": repair.before} | ({"After": repair.after} if repair.status == "fixed" else {}))
        if repair.before.output:
            show_macro("heading", "Output", "of the original code")
            show_macro("output", repair.before.output)
    with right_column:
        if search.suspiciousness:
            show_macro("heading", "Suspicious lines", "run by failing tests more than by passing ones")
            show_code(search.pasted.code_text, search.suspiciousness)
    left_column, right_column = st.columns(2)
    with left_column:
        if search.attempt_rows:
            show_macro("heading", "Edits tried", "newest first")
            show_attempts(search.attempt_rows)
    with right_column:
        if search.top_candidates:
            has_q_values = search.top_candidates[0].q_value is not None
            order = "by Q-value, the reward that the policy expected" if has_q_values else "by suspiciousness"
            show_macro("heading", "Top candidates at the start", order)
            show_macro("top_candidates", search.top_candidates)
