"""The Fix page, which repairs pasted or uploaded code."""

from dataclasses import dataclass, field

import streamlit as st

from bugforge_env.errors import BugForgeError
from bugforge_env.harness import DEFAULT_LIMITS
from bugforge_env.source import check_text
from bugforge_env.task import DEFAULT_PATH
from bugforge_env.ui.background_repair import BackgroundRepair
from bugforge_env.ui.catalog import Catalog
from bugforge_env.ui.editor import MAX_EDITOR_CHARS, EditorBuffer, show_editor
from bugforge_env.ui.gallery import GALLERY_EXAMPLES, GalleryExample
from bugforge_env.ui.rendering import show_error, show_macro
from bugforge_env.ui.repair_results import show_progress, show_result
from bugforge_env.userfiles import decode_user_source, read_pasted

_MAX_SECONDS = 600
_SCROLL_SCRIPT = "document.querySelector('.st-key-controls').scrollIntoView({block: 'nearest'})"


@dataclass
class FixPageState:
    """The state of this page for one browser session."""

    code: EditorBuffer = field(default_factory=EditorBuffer)
    tests: EditorBuffer = field(default_factory=EditorBuffer)
    file_name: str = DEFAULT_PATH
    example: GalleryExample | None = None
    search: BackgroundRepair | None = None
    error: Exception | None = None
    submission_count: int = 0
    gallery_revision: int = 0
    """Incremented when the code stops being an example, to give the gallery widget a new key."""

    def clear_result(self) -> None:
        if self.search:
            self.search.stop()
        self.search = self.error = None

    def deselect_example(self, file_name: str) -> None:
        self.file_name, self.example = file_name, None
        self.gallery_revision += 1

    def load_example(self, example: GalleryExample) -> None:
        self.clear_result()
        self.code.load_text(example.code)
        self.tests.load_text(example.tests)
        self.file_name, self.example = example.file_name, example


def show_fix_page(catalog: Catalog) -> None:
    if "fix_page" not in st.session_state:
        st.session_state.fix_page = FixPageState()
        st.session_state.fix_page.load_example(GALLERY_EXAMPLES[0])
    state: FixPageState = st.session_state.fix_page
    if state.example and state.code.text != state.example.code:
        state.deselect_example(DEFAULT_PATH)
    show_macro("title", "Paste a bug. Watch it get fixed.", "An agent tries small edits until your tests pass.")
    _show_gallery(state)
    left_column, right_column = st.columns(2)
    with left_column:
        submitted = _show_editor_pane(state, state.code, "Code", "The function or program to repair")
    with right_column:
        placeholder = "Asserts, pytest, unittest or >>> examples.\nLeave this empty if the code contains its tests."
        submitted |= _show_editor_pane(state, state.tests, "Tests", placeholder)
    # Read `finished` once. Otherwise a search that ends during this rerun would leave Stop enabled beside its result.
    running_search = state.search if state.search and not state.search.finished.is_set() else None
    _show_controls(state, catalog, running_search, submitted=submitted)
    with st.container(key="result"):
        if state.search or state.error:
            # On a small screen the result starts below the fold. The comment reruns the script for each submission.
            st.html(
                f'<i class="bf-reveal"></i><script>{_SCROLL_SCRIPT} // {state.submission_count}</script>',
                unsafe_allow_javascript=True,
            )
        if state.error:
            show_error(state.error)
        elif running_search:
            show_progress(running_search)
            st.rerun()  # update the state of the buttons
        elif state.search:
            pasted = state.search.pasted
            is_stale = (state.code.text, state.tests.text) != (pasted.code_text, pasted.tests_text)
            show_result(state.search, is_stale=is_stale)


