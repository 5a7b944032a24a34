"""The layout and navigation shared by the three pages."""

from functools import partial

import streamlit as st

from bugforge_env.ui.catalog import Catalog
from bugforge_env.ui.fix_page import show_fix_page
from bugforge_env.ui.play_page import show_play_page
from bugforge_env.ui.rendering import ASSET_DIRECTORY, display_errors


def show_app(catalog: Catalog) -> None:
    # A Material icon as `page_icon` would be fetched from Google.
    st.set_page_config(page_title="BugForge", page_icon=ASSET_DIRECTORY / "icon.svg", layout="wide")
    st.logo(ASSET_DIRECTORY / "logo.svg", size="large")
    st.html(ASSET_DIRECTORY / "page.css")
    pages = [
        st.Page(partial(show_fix_page, catalog), title="Fix", icon=":material/build:", url_path="fix", default=True),
        st.Page(partial(show_play_page, catalog), title="Play", icon=":material/stadia_controller:", url_path="play"),
        st.Page(partial(_show_runs_page, catalog), title="Runs", icon=":material/monitoring:", url_path="runs"),
    ]
    with display_errors():
        st.navigation(pages, position="top").run()


def _show_runs_page(catalog: Catalog) -> None:
    from bugforge_env.ui.runs_page import show_runs_page  # evaluation is slow to import

    show_runs_page(catalog)
