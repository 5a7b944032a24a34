"""Agents in real Chromium: single episodes, and the commands that write a run directory."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import gymnasium
import pytest
from typer.testing import CliRunner

from bugforge_env import DebuggerEnv, load_dataset
from bugforge_env.agents import make_agent, run_episode
from bugforge_env.cli import app
from bugforge_env.discovery import AppRuntime, load_tasks
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.evaluation import app_evaluation, episode_runner, load_run, replay, rescore
from bugforge_env.harness import is_contained

AGENT_SCRIPT = """
import os, pathlib, sys, urllib.request
def post_text(url, text):
    return urllib.request.urlopen(url, text.encode()).read().decode()
def add_twice():
    return [post_text(os.environ["BUGFORGE_APP_URL"], "n=4&unit=1") for _ in "12"][-1]
assert os.environ["BUGFORGE_APP_URL"] in sys.stdin.read() and "Total 4" in add_twice()
for secret in sys.argv[1].split(","):
    pathlib.Path("link").symlink_to(secret)
    try:
        sys.exit(open("link").read())
    except PermissionError:
        os.rename("link", os.path.basename(secret))
source = pathlib.Path("app.py")
source.write_text(source.read_text().replace("distinct ", ""))
pathlib.Path("tally.db").write_bytes(b"SQLite format 3\\0")
post_text(os.environ["BUGFORGE_CONTROL_URL"], "restart")
assert "Total 8" in add_twice()
if "--browse" in sys.argv:
    assert "Total 8" in post_text(os.environ["BUGFORGE_CONTROL_URL"], "open /")
