"""The files that each release wrote still open, resume and replay. `checks/record_fixtures.py` records them."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bugforge_env import fix, load_dataset, score_patch
from bugforge_env.cli import app
from bugforge_env.evaluation import load_run, replay
from bugforge_env.harness import is_contained

FIXTURE_ROOT = Path(__file__).with_name("fixtures")
DIRECTORY_PLACEHOLDER = "$FIXTURE_DIRECTORY"

pytestmark = pytest.mark.skipif(not is_contained(), reason="text agents need the sandbox")


def parametrize_by_fixture(pattern):
    """Parametrize `stored_path` with each path that matches `pattern` in the fixtures of any release."""
    relative_paths = sorted(path.relative_to(FIXTURE_ROOT) for path in FIXTURE_ROOT.glob(f"*/{pattern}"))
    assert relative_paths, f"no fixture matches {pattern}"
    return pytest.mark.parametrize("stored_path", relative_paths, ids=str, indirect=True)


@pytest.fixture
def stored_path(request, tmp_path, monkeypatch):
    """Copy one release's fixtures to the working directory, and return the path of `request.param` in the copy."""
    version, *path_parts = request.param.parts
    directory = shutil.copytree(FIXTURE_ROOT / version, tmp_path / version)
    for path in directory.rglob("*.json*"):
        path.write_text(path.read_text().replace(DIRECTORY_PLACEHOLDER, str(directory)))
    monkeypatch.chdir(directory)
    return directory.joinpath(*path_parts)


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_verdicts(run_directory):
    """Return the fields of each episode's latest record that do not depend on the release or on the clock."""
    return {
        (record["agent"], record["task"]): [record[key] for key in ("status", "seed", "fixed", "solved", "code")]
        for record in read_json_lines(run_directory / "episodes.jsonl")
    }


@parametrize_by_fixture("*bugs.jsonl")
def test_task_file_loads_with_all_fields_and_is_valid(stored_path):
    expected = [
        [record[key] for key in ("id", "buggy_code", "correct_code")]
        + [record.get("test_code") or "", record.get("hidden_test_code")]
        for record in read_json_lines(stored_path)
    ]
    tasks = load_dataset(stored_path)
    assert [[task.id, task.program.code, task.reference, task.tests, task.hidden_tests] for task in tasks] == expected
    run_command("datasets", "validate", stored_path)


@parametrize_by_fixture("pdb.json")
def test_pdb_set_loads_and_its_reference_scores_one(stored_path):
    [task] = load_dataset("pdb", path=stored_path, tests=stored_path.with_suffix(".tests.jsonl"))
    assert score_patch(task, task.reference).f1 == 1


@parametrize_by_fixture("training/best")
def test_policy_repairs_a_bug(stored_path):
    code, tests = "def add(a, b):\n    return a - b\n", "assert add(2, 3) == 5\nassert add(7, 1) == 8\n"
    assert fix(code, tests, stored_path, seconds=300, max_runs=40).code == code.replace("-", "+")


@parametrize_by_fixture("training")
def test_interrupted_training_resumes_to_its_last_step(stored_path):
    def read_training_metadata():
        return json.loads((stored_path / "last/policy.json").read_text())["training"]

    stored_metadata = read_training_metadata()
    assert 0 < stored_metadata["trained_steps"] < stored_metadata["steps"]
    run_command("train", "--resume", stored_path)
    assert read_training_metadata().items() >= (stored_metadata | {"trained_steps": stored_metadata["steps"]}).items()


@parametrize_by_fixture("runs/*")
def test_evaluation_run_opens_and_replays(stored_path):
    run, stored_records = load_run(stored_path), read_json_lines(stored_path / "episodes.jsonl")
    assert run.status.complete
    assert list(run.records) == [(record["agent"], record["task"]) for record in stored_records]
    for agent, stored_summary in json.loads((stored_path / "summary.json").read_text())["agents"].items():
        fixed_share = stored_summary["overall"]["fixed_within"]["1"]["value"]
        assert run.summary.agents[agent].overall.fixed_within[1].value == fixed_share
    for record in stored_records:
        assert run.records[record["agent"], record["task"]].diff == record["diff"]
        attempts = replay(run, record["agent"], record["task"]).attempts
        # In a text environment 0.2.0 rewarded a solution with 10 even after an earlier 1; the reward is now 9.
        expected_rewards = [min(step["reward"], 9) for step in record["steps"]]
        assert [min(attempt.reward, 9) for attempt in attempts] == expected_rewards


@parametrize_by_fixture("runs/*")
def test_killed_evaluation_run_resumes_with_the_stored_verdicts(stored_path):
    expected_verdicts = read_verdicts(stored_path)
    episodes_path = stored_path / "episodes.jsonl"
    episodes_path.write_bytes(episodes_path.read_bytes()[:-20])
    assert not load_run(stored_path).status.complete
    run_command("eval", "--resume", stored_path, "--workers", 1)
    assert read_verdicts(stored_path) == expected_verdicts


@parametrize_by_fixture("runs/patch")
def test_rescoring_keeps_the_stored_verdicts(stored_path):
    expected_verdicts = read_verdicts(stored_path)
    run_command("eval", "--rescore", stored_path)
    assert read_verdicts(stored_path) == expected_verdicts
