import json
import os
import subprocess
import sys

import psutil
import pytest
from polling import wait_until
from typer.testing import CliRunner

from bugforge_env import load_dataset
from bugforge_env.agents import AGENTS, HeuristicAgent
from bugforge_env.cli import app
from bugforge_env.dataset import DatasetSource, registry
from bugforge_env.errors import AgentError, InputError
from bugforge_env.evaluation import load_run

SUSPEND_AFTER_TWO_EPISODES = """
import contextlib, signal
from bugforge_env import cli

def on_progress(run_directory, completed_count, total_count):
    if completed_count >= 2:
        signal.raise_signal(signal.SIGSTOP)

cli.eval.show_episode_progress = lambda: contextlib.nullcontext(on_progress)
cli.main()
"""
TASK = {"id": "add", "buggy_code": "def add(a, b):\n    return a - b\n", "test_code": "assert add(2, 3) == 5\n"}


def run_eval(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)], catch_exceptions=False)


def write_tasks(path, *changes):
    path.write_text("".join(json.dumps(TASK | change) + "\n" for change in changes))
    return path


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tables_show_each_agent_and_print_text_literally(tmp_path):
    dataset = write_tasks(
        tmp_path / "[red] $x^$.jsonl",
        {"bug_type_name": "[/bold]:smile:"},
        {"id": "other", "hidden_test_code": "assert add(1, 1) == 2\n"},
        {"id": "[blue]\x1b[2J", "test_code": "assert add(2, 0) == 2\n"},
    )
    result = run_eval("--agent", "random", "--agent", "heuristic", "--dataset", dataset)
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert rows[0].startswith("[red] $x^$.jsonl")
    assert "all tasks random heuristic" in rows
    assert "fixed within 100 runs 100.0% (34-100) 100.0% (34-100)" in rows
    assert any(row.startswith("[/bold]:smile: (1)") for row in rows)
    assert "[blue]\\x1b[2J: the starting code already passes the visible tests" in rows
    [run_directory] = (tmp_path / "runs").iterdir()
    assert "-red-x-" in run_directory.name
    assert run_eval("--rescore", run_directory, "--by-type").stdout.count("runs per fix, median") == 3


def test_json_is_the_summary_and_options_reach_the_loader(tmp_path, monkeypatch):
    source = DatasetSource("first", lambda count, name: load_dataset(name)[:count])
    monkeypatch.setitem(registry._REGISTERED, "first", source)
    options = ["--dataset=first", "--option=count=2", "--option=name=builtin"]
    result = run_eval("--agent=heuristic", *options, "--max-runs=7", "--json", "--out=run")
    assert result.stdout == (tmp_path / "run" / "summary.json").read_text()
    summary = json.loads(result.stdout)
    assert (summary["tasks"], summary["budgets"]) == (2, [1, 5, 7])


def test_transient_error_exits_1_and_resumes_from_any_directory(tmp_path, monkeypatch):
    def raise_agent_error(*_):
        raise AgentError("the model is down")

    class FailingAgent(HeuristicAgent):
        act = raise_agent_error

    monkeypatch.setitem(AGENTS, "model", FailingAgent)
    result = run_eval("--agent=model", "--dataset", write_tasks(tmp_path / "tasks.jsonl", {}).name, "--out=run")
    assert result.exit_code == 1
    assert "model on add: the model is down" in result.stderr
    assert "bugforge eval --resume run" in result.stderr
    assert "stopped: 0 of 1 episodes done, 1 to retry" in run_eval("--status=run").stdout
    del FailingAgent.act
    monkeypatch.chdir("run")
    assert run_eval("--resume=.").exit_code == 0
    assert "complete: 1 of 1" in run_eval("--status=.").stdout


@pytest.mark.parametrize("workers", [1, 2])
def test_killed_run_resumes_to_the_same_results(tmp_path, workers):
    options = ["--agent=random", "--agent=heuristic", "--split=test", "--limit=4", "--max-runs=15"]
    episodes = tmp_path / "killed" / "episodes.jsonl"
    command = [sys.executable, "-c", SUSPEND_AFTER_TWO_EPISODES, "eval"]
    with subprocess.Popen([*command, *options, f"--workers={workers}", "--out=killed"]) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            children = psutil.Process(process.pid).children(recursive=True)
            assert json.loads(run_eval("--status=killed", "--json").stdout)["state"] == "running"
            with pytest.raises(InputError, match="another process is writing"):
                run_eval("--resume=killed")
        finally:
            process.kill()
    wait_until(lambda: all(map(has_exited, children)))
    assert json.loads(run_eval("--status=killed", "--json").stdout)["state"] == "stopped"
    assert run_eval("--resume=killed").exit_code == run_eval(*options, "--out=uninterrupted").exit_code == 0
    resumed_records, expected_records = (
        [record.model_dump(exclude={"seconds"}) for record in load_run(name).records.values()]
        for name in ("killed", "uninterrupted")
    )
    assert resumed_records == expected_records
    assert episodes.read_bytes().count(b"\n") == 8


def test_dataset_without_a_valid_task_is_an_error(tmp_path):
    with pytest.raises(InputError, match="contains no valid task"):
        run_eval("--agent=random", "--dataset", write_tasks(tmp_path / "tasks.jsonl", {"test_code": "assert True\n"}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "specify an agent"),
        (["--policy=."], "no policy"),
        (["--agent=random", "--option=path"], "key=value"),
        (["--resume=run", "--max-runs=100"], "--resume cannot be combined with --max-runs"),
        (["--resume=run", "--status=run"], "cannot be combined with"),
        (["--status=nowhere"], "no evaluation"),
        (["--resume=nowhere"], "no evaluation"),
    ],
)
def test_invalid_input_is_reported_and_nothing_is_written(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run_eval(*arguments)
    assert not list(tmp_path.iterdir())
