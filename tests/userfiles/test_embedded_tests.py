import pytest

from bugforge_env import fix, run_tests
from bugforge_env.errors import BugForgeError, InputError
from bugforge_env.userfiles import separate_tests

BUGGY_CODE = "def add(a, b):\n    assert a >= 0\n    return a - b\n"
CORRECT_CODE = BUGGY_CODE.replace("a - b", "a + b")
MAIN_GUARD = "if __name__ == '__main__':\n"

# Each value is the text before and after the code. 777 marks the text that a patch must not be able to edit.
EMBEDDED_TESTS = {
    "assert": ("", "assert add(775, 2) == 777"),
    "long assert": ("", "assert add(\n    775, 2\n) == 777, 'no'  # why\n"),
    "data after": ("", "expected = 777\nactual = add(775, 2)\nassert actual == expected\n"),
    "data before": ("CASES = []\nCASES.append((775, 777))\n", "for input, expected in CASES:\n    assert add(input, 2) == expected\n"),
    "data from a function": ("def cases():\n    return [777]\n", "for n in cases():\n    assert add(n - 2, 2) == n\n"),
    "semicolons": ("", "expected = 777; assert add(775, 2) == expected\n"),
    "reference": ("def add_naive(a, b):\n    return a + b + 777 * 0\n", "assert add(1, 2) == add_naive(1, 2)\n"),
    "guard": ("EXPECTED = 777\n", MAIN_GUARD + "    assert add(775, 2) == EXPECTED\n    print(add(int(input()), 1))\n"),
    "main": ("", "def main():\n    assert add(775, 2) == 777\n" + MAIN_GUARD + "    main()\n"),
    "run_tests": ("", "def run_tests():\n    assert add(775, 2) == 777\nrun_tests()\n"),
    "function": ("EXPECTED = 777\n", "def test_add():\n    assert add(775, 2) == EXPECTED\n" + MAIN_GUARD + "    test_add()\n"),
    "function first": ("def test_add():\n    assert add(775, 2) == 777\n", ""),
    "helper": ("def check_equal(a, b):\n    assert a == b, 777\n", "check_equal(add(775, 2), 777)\n"),
    "check": ("", "def check(candidate):\n    assert candidate(775, 2) == 777\ncheck(add)\n"),
    "uncalled check": ("", "def check(candidate):\n    assert candidate(775, 2) == 777\n"),
    "raise": ("", "if add(775, 2) != 777:\n    raise ValueError\n"),
    "unittest": ("import unittest\n", "class Adding(unittest.TestCase):\n    def test(self):\n        self.assertEqual(add(775, 2), 777)\n" + MAIN_GUARD + "    unittest.main()\n"),
    "pytest": ("import pytest\n", "@pytest.fixture\ndef expected():\n    return 777\n@pytest.mark.parametrize('b', [777 - 775])\ndef test_add(b, expected):\n    assert add(775, b) == expected\n"),
}  # fmt: skip


@pytest.mark.parametrize("prefix, suffix", EMBEDDED_TESTS.values(), ids=EMBEDDED_TESTS)
def test_embedded_tests_are_extracted_run_and_restored(prefix, suffix):
    separated = separate_tests(prefix + BUGGY_CODE + suffix)
    assert "777" not in separated.code
    assert separated.code.split("\n").index("def add(a, b):") == prefix.count("\n")
    assert BUGGY_CODE in separated.code
    fixed_code = separated.code.replace(BUGGY_CODE, CORRECT_CODE)
    buggy_report, fixed_report = run_tests(separated.code, separated.tests), run_tests(fixed_code, separated.tests)
    assert (buggy_report.passed, fixed_report.passed, fixed_report.total) == (0, 1, 1)
    assert separated.restore(fixed_code) == prefix + CORRECT_CODE + suffix


def test_fix_cannot_edit_the_data_of_an_incorrect_test():
    separated = separate_tests("def one():\n    return 1\nexpected = 2\nassert one() == 1\nassert one() == expected\n")
    assert fix(separated.code, separated.tests, "heuristic", seconds=200, max_runs=50).status == "not-fixed"


