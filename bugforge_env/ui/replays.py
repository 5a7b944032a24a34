"""The step-by-step replay of a recorded episode."""

import streamlit as st

from bugforge_env.display import format_count
from bugforge_env.evaluation import EpisodeRecord, EvaluationRun, replay
from bugforge_env.ui.attempts import build_attempt_rows, show_attempts
from bugforge_env.ui.rendering import show_code, show_diff, show_macro, show_tests


def show_replay(run: EvaluationRun) -> None:
    played_records = [record for record in run.records.values() if record.status == "played"]
    if not played_records:
        return
    show_macro("heading", "Replay", "the recorded actions, rerun in the environment")
    with st.container(horizontal=True):
        task = st.selectbox(
            "Task", list(dict.fromkeys(record.task for record in played_records)), key="replayed", width=400
        )
        records = {record.agent: record for record in played_records if record.task == task}
        agent = st.selectbox("Agent", list(records), key="replayed-agent", width=220)
    show_macro("table", ["", *records], [["on this task", *map(_format_outcome, records.values())]])
    key = (run.folder, records[agent])
    if st.session_state.get("replay", [None])[0] != key:
        st.session_state.replay = key, replay(run, agent, task)
    _, start, attempts, _ = st.session_state.replay[1]
    if not attempts:
        show_code(start.program.code, {})
        return
    step = st.slider("Step", 1, len(attempts), len(attempts), key=f"step-{agent}-{task}") if attempts[1:] else 1
    attempt = attempts[step - 1]
    if attempt.result:
        show_diff(attempt.base.program.code, attempt.result.program.code)
    left_column, right_column = st.columns(2)
    with left_column:
        show_attempts(build_attempt_rows(attempts[:step]))
    with right_column:
        show_tests({"Before": attempt.base.report} | ({"After": attempt.result.report} if attempt.result else {}))


def _format_outcome(record: EpisodeRecord) -> str:
    outcome = "solved" if record.solved else "fails the hidden tests" if record.fixed else "not fixed"
    return f"{outcome}, {format_count(record.test_runs, 'test run')}"
