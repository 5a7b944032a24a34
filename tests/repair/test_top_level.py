"""Top-level code that interacts with the user is preserved, and the functions are still repaired."""

from functools import partial

import pytest

import bugforge_env
from bugforge_env.fix_actions import Edit
from bugforge_env.repair.diagnosis import MaskedProgram
from bugforge_env.repair.minimization import apply_edits
from bugforge_env.task import Program
from bugforge_env.userfiles import separate_tests

fix = partial(bugforge_env.fix, seconds=200)  # so that a busy machine does not reach the deadline
BUGGY = "def add(a, b):\n    return a - b\n"
CORRECT = BUGGY.replace("-", "+")
TESTS = "assert add(1, 2) == 3\nassert add(5, 0) == 5\nassert add(2, 7) == 9\n"
PROGRAMS = {
    "input": "{}print(add(int(input('é? ')), 1))",
    "argv above": "import sys\na = int(sys.argv[1])\n{}total = add(a, 1)\nprint(total)\n",
    "argparse": "import argparse\n{}p = argparse.ArgumentParser()\np.add_argument('n')\nprint(p.parse_args().n)\n",
    "open": "{}with open('in.txt') as file:\n    n = int(file.read())\n\nprint(add(n, n))\n",
    "main": "{}def main():\n    print(add(int(input()), 1))\nmain()\n",
    "menu": "{}ns = []\nwhile True:\n    try:\n        ns.append(int(input()))\n    except EOFError:\n        pass\nprint(max(ns))\n",
}


@pytest.mark.parametrize("template", PROGRAMS.values(), ids=PROGRAMS)
def test_interactive_code_is_preserved(template):
    buggy, correct = template.format(BUGGY), template.format(CORRECT)
    repair = fix(buggy, TESTS, "heuristic", max_runs=15)
    assert (repair.status, repair.code, apply_edits(repair.edits, buggy)) == ("fixed", correct, correct)
    second_repair = fix(correct, TESTS, "heuristic")
    assert (second_repair.status, second_repair.code) == ("already-passing", correct)
    assert second_repair.skipped_lines == repair.skipped_lines


def test_syntax_error_in_interactive_code_is_repaired_with_the_bug():
    menu = "while True:\r\n    print(add(int(input()), 1))\r\n"
    repair = fix(BUGGY + menu.replace(":", ""), TESTS, "heuristic", max_runs=20)
    assert (repair.status, repair.code, repair.skipped_lines) == ("fixed", CORRECT + menu, (3, 4))


def test_function_is_repaired_when_it_raises_under_a_print():
    code = "def mean(xs):\n    return sum(xs) / (len(xs) - 1)\nprint(mean([1]))\n"
    assert fix(code, "assert mean([2, 4]) == 3", max_runs=30).code == code.replace("(len(xs) - 1)", "len(xs)")


@pytest.mark.parametrize("template", PROGRAMS.values(), ids=PROGRAMS)
def test_interactive_code_is_not_treated_as_setup_of_embedded_tests(template):
    text = template.format(CORRECT + TESTS)
    separated = separate_tests(text)
    repair = fix(separated.code, separated.tests, "heuristic")
    assert (repair.status, repair.total, separated.restore(repair.code)) == ("already-passing", 3, text)


def test_top_level_is_repaired_when_a_test_supplies_its_input():
    tests = (
        "import builtins\nbuiltins.input = lambda: '4'\nimport solution\nassert solution.n == 5\nassert solution.n > 4"
    )
    repair = fix("n = int(input())\nn = m + 1\n", tests, "heuristic", max_runs=10)
    assert (repair.code, repair.skipped_lines) == ("n = int(input())\nn = n + 1\n", ())


def test_script_is_repaired_at_top_level():
    tests = "__script__ = True\nassert run_script('1') == '2\\n'\nassert run_script('5') == '6\\n'\n"
    repair = fix("print(int(input()) - 1)\n", tests, "heuristic", max_runs=15)
    assert (repair.code, repair.skipped_lines) == ("print(int(input()) + 1)\n", ())


def test_edit_of_a_masked_statement_is_detected_after_an_earlier_edit_moves_it():
    masked = MaskedProgram(Program("a = 1\ninput()\nb = 2\n"), frozenset({2}))
    lengthening_edit = Edit("", "", 1, 4, 5, "1", "1000")
    assert masked.is_preserved_by([lengthening_edit, Edit("", "", 3, 17, 18, "b", "c")])
    assert not masked.is_preserved_by([lengthening_edit, Edit("", "", 2, 15, 16, "#", "")])
