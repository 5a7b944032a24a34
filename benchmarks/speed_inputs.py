"""Benchmark inputs of any size, sampled by seed from the built-in programs so that no code can be tuned to them."""

import ast
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from random import Random
from textwrap import indent

from bugforge_env import Program, Task, load_dataset

_BASE_PROGRAM_COUNT = 5
Call = tuple[str, str]
"""The source text of a call and of its expected value."""


def extract_calls(tests: str) -> list[Call] | None:
    """Return the calls in `tests`, or None unless every statement has the form `assert f(...) == value`."""
    calls = []
    for statement in ast.parse(tests).body:
        match statement:
            case ast.Assert(ast.Compare(ast.Call(ast.Name()) as call, [ast.Eq()], [value])):
                calls.append((ast.unparse(call), ast.unparse(value)))
            case _:
                return None
    return calls


def _format_calls(calls: list[Call], template: str) -> str:
    return "".join(template.format(index=index, call=call, value=value) for index, (call, value) in enumerate(calls))


TEST_FORMATS: dict[str, Callable[[list[Call]], str]] = {
    "asserts": lambda calls: _format_calls(calls, "assert {call} == {value}\n"),
    "check": lambda calls: "def check(candidate):\n" + indent(TEST_FORMATS["asserts"](calls), "    "),
    "test functions": lambda calls: _format_calls(calls, "def test_{index}():\n    assert {call} == {value}\n"),
    "unittest": lambda calls: (
        "import unittest\nclass Case(unittest.TestCase):\n"
        + _format_calls(calls, "    def test_{index}(self):\n        self.assertEqual({call}, {value})\n")
    ),
    "unittest classes": lambda calls: (
        "import unittest\n"
        + _format_calls(
            calls,
            "class Case{index}(unittest.TestCase):\n    def test(self):\n        self.assertEqual({call}, {value})\n",
        )
        + "unittest.main()\n"
    ),
    "pytest parameters": lambda calls: (
        "import pytest\n@pytest.mark.parametrize('call, value', [\n"
        + _format_calls(calls, "    (lambda: {call}, {value}),\n")
        + "])\ndef test_it(call, value):\n    assert call() == value\n"
    ),
    "pytest": lambda calls: (
        "import pytest\n@pytest.fixture\ndef same():\n    return lambda value: value\n"
        + _format_calls(
            calls,
            "@pytest.mark.parametrize('value', [{value}])\ndef test_{index}(same, value):\n"
            "    assert same({call}) == value\n",
        )
    ),
    "doctest": lambda calls: _format_calls(calls, ">>> {call} == {value}\nTrue\n"),
}


def _get_top_level_names(code: str) -> set[str]:
    tree = ast.parse(code)
    defined_names = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return defined_names | {target.id for node in tree.body for target in getattr(node, "targets", ())}


def make_long_task(scale: int, seed: int) -> Task:
    """Return a task of `scale` times the code of five programs, with all their tests. The first program has a bug."""
    tasks = [task for task in load_dataset("builtin") if len(task.bug_types) == 1 and extract_calls(task.tests)]
    Random(seed).shuffle(tasks)
    disjoint_tasks, used_names = [], set[str]()
    for task in tasks:
        if used_names.isdisjoint(names := _get_top_level_names(task.reference)):
            disjoint_tasks.append(task)
            used_names |= names
    cumulative_lengths = list(accumulate(len(task.reference) for task in disjoint_tasks))
    buggy_task, *other_tasks = disjoint_tasks[
        : bisect_left(cumulative_lengths, scale * cumulative_lengths[_BASE_PROGRAM_COUNT - 1]) + 1
    ]
    other_code, tests = (
        "".join(f"\n\n{task.reference}" for task in other_tasks),
        "\n".join(task.tests for task in (buggy_task, *other_tasks)),
    )
    return Task(
        f"{scale}/{seed}", Program(buggy_task.program.code + other_code), tests, None, buggy_task.reference + other_code
    )
