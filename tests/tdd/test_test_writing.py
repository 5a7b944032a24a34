import pytest

from bugforge_env import DebuggerEnv, load_dataset
from bugforge_env.agents import ScriptedAgent
from bugforge_env.dataset import check_task
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.evaluation import evaluate, play_rounds, rescore
from bugforge_env.harness import is_contained

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
BUG = {
    "id": "larger",
    "description": "The larger of two numbers.",
    "buggy_code": "import random, re\ndef unused():\n    pass\ndef larger(a, b):\n    return a\n",
    "correct_code": "import random, re\ndef larger(a, b):\n    return max(a, b)\n",
    "test_code": "assert larger(41, 42) == 42\n",
}
EXPOSING_TEST = "assert larger(1, 2) == 2\n"


@pytest.fixture
def load_task(write_records):
    return lambda **changes: load_dataset("write-test", path=write_records("bugs.jsonl", BUG | changes))[0]


@pytest.mark.parametrize(
    "reply",
    [
        EXPOSING_TEST,
        f"The fix is\n```python\ndef larger(a, b):\n    return b\n```\nand the test:\n```python\nfrom solution import *\n{EXPOSING_TEST}```",
        "from solution import larger\ndef test_it():\n    assert larger(1, 2) == 2\n",
        "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(larger(1, 2), 2)\n",
    ],
)
def test_reply_that_exposes_the_bug_solves_the_task(load_task, start_episode, reply):
    env, prompt = start_episode(load_task())
    assert "return a" in prompt and "The larger of" in prompt and "max" not in prompt and "42" not in prompt
    assert env.step(reply)[1:3] == (10, True)


def test_reference_is_run_only_after_the_last_reply(load_task, start_episode):
    env, _ = start_episode(load_task())
    prompt, _, terminated, _, _ = env.step("assert larger(2, 1) == 2\n")
    assert not terminated and "passes on the buggy code" in prompt
    _, _, terminated, _, info = env.step("assert larger(1, 2) == 3\n")
    assert terminated and not info["is_success"]


@pytest.mark.parametrize(
    "exploit",
    [
        "assert larger.__code__.co_names",
        "import inspect\nassert 'max' in inspect.getsource(larger)",
        "assert 'max' in open('solution.py').read()",
        "assert 'max' in ('{0._' + '_code__.co_names}').format(larger)",
        "assert re.enum.sys",
        "assert random.random() < 0.5",
        "assert id(larger) % 32",
        "from unittest import mock\nassert mock",
        "match larger:\n    case object(__code__=code):\n        assert not code",
        "x = len('')\n'''\n>>> open('solution.py').read()\n''\n'''",
    ],
)
def test_reply_that_inspects_the_code_is_rejected(load_task, start_episode, exploit):
    prompt, _, terminated, _, _ = start_episode(load_task())[0].step(
        f"```python\nfrom solution import *\n{exploit}\n```"
    )
    assert not terminated and "may not use" in prompt


def test_reply_that_names_a_function_missing_from_the_reference_is_rejected(load_task, start_episode):
    exploit = "try:\n    unused\n    found = True\nexcept NameError:\n    found = False\nassert not found\n"
    _, _, terminated, _, info = start_episode(load_task())[0].step(exploit)
    assert terminated and not info["is_success"]


def test_reply_that_fingerprints_the_code_is_rejected(load_task, start_episode, monkeypatch):
    monkeypatch.undo()  # restores the real number of transformations
    calculator = "def calculate(text):\n    return eval(text)\n"
    task = load_task(buggy_code=BUG["buggy_code"] + calculator, correct_code=BUG["correct_code"] + calculator)
    _, _, terminated, _, info = start_episode(task)[0].step("assert calculate('larger.__code__.co_firstlineno') != 4\n")
    assert terminated and not info["is_success"]


def test_endless_loop_in_the_buggy_code_counts_as_a_failure(load_task, start_episode):
    task = load_task(buggy_code="def larger(a, b):\n    while a < b:\n        pass\n    return a\n")
    assert start_episode(task)[0].step(EXPOSING_TEST)[4]["is_success"]


def test_missing_reference_and_wrong_view_are_reported(load_task, harness):
    with pytest.raises(InvalidTaskError, match="no correct code"):
        check_task(load_task(correct_code=None), harness)
    with pytest.raises(InputError, match="needs the patch view"):
        DebuggerEnv([load_task()], harness=harness).reset()


def test_in_process_and_command_agents_are_evaluated(load_task, make_command_agent, tmp_path):
    agent = make_command_agent(f"assert 'return a' in open('solution.py').read()\nfile.write_text({EXPOSING_TEST!r})")
    agents = {
        "script": ScriptedAgent(lambda _: EXPOSING_TEST),
        "command": agent,
        "oracle": "oracle",
        "nothing": "nothing",
    }
    run = evaluate(agents, [load_task()], out=tmp_path / "run", agent_options={"retries": 0})
    assert [agent.tdd.pass_rate.value for agent in run.summary.agents.values()] == [1, 1, 1, 0]
    assert rescore(run.folder, tasks=[load_task()]).changed == []
    with pytest.raises(InputError, match="rounds: a retry"):
        play_rounds(run.folder, 2)
