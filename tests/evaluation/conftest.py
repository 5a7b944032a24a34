import numpy as np
import pytest

from bugforge_env import Program, Task
from bugforge_env.agents.dqn.network import NetworkShape
from bugforge_env.agents.dqn.policy import Policy
from bugforge_env.fix_actions import OPERATORS

CORRECT_CODE = "def add(a, b):\n    return a + b\n"
BUGGY_PROGRAM = Program(CORRECT_CODE.replace("+", "-"))
TESTS = "assert add(2, 3) == 5\nassert add(1, 7) == 8\n"


@pytest.fixture(scope="session")
def tasks():
    """One task for each possible outcome. The last two are invalid."""
    return [
        Task("solved", BUGGY_PROGRAM, TESTS, "assert add(4, 4) == 8\n", CORRECT_CODE, bug_types=("operator",)),
        Task("overfitted", BUGGY_PROGRAM, TESTS, "assert add(4, 4) == 99\n", bug_types=("operator",)),
        Task("unfixable", BUGGY_PROGRAM, "assert add(2, 3) == 'far away'\n", bug_types=("operator", "value")),
        Task("passing", Program(CORRECT_CODE), TESTS),
        Task("bad reference", BUGGY_PROGRAM, TESTS, reference=CORRECT_CODE.replace("+", "*")),
    ]


@pytest.fixture(scope="session")
def dump_records():
    """A function that returns a run's records without their durations, which differ between runs."""
    return lambda run: {key: record.model_dump(exclude={"seconds"}) for key, record in run.records.items()}


@pytest.fixture
def skip_plot(monkeypatch):
    """Write an empty plot file, because rendering takes longer than the evaluations in these tests."""
    monkeypatch.setattr("bugforge_env.evaluation.task_kinds.TaskKindEvaluator.draw_plot", lambda *_: b"")


@pytest.fixture
def save_random_policy():
    def save_policy(directory, seed=0, shape=None, view="slots", operators=tuple(OPERATORS), encoder=None):
        shape, rng = shape or NetworkShape(hidden_size=4, embedding_size=2), np.random.default_rng(seed)
        weights = {name: rng.standard_normal(size, np.float32) for name, size in shape.get_parameter_shapes().items()}
        Policy(weights, shape, view, operators, encoder).save(directory)
        return directory

    return save_policy
