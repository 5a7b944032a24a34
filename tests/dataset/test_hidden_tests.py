"""Generated tasks get hidden tests that reject a lookup table and accept other correct programs."""

import pytest

from bugforge_env import Program
from bugforge_env.dataset import CorrectProgram, add_hidden_tests, generate_tasks
from bugforge_env.dataset.pdb.making import Recipe, generate_pdb

AREA = "def area(w, h):\n    return w * h\n"
LOOKUP_TABLE = "def area(w, h):\n    return {(2, 3): 6, (4, 1): 4}.get((w, h), 6)\n"
REWRITE = "def area(w, h):\n    return sum(w for _ in range(h))\n"
ASSERTS = "assert area(2, 3) == 6\nassert area(4, 1) == 4\n"
DOCTESTS = ">>> area(2, 3)\n6\n>>> print(area(4, 1))\n4\n"
AREA_TESTS = {
    "asserts": ASSERTS,
    "check": "def check(candidate):\n    assert candidate(2, 3) == 6\n    assert 4 == candidate(4, 1)\ncheck(area)\n",
    "uncalled check": "def check(candidate):\n    assert candidate(2, 3) == 6\n",
    "unittest": "import unittest\nimport shapes\nclass T(unittest.TestCase):\n    def setUp(self):\n        self.w = 2\n    def test_area(self):\n        self.assertEqual(shapes.area(self.w, 3), 6)\nif __name__ == '__main__':\n    unittest.main()\n",
    "parametrize": "import pytest\nfrom shapes import area\n@pytest.mark.parametrize('w,h,expected', [(2, 3, 6), pytest.param(4, 1, 4)])\ndef test_area(w, h, expected):\n    result = area(w, h)\n    assert result == expected\n",
    "table": "ROWS = [{'size': (2, 3), 'area': 6}, {'size': (4, 1), 'area': 4}]\nfor row in ROWS:\n    assert area(*row['size']) == row['area']\n",
    "doctests": DOCTESTS,
}
COUNTER = (
    "class Counter:\n    def __init__(self):\n        self.total = 0\n    def add(self, n):\n        self.total {}\n"
)
POINT = "from dataclasses import dataclass\n@dataclass\nclass Point:\n    x: int\n    def double(self):\n        return Point({})\n"
SEARCH = "def find(items, n, x):\n    return {}\n"
# The correct program, its tests, a wrong program that passes them, and another correct one.
CASES = {
    **{name: (AREA, tests, LOOKUP_TABLE, REWRITE) for name, tests in AREA_TESTS.items()},
    "testmod": (
        f"'''\n{DOCTESTS}'''\n{AREA}",
        "import doctest\ndoctest.testmod()\n",
        f"'''\n{DOCTESTS}'''\n{LOOKUP_TABLE}",
        REWRITE,
    ),
    "class with a fixture": (
        COUNTER.format("+= n"),
        "import pytest\n@pytest.fixture\ndef counter():\n    return Counter()\ndef test_add(counter):\n    counter.add(2)\n    counter.add(5)\n    assert counter.total == 7\n",
        COUNTER.format("= 7"),
        COUNTER.format("-= -n"),
    ),
    "object result": (
        POINT.format("2 * self.x"),
        "assert Point(2).double() == Point(4)\n",
        POINT.format("4"),
        POINT.format("self.x << 1"),
    ),
    "in place": (
        "def order(a):\n    a.sort()\n",
        "a = [3, 1, 2]\norder(a)\nassert a == [1, 2, 3]\n",
        "def order(a):\n    a[:] = [1, 2, 3]\n",
        "def order(a):\n    a[:] = sorted(a)\n",
    ),
    "script": (
        "input()\nprint(sum(map(int, input().split())))\n",
        "__script__ = True\nassert run_script('2\\n1 5\\n').split() == ['6']\nassert run_script('3\\n4 2 9\\n').split() == ['15']\n",
        "print(6 if input() == '2' else 15)\n",
        "n, a = int(input()), input().split()\nprint(sum(int(a[i]) for i in range(n)))\n",
    ),
    "tolerance": (
        "def root(x):\n    return x ** 0.5\n",
        "assert abs(root(2) - 1.41) < 0.01\n",
        "def root(x):\n    return 1.41\n",
        "def root(x):\n    return round(x ** 0.5, 3)\n",
    ),
    "any order": (
        "def unique(a):\n    return sorted(set(a))\n",
        "assert set(unique([3, 1, 3])) == {1, 3}\n",
        "def unique(a):\n    return [1, 3]\n",
        "def unique(a):\n    return list(dict.fromkeys(a))\n",
    ),
    "preconditions": (
        SEARCH.format("items.index(x)"),
        "assert find([1, 4, 9], 3, 4) == 1\nassert find([2, 3, 5, 8], 4, 8) == 3\n",
        SEARCH.format("1 if x == 4 else 3"),
        SEARCH.format("sum(items[i] < x for i in range(n))"),
    ),
    "rare result": (
        "def is_code(x):\n    return x == 9731\n",
        "assert not is_code(5)\nassert is_code(9731)\n",
        "def is_code(x):\n    return x > 5\n",
        "def is_code(x):\n    return x - 9731 == 0\n",
    ),
    "words": (
        "def count(text):\n    return len(text.split())\n",
        "assert count('a big dog') == 3\n",
        "def count(text):\n    return 3\n",
        "def count(text):\n    return text.count(' ') + 1\n",
    ),
    "marker": (
        "def find(text):\n    return len(text.partition('x')[0])\n",
        "assert find('abx') == 2\nassert find('xabc') == 0\n",
        "def find(text):\n    return 2 * (text == 'abx')\n",
        "def find(text):\n    return text.index('x')\n",
    ),
    "held out": (
        AREA,
        "assert area(2, 3) in (6,)\nassert area(4, 1) in (4,)\n",
        "def area(w, h):\n    return 6\n",
        REWRITE,
    ),
}


