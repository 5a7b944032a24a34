"""No command overwrites its input, or writes where another running command does."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bugforge_env import Program, Task
from bugforge_env.cli import app
from bugforge_env.env.tasks import TaskSampler
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.evaluation import evaluate, play_rounds, resume
from bugforge_env.evaluation.file_names import assign_file_names
from bugforge_env.outputs import lock_directory, lock_files

CODE = "def f(x):\n    return x + 2\n"
RECORD = json.dumps({"id": "p", "buggy_code": "f = 1", "correct_code": CODE, "test_code": "assert f(1) == 3"})
INPUT_FILES = ("mine.jsonl", "a.index.json", "a.tests.jsonl", "r.json", "r_scores.json", "other.jsonl", "in/p.jsonl")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in INPUT_FILES:
        Path(name).write_text(RECORD)
    Path("symbolic.jsonl").symlink_to("mine.jsonl")
    Path("hard.jsonl").hardlink_to("mine.jsonl")
    Path("alias").symlink_to("in")
    Path("in/link.jsonl").symlink_to("../other.jsonl")


def run_command(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "command",
    [
        "generate --programs mine.jsonl --out mine.jsonl",
        "generate --programs mine.jsonl --out symbolic.jsonl",
        "generate --programs hard.jsonl --out in/../mine.jsonl",
        "generate --programs a.index.json --out a.jsonl",
        "generate --programs a.tests.jsonl --format pdb --out a.json",
        "generate --programs in --out alias/new/bugs.jsonl",
        "generate --programs in --out other.jsonl",
        "score r.json r_scores.json --out .",
        "score r.json --tests r_scores.json --out .",
        "score in --out in",
        "datasets hard r_scores.json --path r.json --fewer-than 1 --out r.json",
        "datasets hard r_scores.json --path r.json --fewer-than 1 --out r_scores.json",
    ],
)
def test_output_that_overlaps_an_input_is_refused(command):
    paths_before = sorted(Path().rglob("*"))
    with pytest.raises(InputError, match=r"the output .* the input"):
        run_command(command)
    assert sorted(Path().rglob("*")) == paths_before and {Path(name).read_text() for name in INPUT_FILES} == {RECORD}


def test_run_directory_inside_the_dataset_is_refused():
    Path("in/link.jsonl").unlink()
    with pytest.raises(InputError, match="is inside the input"):
        run_command("eval --agent nothing --dataset in --out in/run")


@pytest.mark.parametrize(
    "command",
    [
        "generate --programs mine.jsonl --out busy/bugs.jsonl",
        "generate --programs mine.jsonl --out b.jsonl.gz",
        "score r.json --out busy",
        "eval --agent nothing --dataset mine.jsonl --out busy",
    ],
)
def test_output_of_a_running_command_is_refused(command):
    with (
        lock_directory(Path("busy")),
        lock_files([Path("b.index.json")]),
        pytest.raises(InputError, match="another process is writing"),
    ):
        run_command(command)
    assert not list(Path().rglob("*.lock"))


def test_result_file_names_are_distinct():
    names = assign_file_names(["gpt-4", "GPT 4", "gpt-4.1", "other"])
    assert list(names.values()) == ["gpt-4-2", "GPT-4-3", "gpt-4-1", "other"]


def test_resume_checks_invalid_tasks_again(monkeypatch):
    tasks = [Task(name, Program("def f(x):\n    return x\n"), "assert f(1) == 3", reference=CODE) for name in "ab"]
    with monkeypatch.context() as patcher:

        def time_out_on_b(sampler, task):
            if task.id == "b":
                raise InvalidTaskError("b: timeout")

        patcher.setattr(TaskSampler, TaskSampler.get_reference_work.__name__, time_out_on_b)
        assert evaluate(["nothing"], tasks, max_runs=1, out="run").summary.invalid == {"b": "timeout"}
        play_rounds("run", 2, tasks=tasks)
    summary = resume("run", tasks=tasks).summary
    assert (summary.tasks, summary.invalid) == (2, {})
    assert [result.episode_count for result in play_rounds("run", tasks=tasks).finished] == [2, 1]
