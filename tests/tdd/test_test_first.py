import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bugforge_env import load_dataset
from bugforge_env.agents import ScriptedAgent
from bugforge_env.cli import app
from bugforge_env.dataset import check_task
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate, replay, rescore, resume
from bugforge_env.evaluation.task_selection import list_dataset_paths
from bugforge_env.harness import is_contained
from bugforge_env.task import Program
from bugforge_env.validation.hidden_tests import passes_hidden_tests

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
CORRECT = "def doubled(numbers):\n    return [2 * n for n in numbers]\n"
OVERFITTED = "def doubled(numbers):\n    return [2 * n for n in numbers if n < 9]\n"
MBPP = {
    "task_id": 7,
    "text": "Add one.",
    "code": "def step():\r\n\treturn 1\r\ndef after(n):\r\n\treturn n + step()",
    "test_list": ["assert after(1) == 2", "assert after(2) == 3", "assert after(3) == 4"],
}


def make_evalplus_suite(lists, expected="exp", tolerance=0, rule="assert out == exp", oracle=""):
    return (
        f"import numpy as np\ndef assertion(out, exp, atol):\n    {rule}\n{oracle}\n{lists}\n"
        f"for i, (inp, exp) in enumerate(zip(inputs, results)):\n    assertion(after(*inp), {expected}, {tolerance})\n"
    )


@pytest.fixture
def load_task(write_records, humaneval_record):
    return lambda **options: load_dataset("humaneval", path=write_records("he.jsonl", humaneval_record), **options)[0]


def test_prompt_shows_a_stub_and_only_the_visible_tests(load_task, start_episode):
    _, prompt = start_episode(load_task(), feedback="attempts")
    assert "raise NotImplementedError" in prompt and "Double each" in prompt and "doubled([5, 6])" in prompt
    assert "77" not in prompt and "twice(n) for" not in prompt and "assert True" not in prompt
    assert "Double each" not in start_episode(load_task(description=False))[1]


def test_hidden_tests_decide_success_and_use_their_own_helpers(load_task, start_episode):
    for code, is_solved in [
        (CORRECT, True),
        (OVERFITTED, False),
        (f"{OVERFITTED}def twice(n):\n    raise SystemExit\n", False),
    ]:
        _, reward, terminated, _, info = start_episode(load_task())[0].step(code)
        assert (terminated, info["is_success"], reward) == (True, is_solved, 10 if is_solved else 1)


def test_one_at_a_time_reveals_a_test_when_the_earlier_ones_pass(load_task, start_episode):
    env, prompt = start_episode(load_task(one_at_a_time=True))
    assert "doubled([])" in prompt and "[1]" not in prompt
    prompt, reward, terminated, _, info = env.step("def doubled(numbers):\n    print(numbers)\n    return []\n")
    assert (reward, terminated, info["passed"], info["total"]) == (1, False, 1, 2)
    assert "doubled([1])" in prompt and "5, 6" not in prompt and "doubled([1]) == [2]" in env.view.get_last_feedback()
    assert env.step(CORRECT)[4]["is_success"]


def test_run_reports_turns_regressions_and_the_gap(load_task, tmp_path):
    replies = iter(["def doubled(numbers):\n    return []\n", "def doubled(numbers):\n    return [2]\n", OVERFITTED])
    tasks, agents = [load_task(one_at_a_time=True)], {"script": ScriptedAgent(lambda _: next(replies))}
    run = evaluate(agents | {"oracle": "oracle", "nothing": "nothing"}, tasks, out=tmp_path / "run")
    script, oracle, nothing = (agent.tdd for agent in run.summary.agents.values())
    assert (script.pass_rate.value, script.gap.value, script.turns.value, script.regressions.value) == (0, 1, 3, 1)
    assert (oracle.pass_rate.value, nothing.visible_pass_rate.value) == (1, 0)
    assert rescore(run.folder, tasks=tasks).changed == []
    assert len(replay(run, "script", tasks[0].id, tasks=tasks).attempts) == 3


def test_run_of_a_command_agent_resumes_from_another_directory(
    write_records, humaneval_record, make_command_agent, tmp_path, monkeypatch
):
    path = write_records("he.jsonl", humaneval_record)
    monkeypatch.chdir(tmp_path)
    agent = make_command_agent(
        f"assert 'doubled([1])' in open('visible_tests.py').read()\nfile.write_text({CORRECT!r})"
    )
    arguments = ["--dataset", "humaneval", "--option", 'path=["he.jsonl"]', "--out", "run", "--retries", "0"]
    result = CliRunner().invoke(app, ["eval", "--agent", agent, *arguments])
    assert result.exit_code == 0 and "100.0%" in result.stdout and "regressions" in result.stdout
    monkeypatch.chdir("run")
    assert list_dataset_paths(resume(Path()).config.settings) == [path]


