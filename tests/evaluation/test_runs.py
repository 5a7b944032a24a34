import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from bugforge_env import load_dataset
from bugforge_env.agents import ScriptedAgent
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate, list_runs, load_run, replay, rescore, resume

pytestmark = pytest.mark.usefixtures("skip_plot")


@pytest.fixture(scope="module")
def original_run(tasks, tmp_path_factory):
    return evaluate("random", tasks, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def directory(original_run, tmp_path):
    """A writable copy of the directory of `original_run`."""
    return shutil.copytree(original_run.folder, tmp_path / "copy")


def update_first_record(directory, **fields):
    first_line, *other_lines = (directory / "episodes.jsonl").read_text().splitlines(keepends=True)
    lines = [json.dumps(json.loads(first_line) | fields) + "\n", *other_lines]
    (directory / "episodes.jsonl").write_text("".join(lines))


def test_resume_reruns_the_episode_of_a_truncated_last_line(original_run, directory, tasks, dump_records):
    lines = (directory / "episodes.jsonl").read_bytes().splitlines(keepends=True)
    (directory / "episodes.jsonl").write_bytes(lines[0] + lines[1][:40])
    assert load_run(directory).status.done == 1
    assert dump_records(resume(directory, tasks=tasks)) == dump_records(original_run)
    assert (directory / "episodes.jsonl").read_bytes().startswith(lines[0])


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("episodes.jsonl", "{\n", "line 1 is damaged"),
        ("episodes.jsonl", '{"agent": "random"}\n', "line 1 is damaged .task: Field required"),
        ("evaluation.json", '{"format": 1, "crea', "evaluation.json is damaged"),
        ("evaluation.json", "[]", "evaluation.json is damaged"),
        ("evaluation.json", '{"format": 99}', "needs a newer BugForge"),
    ],
)
def test_load_run_names_the_invalid_file(directory, file_name, text, message):
    (directory / file_name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_run(directory)


@pytest.mark.parametrize("reopen_run", [resume, rescore])
def test_changed_dataset_is_rejected(directory, tasks, reopen_run):
    with pytest.raises(InputError, match="has changed since this run began"):
        reopen_run(directory, tasks=[replace(tasks[0], tests="assert False"), *tasks[1:]])


def test_evaluate_does_not_overwrite_existing_files(directory, tasks):
    with pytest.raises(InputError, match="resume the evaluation in it"):
        evaluate("random", tasks, out=directory)
    with pytest.raises(InputError, match="is not empty: choose another directory"):
        evaluate("random", tasks, out=directory.parent)
    with pytest.raises(InputError, match="cannot be written"):
        evaluate("random", tasks, out=directory / "summary.json")
    assert list(directory.parent.iterdir()) == [directory]


def test_default_directories_are_unique_and_listed_newest_first(tasks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list_runs() == []
    (tmp_path / "runs" / "training").mkdir(parents=True)
    first, second = (evaluate("random", tasks[:1], max_runs=1).folder for _ in range(2))
    assert list_runs() == [second, first]


def test_rescore_tests_the_saved_code(original_run, directory, tasks):
    assert rescore(directory, tasks=tasks).changed == []
    update_first_record(directory, code="def add(a, b):\n    return 0\n")
    run, [changed_record] = rescore(directory, tasks=tasks)
    assert (changed_record.task, changed_record.fixed, changed_record.solved) == ("solved", False, False)
    assert original_run.records[changed_record.key].solved
    assert run.summary.agents["random"].overall.solved_of_tasks.value == 0


def test_replay_returns_each_step_with_its_test_report(original_run, tasks):
    record = original_run.records["random", "solved"]
    result = replay(original_run, "random", "solved", tasks=tasks)
    assert [attempt.reward for attempt in result.attempts] == [step.reward for step in record.steps]
    assert (result.start.report.passed, result.final.report.passed) == (0, 2)


def test_replay_stops_where_the_time_limit_truncated_the_episode(original_run, directory, tasks):
    first_step = original_run.records["random", "solved"].steps[0]
    assert not first_step.kept
    update_first_record(directory, steps=[first_step.model_dump()], code=tasks[0].program.code)
    assert len(replay(load_run(directory), "random", "solved", tasks=tasks).attempts) == 1


def test_replay_raises_if_the_code_differs_from_the_record(directory, tasks):
    update_first_record(directory, code="pass\n")
    with pytest.raises(InputError, match="no longer produce the recorded code"):
        replay(load_run(directory), "random", "solved", tasks=tasks)


def test_replay_raises_for_an_invalid_task(original_run, tasks):
    with pytest.raises(InputError, match="has no episode"):
        replay(original_run, "random", "passing", tasks=tasks)


def test_text_actions_are_recorded_rescored_and_replayed(tasks, tmp_path):
    run = evaluate([ScriptedAgent(lambda _: tasks[0].reference), "heuristic"], tasks[:1], out=tmp_path)
    record = run.records["ScriptedAgent", "solved"]
    assert (record.actions, record.solved, record.test_runs) == ((tasks[0].reference,), True, 1)
    assert rescore(tmp_path, tasks=tasks[:1]).changed == []
    assert replay(run, "ScriptedAgent", "solved", tasks=tasks[:1]).final.report.all_passed


def test_run_from_release_0_1_0_loads_replays_and_resumes(tmp_path):
    """The stored program now has more candidate edits, so the recorded slot indexes refer to different edits."""
    stored_directory = shutil.copytree(Path(__file__).with_name("stored-0.1.0"), tmp_path / "stored")
    tasks, run = list(load_dataset(stored_directory / "bugs.jsonl")), load_run(stored_directory / "run")
    assert run.status.complete and len(run.records) == 2
    for (agent_name, task_id), record in run.records.items():
        attempts = replay(run, agent_name, task_id, tasks=tasks).attempts
        assert [attempt.reward for attempt in attempts] == [step.reward for step in record.steps]
    assert resume(run.folder, tasks=tasks).records == run.records
