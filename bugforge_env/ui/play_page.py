"""The Play page, where the user selects the edits of an episode and compares the result with an agent's."""

from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from math import ceil

import streamlit as st

from bugforge_env.agents import EpisodeResult, make_env, run_episode
from bugforge_env.agents.insight import suspicion
from bugforge_env.agents.interactive_episode import InteractiveEpisode
from bugforge_env.dataset import SPLITS, Dataset, filter_by_split, load_dataset
from bugforge_env.display import format_count
from bugforge_env.env import Attempt
from bugforge_env.task import Task
from bugforge_env.ui.attempts import AttemptRow, build_attempt_rows, show_attempts
from bugforge_env.ui.catalog import Catalog
from bugforge_env.ui.rendering import show_code, show_diff, show_macro, show_tests

_MAX_STEPS = 100
_ROWS_PER_PAGE = 8


@dataclass
class PlayPageState:
    """The state of this page for one browser session."""

    key: tuple[str, str, str]
    """The dataset label, task id and agent label."""
    interactive_episode: InteractiveEpisode
    agent_result: EpisodeResult | None = None
    agent_rows: list[AttemptRow] = field(default_factory=list)


@st.cache_resource(show_spinner="Loading the dataset…")
def _load_cached_dataset(source: str) -> Dataset:
    return load_dataset(source)


def show_play_page(catalog: Catalog) -> None:
    show_macro(
        "title", "Beat the agent.", "Choose edits until the tests pass. Each costs a test run; the fewest runs win."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        dataset = st.selectbox("Dataset", list(catalog.datasets), key="dataset", width=170)
        split = st.selectbox("Split", ["all", *SPLITS], key="split", width=130)
        tasks = filter_by_split(_load_cached_dataset(catalog.datasets[dataset]), None if split == "all" else split)
        # Task ids are not shown, since they often reveal the bug type.
        labels = [
            f"{number}. {task.problem if task.problem != task.id else 'task'}" for number, task in enumerate(tasks, 1)
        ]
        label = st.selectbox("Task", labels, key=f"task-{dataset}-{split}", width=300)
        agent_label = st.selectbox("Agent", list(catalog.agents), key="play-agent", width=200)
        restart = st.button("Start over", key="restart", icon=":material/replay:")
    if label is None:
        show_macro("note", "This split has no tasks.")
        return
    task = tasks[labels.index(label)]
    key = (dataset, task.id, agent_label)
    if restart or "play_page" not in st.session_state or st.session_state.play_page.key != key:
        st.session_state.play_page = PlayPageState(
            key, InteractiveEpisode(task, catalog.create_agent(agent_label), _MAX_STEPS)
        )
    state: PlayPageState = st.session_state.play_page
    _show_episode(state.interactive_episode, task)
    _show_scores(state, task, catalog, agent_label)


def _show_episode(interactive_episode: InteractiveEpisode, task: Task) -> None:
    episode = interactive_episode.episode
    program, report, edits = episode.current
    if report.all_passed:
        runs = format_count(episode.test_runs, "test run")
        title = (
            f"You fixed it in {runs}" if episode.solved else "This passes the visible tests, but not the hidden ones"
        )
        show_macro("banner", "good" if episode.solved else "warning", title, [edit.describe() for edit in edits])
        show_diff(task.program.code, program.code)
        return
    if not interactive_episode.choices:
        show_macro("banner", "warning", "No candidate edits remain")
    left_column, right_column = st.columns(2, gap="medium")
    with left_column:
        show_macro("heading", "Code", "shaded by suspiciousness")
        if task.description:
            show_macro("note", task.description)
        show_code(program.code, suspicion(program, task.tests, report))
        show_macro("heading", "Tests", f"{report.passed} of {report.total} pass")
        show_tests({"Result": report})
    with right_column:
        if interactive_episode.choices:
            _show_candidates(interactive_episode)


def _show_candidates(interactive_episode: InteractiveEpisode) -> None:
    show_macro("heading", "Candidate edits", "most suspicious first; a non-improving edit is reverted")
    if interactive_episode.attempts:
        show_attempts(build_attempt_rows(interactive_episode.attempts)[-1:])
    with st.container(horizontal=True, vertical_alignment="center"):
        line_by_label = {
            f"Line {line}": line for line in sorted({choice.edit.line for choice in interactive_episode.choices})
        }
        label = st.selectbox("Line", ["All lines", *line_by_label], key="line", width=150, label_visibility="collapsed")
        show_q_values = st.toggle(
            "Show the agent's Q-values", key="show-q-values", disabled=interactive_episode.choices[0].q_value is None
        )
    filtered_choices = [
        choice for choice in interactive_episode.choices if line_by_label.get(label) in (None, choice.edit.line)
    ]
    rows = st.container(gap="xxsmall")
    page = st.pagination(ceil(len(filtered_choices) / _ROWS_PER_PAGE), key=f"page-{label}")
    for choice in filtered_choices[(page - 1) * _ROWS_PER_PAGE : page * _ROWS_PER_PAGE]:
        with rows.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.button(
                "Try",
                key=f"try-{len(interactive_episode.attempts)}-{choice.action}",
                on_click=partial(interactive_episode.apply_choice, choice),
            )
            show_macro(
                "candidate_label",
                choice,
                show_q_value=show_q_values,
                is_from_earlier_variant=choice.base.edits != interactive_episode.episode.current.edits,
            )


def _show_scores(state: PlayPageState, task: Task, catalog: Catalog, agent_label: str) -> None:
    episode = state.interactive_episode.episode
    st.divider()
    left_column, right_column = st.columns(2, gap="medium")
    with left_column:
        reward = sum(attempt.reward for attempt in state.interactive_episode.attempts)
        show_macro("heading", "You", _format_score(episode.test_runs, reward, solved=episode.solved))
        if state.interactive_episode.attempts:
            show_attempts(build_attempt_rows(state.interactive_episode.attempts))
    with right_column, st.empty():
        if not state.agent_result and (
            episode.is_terminated or st.button("Let the agent play", key="compare", type="primary")
        ):
            _run_agent(state, task, catalog, agent_label)
        if agent_result := state.agent_result:
            with st.container():
                show_macro(
                    "heading",
                    agent_label,
                    _format_score(agent_result.test_runs, agent_result.reward, solved=agent_result.solved),
                )
                show_attempts(state.agent_rows)


def _run_agent(state: PlayPageState, task: Task, catalog: Catalog, agent_label: str) -> None:
    attempts: list[Attempt] = []

    def record_attempt(attempt: Attempt) -> None:
        attempts.append(attempt)
        st.caption(f"The agent has tried {format_count(len(attempts), 'edit')}…")  # Streamlit can interrupt here

    agent = catalog.create_agent(agent_label)
    seconds = catalog.get_default_seconds(agent_label)
    with closing(make_env(agent, [task], max_steps=_MAX_STEPS, seconds=seconds)) as env:
        result = run_episode(env, agent, task, on_step=record_attempt)
    state.agent_result, state.agent_rows = result, build_attempt_rows(attempts)


def _format_score(run_count: int, reward: float, *, solved: bool) -> str:
    return f"{'solved in' if solved else 'not solved after'} {format_count(run_count, 'test run')}, reward {reward:+g}"
