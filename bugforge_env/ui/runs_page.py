"""The Runs page, which shows evaluations and training runs."""

import json
from pathlib import Path

import streamlit as st

from bugforge_env.errors import InputError
from bugforge_env.evaluation import load_run
from bugforge_env.evaluation.runs import MANIFEST_FILE
from bugforge_env.ui.catalog import Catalog, make_unique_label
from bugforge_env.ui.rendering import display_errors, show_macro
from bugforge_env.ui.replays import show_replay
from bugforge_env.ui.scores import show_scores

# Repeated here, since the module that defines these names imports torch.
_TRAINING_CONFIG_FILE, _LEARNING_CURVE_FILE = "train.json", "learning-curve.png"


def show_runs_page(catalog: Catalog) -> None:
    show_macro("title", "Runs", "How agents compare, and how policies learned.")
    evaluation_tab, training_tab = st.tabs(["Evaluations", "Training"])
    with training_tab, display_errors():
        _show_training_runs(_find_run_directories(_TRAINING_CONFIG_FILE, catalog))
    with evaluation_tab, display_errors():
        _show_evaluations(_find_run_directories(MANIFEST_FILE, catalog))


def _find_run_directories(name: str, catalog: Catalog) -> dict[str, Path]:
    """Return the run directories that contain a file called `name`, by label, newest first."""
    files = {file.resolve() for root in catalog.runs for pattern in (name, f"*/{name}") for file in root.glob(pattern)}
    directories: dict[str, Path] = {}
    for file in sorted(files, key=lambda file: -file.stat().st_mtime):
        directories[make_unique_label(file.parent.name, directories)] = file.parent
    return directories


def _show_evaluations(directories: dict[str, Path]) -> None:
    if not directories:
        _show_empty_state("evaluations", "bugforge eval --agent dqn --agent heuristic --agent random --split test")
        return
    run = load_run(directories[st.selectbox("Evaluation", list(directories), key="evaluation", width=400)])
    show_scores(run)
    show_replay(run)


def _show_training_runs(directories: dict[str, Path]) -> None:
    if not directories:
        _show_empty_state("training runs", "bugforge train")
        return
    selected_labels = st.multiselect("Training runs", list(directories), list(directories)[:2], key="trainings")
    if not selected_labels:
        return
    with st.container(horizontal=True, gap="medium"):
        for label in selected_labels:
            with st.container(width=560):
                show_macro("heading", label, "learning curve")
                if (curve_path := directories[label] / _LEARNING_CURVE_FILE).is_file():
                    st.image(curve_path.read_bytes())
                else:
                    show_macro("note", "The curve is drawn after the first validation.")
    configs = [_read_training_config(directories[label]) for label in selected_labels]
    names = dict.fromkeys(name for config in configs for name in config)
    show_macro("heading", "Settings")
    show_macro(
        "table", ["", *selected_labels], [[name, *(str(config.get(name, "")) for config in configs)] for name in names]
    )


def _read_training_config(directory: Path) -> dict[str, object]:
    try:
        return dict(json.loads((directory / _TRAINING_CONFIG_FILE).read_bytes())["config"])
    except ValueError, KeyError, TypeError:
        raise InputError(f"the {_TRAINING_CONFIG_FILE} of {directory.name} is corrupt") from None


def _show_empty_state(run_kind: str, command: str) -> None:
    advice = [f"Create one with `{command}`.", "Or start this page with `--runs DIR`."]
    show_macro("banner", "plain", f"No {run_kind} yet", advice)