def test_dependencies_of_the_code_remain_in_the_code():
    code = "import math\nBASE = 2\nSIZES = [BASE]\nSIZES.append(3)\ndef check_size(n):\n    assert n\ndef test_prime(n):\n    return n in SIZES\n"
    assert separate_tests(code + "assert test_prime(BASE)\n").code.startswith(code)


def test_assertion_on_command_line_arguments_is_not_a_test():
    main = (
        "import sys\ndef main():\n    assert len(sys.argv) == 2\n    print(add(1, 2))\n" + MAIN_GUARD + "    main()\n"
    )
    with pytest.raises(InputError, match="contains no test"):
        separate_tests(BUGGY_CODE + main)


def test_setup_between_tests_keeps_its_order():
    text = "seen = []\nLIMIT = 1\ndef full():\n    return len(seen) >= LIMIT\nassert not full()\nseen.append(1)\nassert full()\nLIMIT = 2\nassert not full()\n"
    separated = separate_tests(text)
    assert run_tests(separated.code, separated.tests).passed == 3


def test_code_reads_globals_assigned_under_the_main_guard():
    separated = separate_tests(
        "def size():\n    return len(items)\n" + MAIN_GUARD + "    items = [1]\n    assert size() == 1\n"
    )
    assert run_tests(separated.code, separated.tests).all_passed


@pytest.mark.parametrize(
    "suffix, test_count",
    [("", 1), (MAIN_GUARD + "    import doctest\n    doctest.testmod()\n", 1), ("assert add(1, 0) == 1\n", 2)],
)
def test_docstring_examples_are_run_as_tests(suffix, test_count):
    separated = separate_tests('"""\n>>> add(1, 2)\n3\n"""\n' + BUGGY_CODE + suffix)
    assert run_tests(separated.code, separated.tests).passed == test_count - 1
    assert run_tests(separated.code.replace(BUGGY_CODE, CORRECT_CODE), separated.tests).passed == test_count


@pytest.mark.parametrize("tests", ["assert add(0, 0) == 0\n", ">>> add(0, 0)\n0\n"])
def test_import_time_tests_are_added_to_external_tests(tests):
    separated = separate_tests(
        BUGGY_CODE + "assert add(775, 2) == 777\nprint('ok')\ndef test_no():\n    assert not 777\n", tests
    )
    assert "777" not in separated.code
    assert not run_tests(separated.code, separated.tests).all_passed
    assert run_tests(separated.code.replace(BUGGY_CODE, CORRECT_CODE), separated.tests).all_passed


def test_restore_accepts_deleted_code_lines_but_not_deleted_placeholders():
    separated = separate_tests("\ufeffdef f():\r\n    1 / 0\r\n    return 1\r\nassert f()")
    assert (
        separated.restore(separated.code.replace("    1 / 0\n", "")) == "\ufeffdef f():\r\n    return 1\r\nassert f()"
    )
    with pytest.raises(BugForgeError, match="remove tests"):
        separated.restore("def f():\n    return 1\n")


def test_line_with_both_code_and_test_is_rejected():
    with pytest.raises(InputError, match="line 1 contains both"):
        separate_tests("f = lambda: 1; assert f() == 2\n")


def test_doctests_combined_with_asserts_keep_their_options_and_globals():
    text = (
        'def f(n):\n    """\n    >>> x = f(1)\n    >>> x\n    [1, ...]\n    """\n    return [n, 2]\n'
        'def g(n):\n    """\n    >>> "x" in globals()\n    False\n    """\n'
        'assert f(1)\nif __name__ == "__main__":\n    import doctest\n    doctest.testmod(optionflags=doctest.ELLIPSIS)\n'
    )
    separated = separate_tests(text)
    assert run_tests(separated.code, separated.tests).all_passed
    assert not run_tests(separated.code.replace("[n, 2]", "[2, 2]"), separated.tests).all_passed