@pytest.mark.parametrize(("code", "tests", "wrong_code", "other_code"), CASES.values(), ids=CASES)
def test_hidden_tests_reject_overfitting_and_accept_a_rewrite(harness, code, tests, wrong_code, other_code):
    program = add_hidden_tests(CorrectProgram("p", code, tests), harness)
    assert harness.run(Program(wrong_code), program.tests).all_passed
    verdicts = [
        harness.run(Program(candidate), program.hidden_tests).all_passed for candidate in (code, other_code, wrong_code)
    ]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize("is_pdb", [False, True])
def test_every_bug_fails_a_hidden_test_and_programs_without_any_are_left_out(harness, is_pdb):
    nondeterministic = CorrectProgram(
        "clock", "import time\ndef now(x):\n    return time.time_ns() + x\n", "assert now(1) > 1"
    )
    programs, errors = [CorrectProgram("area", AREA, ASSERTS), nondeterministic], []

    def generate_bugs(**options):
        if is_pdb:
            return generate_pdb(programs, Recipe(max_bugs=1), harness, target=2, **options)
        return generate_tasks(programs, 2, 0, harness, max_bugs=1, **options)

    tasks = generate_bugs(on_invalid=errors.append)
    assert {task.problem for task in tasks} == {"area"} and "clock: no hidden test can be made" in str(*errors)
    assert not any(harness.run(task.program, task.hidden_tests).all_passed for task in tasks)
    assert "area(2, 3)" not in tasks[0].hidden_tests and tasks == generate_bugs()
    assert {task.hidden_tests for task in generate_bugs(make_hidden_tests=False)} == {None}


def test_existing_hidden_tests_are_not_replaced(harness):
    program = CorrectProgram("area", AREA, ASSERTS, "assert area(5, 5) == 25\n")
    assert add_hidden_tests(program, harness) == program
