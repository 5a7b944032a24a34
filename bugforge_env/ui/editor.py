"""A minimal Python editor built on Streamlit's component API. It loads nothing from the network."""

from dataclasses import dataclass
from functools import partial

import streamlit as st

from bugforge_env.source import MAX_CODE_CHARS
from bugforge_env.ui.rendering import ASSET_DIRECTORY

MAX_EDITOR_CHARS = MAX_CODE_CHARS
"""The limit for both editors, since a browser becomes unresponsive with much more text in a text area."""
_SCRIPT = (ASSET_DIRECTORY / "editor.js").read_text("utf-8")


@dataclass
class EditorBuffer:
    """An editor's text. It outlives the component, which is unmounted while another page is shown."""

    text: str = ""
    revision: int = 0
    """Incremented when the server replaces `text`. An echo of typed text must not overwrite newer typing."""

    def load_text(self, text: str) -> None:
        self.text, self.revision = text, self.revision + 1


def show_editor(buffer: EditorBuffer, label: str, placeholder: str) -> bool:
    """Show an editor for `buffer`, and return whether Ctrl+Enter was pressed in it."""
    key = f"{label.lower()}-editor"
    data = {**vars(buffer), "label": label, "placeholder": placeholder, "limit": MAX_EDITOR_CHARS}
    mount = st.components.v2.component("bugforge_editor", js=_SCRIPT, isolate_styles=False)
    result = mount(
        key=key, data=data, on_typed_change=partial(_store_typed_text, buffer, key), on_submit_change=lambda: None
    )
    return bool(result.get("submit"))


def _store_typed_text(buffer: EditorBuffer, key: str) -> None:
    match st.session_state[key].get("typed"):
        case {"text": str(text), "revision": buffer.revision}:
            buffer.text = text
