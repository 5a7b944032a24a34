import json

import pytest
from PIL import Image

from bugforge_env import load_dataset
from bugforge_env.dataset import DatasetSource, registry
from bugforge_env.evaluation import evaluate
from bugforge_env.task import Program, Task
from bugforge_env.ui.catalog import Catalog

TESTS = "assert add(1, 2) == 3\nassert add(3, 3) == 6\n"
TASK = Task("wrong-operator", Program("def add(a, b):\n    return a - b\n"), TESTS, description="Adds <b>up</b>.")


@pytest.fixture
def play_page(open_page, monkeypatch):
    monkeypatch.setitem(registry._REGISTERED, "sums", DatasetSource("sums", lambda: [TASK]))
    page = open_page("play", Catalog(datasets={"sums": "sums"}))
    page.set_widget("play-agent", "Heuristic")
    return page


def try_edit(page, new):
    episode = page.app.session_state.play_page.interactive_episode
    action = next(choice.action for choice in episode.choices if choice.edit.new == new)
    page.click(f"try-{len(episode.attempts)}-{action}")


def test_play_page_scores_an_episode_and_restarts(play_page):
    assert "Adds <b>up</b>." in play_page.text and "0 of 2 pass" in play_page.text
    assert play_page.app.selectbox("task-sums-all").options == ["1. task"]
    try_edit(play_page, "*")
    assert "not solved after 1 test run, reward -0.5" in play_page.text
    try_edit(play_page, "+")
    assert "You fixed it in 2 test runs" in play_page.text and "Heuristic solved in" in play_page.text
    play_page.click("restart")
    assert "not solved after 0 test runs" in play_page.text


def test_play_page_runs_the_agent_and_shows_q_values_on_request(play_page):
    play_page.click("compare")
    assert "Heuristic solved in" in play_page.text
    play_page.set_widget("play-agent", "DQN")
    assert " Q " not in play_page.text
    play_page.set_widget("show-q-values", True)
    assert " Q " in play_page.text


def test_play_page_reports_an_empty_split(play_page):
    texts = []
    for split in ("train", "validation", "test"):
        play_page.set_widget("split", split)
        texts.append(play_page.text)
    assert sum("has no tasks" in text for text in texts) == 2


def test_runs_page_shows_an_empty_state_without_runs(open_page, tmp_path):
    text = open_page("runs", Catalog(runs=(tmp_path / "missing",))).text
    assert "No evaluations yet" in text and "No training runs yet" in text


def test_runs_page_shows_scores_and_replays(open_page, tmp_path):
    run = evaluate(["heuristic", "random"], "builtin", split="test", limit=3, max_runs=5, out=tmp_path / "pair")
    page = open_page("runs", Catalog(runs=(tmp_path,)))
    assert "3 tasks of builtin" in page.text and "fixed within 5 runs" in page.text
    assert page.app.get("vega_lite_chart")
    task = load_dataset("builtin", "test")[2].id
    page.set_widget("replayed", task)
    page.set_widget("replayed-agent", "random")
    steps = [step.edit.describe().replace("`", "") for step in run.records["random", task].steps]
    assert all(step in page.text for step in steps)
    page.app.slider[0].set_value(1).run()
    assert steps[0] in page.text and steps[-1] not in page.text


def test_runs_page_shows_tdd_metrics_for_a_tdd_run(open_page, tmp_path):
    evaluate(["oracle"], "builtin-tdd", limit=1, out=tmp_path / "stubs")
    text = open_page("runs", Catalog(runs=(tmp_path,))).text
    assert "regressions per task" in text and "fixed within" not in text


def test_runs_page_shows_training_runs_despite_a_corrupt_evaluation(open_page, tmp_path):
    for name, steps in (("short", 111), ("long", 999)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.json").write_text(json.dumps({"config": {"steps": steps}}))
    Image.new("RGB", (8, 8)).save(tmp_path / "long/learning-curve.png")
    (tmp_path / "evaluation.json").write_text("{")
    page = open_page("runs", Catalog(runs=(tmp_path,)))
    assert len(page.app.image) == 1
    assert all(part in page.text for part in ("111", "999", "after the first validation", "evaluation.json"))
