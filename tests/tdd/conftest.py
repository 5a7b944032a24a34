import json
import shlex
import sys

import pytest

from bugforge_env import DebuggerEnv
from bugforge_env.dataset.test_writing import validator
from bugforge_env.harness import Harness


@pytest.fixture(scope="session")
def harness():
    with Harness(allow_uncontained=True) as harness:
        yield harness


@pytest.fixture(autouse=True)
def use_one_transformation(monkeypatch):
    """Validate each written test on one transformation of the code. Further ones cost two runs each."""
    monkeypatch.setattr(validator, "_TRANSFORMATION_COUNT", 1)


@pytest.fixture
def start_episode(harness):
    """Return a function that resets a patch-view environment on a task, and returns it with the first prompt."""

    def start_episode(task, **options):
        env = DebuggerEnv([task], view="patch", harness=harness, **options)
        return env, env.reset(seed=0)[0]

    return start_episode


@pytest.fixture
def write_records(tmp_path):
    def write_records(name, *records):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return str(tmp_path / name)

    return write_records


@pytest.fixture
def make_command_agent(tmp_path):
    """Return a function that makes a command agent from Python source, in which `file` is the path to edit."""

    def make_command_agent(body):
        (script := tmp_path / "agent.py").write_text(f"import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\n{body}")
        return f"cmd:{shlex.join([sys.executable, '-S', str(script)])} {{file}}"

    return make_command_agent


@pytest.fixture
def humaneval_record():
    return {
        "task_id": "HumanEval/900",
        "prompt": 'from typing import List\n\ndef twice(n):\n    return 2 * n\n\ndef doubled(numbers: List[int]):\n    """Double each number."""\n',
        "entry_point": "doubled",
        "canonical_solution": "    return [twice(n) for n in numbers]\n",
        "test": "METADATA = {}\ndef check(candidate):\n    assert True\n    assert candidate([]) == []\n    assert candidate([1]) == [2]\n"
        "    assert candidate([5, 6]) == [10, 12]\n    assert candidate([77]) == [twice(77)]\n",
    }