def _show_gallery(state: FixPageState) -> None:
    examples = {example.title: example for example in GALLERY_EXAMPLES}
    # Use a new widget after an example is edited. A lagging browser resends the old widget's value, which would
    # select the example again and discard the typed text.
    revision = state.gallery_revision
    key = f"example-{revision}"

    def load_selection() -> None:
        if revision == state.gallery_revision and (selected_example := examples.get(st.session_state[key])):
            state.load_example(selected_example)

    st.session_state[key] = state.example and state.example.title
    st.pills("Examples", list(examples), key=key, on_change=load_selection, label_visibility="collapsed")


def _show_editor_pane(state: FixPageState, buffer: EditorBuffer, label: str, placeholder: str) -> bool:
    """Show an editor with an upload button, and return whether Ctrl+Enter was pressed in it."""
    key = f"{label.lower()}-upload-{buffer.revision}"  # a new key per load allows uploading the same file again

    def load_upload() -> None:
        if upload := st.session_state[key]:
            state.clear_result()
            try:
                buffer.load_text(decode_user_source(upload.getvalue(), upload.name, MAX_EDITOR_CHARS)[0])
            except BugForgeError as error:
                state.error = error
                return
            if buffer is state.code:
                state.deselect_example(upload.name)

    with st.container(gap="xxsmall"):
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            st.markdown(f"**{label}**", width="content")
            with st.popover("Upload", icon=":material/upload:", type="tertiary"):
                st.file_uploader(f"{label} file", key=key, on_change=load_upload)
        return show_editor(buffer, label, placeholder)


def _show_controls(
    state: FixPageState, catalog: Catalog, running_search: BackgroundRepair | None, *, submitted: bool
) -> None:
    with st.container(key="controls", horizontal=True, vertical_alignment="bottom"):
        submitted |= st.button("Fix it", key="fix", type="primary", icon=":material/build:", width=150)
        stop = running_search.stop if running_search else None
        st.button("Stop", key="stop", icon=":material/stop:", width=110, disabled=not running_search, on_click=stop)
        st.space("stretch")
        agent = st.selectbox(
            "Agent", list(catalog.agents), key="agent", width=150 if max(map(len, catalog.agents)) < 12 else 300
        )
        llm = None
        if catalog.llm_labels and agent not in catalog.llm_labels:
            llm = st.selectbox("If it fails, ask", catalog.llm_labels, None, key="llm", placeholder="no LLM", width=220)
        default_seconds = catalog.get_default_seconds(agent)
        seconds = st.number_input(
            "Seconds", 1, _MAX_SECONDS, default_seconds, key=f"seconds-{default_seconds}", width=80
        )
        timeout = st.number_input("Timeout", 1, _MAX_SECONDS, int(DEFAULT_LIMITS.seconds), key="timeout", width=80)
        max_runs = st.number_input("Test runs", 1, value=None, placeholder="no limit", key="max-runs", width=90)
    if submitted:
        _start_repair(state, catalog, agent, llm, seconds=seconds, timeout=timeout, max_runs=max_runs)
        st.rerun()


def _start_repair(
    state: FixPageState,
    catalog: Catalog,
    agent: str,
    llm: str | None,
    *,
    seconds: int,
    timeout: int,
    max_runs: int | None,
) -> None:
    state.clear_result()
    state.submission_count += 1
    try:
        check_text(state.tests.text, "tests", MAX_EDITOR_CHARS)
        pasted = read_pasted(state.code.text, state.tests.text, state.file_name)
        fallback_agent = catalog.create_agent(llm) if llm else None
        seconds, timeout = min(seconds, _MAX_SECONDS), min(timeout, _MAX_SECONDS)
        state.search = BackgroundRepair(pasted, catalog.create_agent(agent), seconds, max_runs, fallback_agent, timeout)
    except BugForgeError as error:
        state.error = error
        return
    # Show the normalized text that is being repaired, so that the line numbers in the result match the editors.
    for buffer, text in ((state.code, pasted.code_text), (state.tests, pasted.tests_text)):
        if buffer.text != text:
            buffer.load_text(text)