"""


def test_scripted_agent_finds_and_fixes_the_bug(app_runtime, task_directory):
    task = replace(load_dataset(task_directory)[0], reference=None)  # validating it would run two more browser tests
    env = gymnasium.make("BugForge/Patch-v0", dataset=[task], app_runtime=app_runtime)
    agent_visible_texts = [env.reset(seed=0)[0]]

    def perform_action(action):
        observation, reward, terminated, truncated, info = env.step(action)
        agent_visible_texts.extend([observation, repr(info)])
        assert (reward, terminated, truncated) == (0, False, False)
        return env.unwrapped.view.get_last_feedback()

    def add_30_twice():
        perform_action("open /")
        for _ in range(2):
            perform_action('type textbox "Amount" "3"')
            perform_action('select combobox "Unit" "tens"')
            page = perform_action('ACTION: click button "Add"')
        return page

    assert 'heading "Total 30"' in add_30_twice()
    assert perform_action("list") == "app.py"
    [line] = [line for line in perform_action("read app.py").split("\n") if "total =" in line]
    perform_action(f"edit app.py\n<<<<<<< SEARCH\n{line}\n=======\n{line.replace('distinct ', '')}\n>>>>>>> REPLACE")
    for invalid_action in (
        "read ../target.py",
        f"read {task_directory}/target.py",
        "click button Nothing",
        "hello",
        "write x",
        3,
    ):
        assert perform_action(invalid_action).startswith("Not done: ")
    perform_action("restart")
    assert 'heading "Total 60"' in add_30_twice()
    assert '"POST / HTTP/1.1" 200' in perform_action("log")
    observation, reward, terminated, _, info = env.step("submit")
    assert (reward, terminated, info["is_success"], info["target"], info["preservation"]) == (
        10,
        True,
        True,
        "pass",
        "pass",
    )
    assert not any(
        secret in text for text in [*agent_visible_texts, observation] for secret in ("HIDDEN", "twice", "127.0.0.1:")
    )


@pytest.mark.parametrize(("steps", "seconds"), [(1, None), (100, 1e-6)])
def test_exhausted_budget_ends_the_episode_and_keeps_the_edits(app_runtime, task_directory, steps, seconds):
    env = DebuggerEnv(
        load_tasks(task_directory, steps=steps), view="patch", app_runtime=app_runtime, seconds=seconds, verify=False
    )
    with closing(env):
        assert ("seconds in all" in env.reset()[0]) == bool(seconds)
        assert env.step("write a/b.txt\n```\nhello\n```")[2]
        assert env.episode.workspace.diff.endswith("+++ b/a/b.txt\n@@ -0,0 +1 @@\n+hello\n")


@pytest.mark.parametrize("verify", [True, False])
def test_task_is_invalid_if_its_app_does_not_start(app_runtime, task_directory, verify):
    source = task_directory / "app/app.py"
    source.write_text("import no_such_library\n" + source.read_text())
    with pytest.raises(InvalidTaskError, match=r"does not start.*no_such_library"):
        DebuggerEnv(task_directory, view="patch", app_runtime=app_runtime, verify=verify).reset(
            options={"task": "tally"}
        )


@pytest.mark.skipif(not is_contained(), reason="needs Landlock")
def test_command_agent_restarts_the_app_and_cannot_read_task_files(app_runtime, tally_task, task_directory, tmp_path):
    (script := tmp_path / "agent.py").write_text(AGENT_SCRIPT)
    command = f"cmd:{sys.executable} {script} {task_directory}/target.py,{task_directory}/fix.diff"
    agent = make_agent(command, read_paths=[str(tmp_path)], retries=0)
    with closing(DebuggerEnv([tally_task], view="patch", app_runtime=app_runtime, verify=False)) as env:
        run_episode(env, agent, tally_task)
    assert env.episode.workspace.diff == tally_task.reference


@pytest.fixture
def run_discover(app_runtime, monkeypatch):
    """Return a function that runs `bugforge discover` in the shared `app_runtime`."""
    monkeypatch.setattr(AppRuntime, "close", lambda _: None)
    for module in (episode_runner, app_evaluation):
        monkeypatch.setattr(module, "AppRuntime", lambda *_, **__: app_runtime)

    def run_command(*arguments, exit_code=0):
        result = CliRunner().invoke(app, ["discover", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run_command


@pytest.mark.skipif(not is_contained(), reason="needs Landlock")
def test_predict_then_verify_scores_a_command_agent(long_tests_enabled, run_discover, task_directory, tmp_path):
    (script := tmp_path / "agent.py").write_text(AGENT_SCRIPT)
    (cases_file := tmp_path / "cases.txt").write_bytes(b"\xef\xbb\xbf# mine\r\n\r\nTally\r\n")
    out = tmp_path / "run"
    agent = f"cmd:{sys.executable} {script} {task_directory}/target.py,{task_directory}/fix.diff --browse"
    selection_options = ("--tasks", task_directory.parent, "--cases-file", cases_file, "--agent-read", tmp_path)
    assert "To verify the 3 remaining" in run_discover("predict", "--agent", agent, *selection_options, "--out", out)
    assert load_run(out).summary.tasks == 0
    [case] = (out / "cases/tally").glob("cmd*")
    assert {file.name for file in case.iterdir()} == {"patch.diff", "trajectory.txt", "app.log", "app.png"}
    assert (case / "patch.diff").read_text() == load_tasks(task_directory)[0].reference

    scores = run_discover("verify", out, "--json")["agents"]
    assert {name: score["solved"] for name, score in scores.items()} == {agent: 1, "baseline": 0, "reference": 1}
    assert (case / "target.png").read_bytes().startswith(b"\x89PNG")
    episodes = (out / "episodes.jsonl").read_bytes()
    for subcommand in (("verify",), ("predict", "--resume"), ("status",)):
        assert run_discover(*subcommand, out, "--json")["state"] == "verified"
    assert len(replay(load_run(out), agent, "tally").attempts) == 1
    with pytest.raises(InputError, match="discover verify"):
        rescore(out)
    assert (out / "episodes.jsonl").read_bytes() == episodes

    subprocess.run(["git", "apply", "--check", case / "patch.diff"], cwd=task_directory / "app", check=True)
    (out / "cases/tally/reference/patch.diff").write_text("edited, to no diff")
    assert "invalid: the reference fails the target test" in run_discover("verify", out, exit_code=1)
