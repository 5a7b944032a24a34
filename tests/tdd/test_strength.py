"""A written test solves its task only if it also rejects wrong results other than the buggy program's."""

import pytest

from bugforge_env import Program, Task
from bugforge_env.dataset.finding import unreported
from bugforge_env.dataset.test_writing import make_test_writing_task
from bugforge_env.dataset.test_writing.validator import WrittenTestValidator
from bugforge_env.harness import Limits, is_contained
from bugforge_env.task import BugFixPair

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")


def make_function_pair(buggy, fixed):
    return tuple(f"def f(x):\n    {body}\n" for body in (buggy, fixed))


VECTOR = "from dataclasses import dataclass\n@dataclass(frozen=True)\nclass V:\n    x: int\n    def __neg__(self):\n        return V({})\n"
STACK = "class S:\n    def __init__(self):\n        self.items = []\n    def push(self, x):\n        self.items.{}x)\n    def pop(self):\n        return self.items.pop()\n"
PUSH = "s = S()\ns.push(1)\ns.push(2)\n"
RAISES = "import pytest\nwith pytest.raises({}):\n    f(-1)\n"
# The buggy and the fixed program, strong tests, and weak tests.
CASES = {
    "integer": (
        make_function_pair("return x + 2", "return x * 2"),
        [
            "assert f(3) == 6",
            "assert f(3) in (6, 8)",
            "assert f(6) == 2 * f(3)",
            "def test_f():\n    for x in range(60):\n        assert f(x) == x + x",
        ],
        [
            "assert f(3) != 5",
            "assert f(3) not in (4, 5, 7, 0, -6)",
            "assert f(3) > 5",
            "assert 5 < f(3) < 100",
            "assert f(-2)",
            "assert f(3) != 5 and f(2) == 4",
            "assert f(3) > 5 and f(1) < 3",
            "print('x' * 9_000_000)\nassert f(3) != 5",
        ],
    ),
    "float": (
        make_function_pair("return x // 3", "return x / 3"),
        ["assert abs(f(1) - 0.33) < 0.01", "import pytest\nassert f(1000) == pytest.approx(333.33, abs=0.1)"],
        ["assert isinstance(f(1), float)"],
    ),
    "boolean": (make_function_pair("return None", "return x > 0"), ["assert f(1)"], ["assert f(1) is not None"]),
    "none": (make_function_pair("return -1", "return x or None"), ["assert f(0) is None"], ["assert f(0) != -1"]),
    "crash": (
        make_function_pair("return x[1]", "return {'a': [x]}"),
        ["assert f(1)['a'] == [1]"],
        [
            "def test_f():\n    f(1)",
            "assert f(1)['a'][0] != 5",
            "try:\n    f(1)\nexcept TypeError:\n    assert False\nassert True",
        ],
    ),
    "procedure": (make_function_pair("assert x > 0", "assert x >= 0"), ["def test_f():\n    f(0)"], []),
    "exception": (
        make_function_pair("return x", "raise ValueError(x)"),
        [RAISES.format("ValueError")],
        ["try:\n    r = f(-1)\nexcept Exception:\n    r = 0\nassert r != -1"],
    ),
    "order": (
        make_function_pair("return x[::-1]", "return sorted(x)"),
        ["r = f([2, 3, 1])\nassert r == sorted(r)", "assert f([1, 2])[0] == 1"],
        ["assert f([1, 2]) != [2, 1]", "r = f([2, 3, 1])\nassert len(r) == 3 and r != [1, 3, 2]"],
    ),
    "size": (
        make_function_pair("return set(range(x))", "return set(range(x + 1))"),
        ["assert len(f(2)) == 3", "assert 2 in f(2)"],
        ["assert len(f(2)) > 2", "assert f(0)"],
    ),
    "text": (
        make_function_pair("return x", "return x.upper()"),
        ["assert f('ab') == 'AB'"],
        ["assert f('ab') != 'ab'", "assert 'a' not in f('ab')"],
    ),
    "in place": (
        make_function_pair("x.reverse()", "x.sort()"),
        ["a = [1, 2]\nf(a)\nassert a == [1, 2]"],
        ["a = [1, 2]\nf(a)\nassert a != [2, 1]"],
    ),
    "generator": (
        make_function_pair("yield from range(x)", "yield from range(x + 1)"),
        ["assert list(f(1)) == [0, 1]"],
        ["assert list(f(1)) != [0]"],
    ),
    "aliasing": (make_function_pair("return x", "return x[:]"), ["a = [1]\nassert f(a) is not a"], []),
    "object": (
        (VECTOR.format("self.x"), VECTOR.format("-self.x")),
        ["assert -V(1) == V(-1)"],
        ["assert -V(1) != V(1)"],
    ),
    "state": (
        (STACK.format("insert(0, "), STACK.format("append(")),
        [PUSH + "assert s.pop() == 2", PUSH + "assert s.items == [1, 2]"],
        [PUSH + "assert s.pop() != 1", PUSH + "assert s.items != [2, 1]"],
    ),
    "syntax error": (
        ("def f(x)\n    return x\n", "def f(x):\n    return x\n"),
        ["assert f(1) == 1"],
        ["assert f(1) is not None"],
    ),
}


@pytest.mark.parametrize(("programs", "strong_tests", "weak_tests"), CASES.values(), ids=CASES)
def test_strong_tests_are_accepted_and_weak_tests_are_rejected(harness, programs, strong_tests, weak_tests):
    validator = WrittenTestValidator(BugFixPair(Program(programs[0]), programs[1]), harness, Limits())
    tests = [*strong_tests, *weak_tests]
    assert [test for test in tests if validator.validate_on_buggy_code(test)] == []
    assert [test for test in tests if not validator.validate_on_reference(test)] == strong_tests


@pytest.mark.parametrize(("test", "is_solved"), [("assert f(3) == 6", True), ("assert f(3) != 5", False)])
def test_both_task_kinds_need_a_strong_test(start_episode, test, is_solved):
    buggy, fixed = CASES["integer"][0]
    task = Task("double", Program(buggy), "assert f(4) == 8\n", reference=fixed, description="Twice x.")
    assert start_episode(make_test_writing_task(task))[0].step(test)[4]["is_success"] == is_solved
    env, _ = start_episode(unreported(task))
    env.step(test)
    assert env.step(fixed)[4]["is_success"] == is_solved