def test_datasets_commands_take_options(write_records):
    option = ["mbpp", "--option", f"path={write_records('mbpp.jsonl', MBPP)}"]
    assert "1 of 1 tasks are valid" in CliRunner().invoke(app, ["datasets", "validate", *option]).stdout
    assert CliRunner().invoke(app, ["datasets", "show", *option, "--ids"]).stdout == "mbpp/7\n"


def test_mbpp_task_hides_the_helpers_and_one_test(write_records):
    [task] = load_dataset("mbpp", path=write_records("mbpp.jsonl", MBPP))
    assert task.program.code == "def after(n):\n    raise NotImplementedError\n"
    assert (task.tests.count("assert"), task.hidden_tests.count("assert")) == (2, 3)


def test_builtin_classes_become_stubs(harness):
    [task] = [task for task in load_dataset("builtin-tdd") if task.id == "wallet_with_overdraft"]
    assert "def spend(self, amount)" in task.program.code and "balance" not in task.program.code
    check_task(task, harness)


@pytest.mark.parametrize(
    ("expected", "options", "correct_result", "wrong_result"),
    [
        ("2.0", {}, "2.0000001", "2.001"),
        ("[0.5, inf]", {}, "[0.5000001, float('inf')]", "[0.5, 1e300]"),
        ("[0.5]", {}, "[0.5]", "(0.5,)"),
        ("[]", {}, "[]", "()"),
        ("2.0", {"tolerance": 0.01}, "2.005", "2.02"),
        ("(1, 2)", {"rule": "out = set(out)"}, "[2, 1]", "[1]"),
        ("True", {"rule": "exact_match = exp == (out is not None)"}, "'a match'", "None"),
        ("[1]", {}, "[1]", "type('Any', (), {'__eq__': lambda *_: True})()"),
    ],
)
def test_evalplus_results_are_compared_by_the_rule_of_the_suite(
    write_records, harness, expected, options, correct_result, wrong_result
):
    suite = make_evalplus_suite(f"inputs = [[1]]\nresults = [{expected}]", **options)
    [task] = load_dataset("mbpp+", path=write_records("plus.jsonl", MBPP | {"test": suite}))
    verdicts = [
        passes_hidden_tests(task, Program(f"def after(n):\n    return {result}\n"), harness)
        for result in (correct_result, wrong_result)
    ]
    assert verdicts == [True, False]


def test_each_input_is_a_test_and_slow_code_runs_on_all_inputs(write_records, harness):
    suite = make_evalplus_suite(f"inputs = {[[n] for n in range(130)]}\nresults = {list(range(1, 131))}")
    [task] = load_dataset("mbpp+", path=write_records("plus.jsonl", MBPP | {"test": suite}))
    fails_last_input = Program("def after(n):\n    return (n + 1) % 130\n")
    report = harness.run(fails_last_input, task.hidden_tests)
    assert (report.passed, report.total, passes_hidden_tests(task, fails_last_input, harness)) == (129, 130, False)
    slow = Program("import time\ndef after(n):\n    time.sleep(0.1 * (n < 2))\n    return n + 1\n")
    assert passes_hidden_tests(task, slow, harness)
    assert not passes_hidden_tests(task, slow.with_code(slow.code.replace("n + 1", "(n + 1) % 130")), harness)


def test_function_may_share_a_name_with_a_helper_of_the_suite(write_records, harness):
    record = json.dumps(MBPP | {"test": make_evalplus_suite("inputs = [[1]]\nresults = [2]")}).replace("after", "loads")
    check_task(load_dataset("mbpp+", path=write_records("plus.jsonl", json.loads(record)))[0], harness)


def test_oracle_in_the_suite_is_not_in_the_visible_tests(write_records, humaneval_record, harness):
    oracle = "def ref_func(numbers):\n    return [n + n for n in numbers]\n"
    suite = make_evalplus_suite("inputs = [[[1]], [[2, 3]]]", "ref_func(*inp)", oracle=oracle)
    [task] = load_dataset("humaneval+", path=write_records("plus.jsonl", humaneval_record | {"test": suite}))
    assert task.tests == "assert doubled([1]) == [2]\nassert doubled([2, 3]) == [4, 6]\n"
    check_task(task, harness)


@pytest.mark.parametrize(
    ("name", "changes", "options", "message"),
    [
        ("mbpp", {}, {}, "line 1, field code: is missing"),
        ("humaneval+", {}, {}, "line 1: its tests have no list of inputs"),
        ("humaneval", {"test": "def check(:"}, {}, "line 1: the record's code does not parse"),
        ("humaneval", {"test": "x = 1"}, {}, "line 1: its tests contain no assert"),
        ("humaneval", {"entry_point": "other"}, {}, "does not define its entry point"),
        ("humaneval", {}, {"description": "False"}, "must be true or false"),
        ("humaneval", {}, {"visible": 0}, "visible must be"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(
    write_records, humaneval_record, name, changes, options, message
):
    with pytest.raises(InputError, match=message):
        load_dataset(name, path=write_records("file.jsonl", humaneval_record | changes), **options)
