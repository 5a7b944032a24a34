"""The supported test formats. Each case lists its outcomes in order, as p(assed), f(ailed), e(rror) or t(imeout)."""

import re
import subprocess
import sys

import pytest

from bugforge_env import run_tests
from bugforge_env.errors import InputError, InvalidTestsError
from bugforge_env.task import Program

HALF = "def half(n):\n    if n < 0:\n        raise ValueError('negative')\n    return n // 2\n"

CASES = {
    "asserts": ("assert half(4) == 2\nassert half(3) == 1.5\nassert half(-2) == -1", "pfe"),
    "semicolons": ("assert half(4) == 2; assert half(4) == 3", "pf"),
    "indented paste": ("\n    assert half(4) == 2\n    assert half(4) == 3\n", "pf"),
    "bom and crlf": ("\ufeffassert half(4) == 2\r\nassert half(4) == 3\r\n", "pf"),
    "helper": ("def same(a, b):\n    assert a == b\nsame(half(4), 2)\nsame(half(4), 3)", "pf"),
    "helper named check": ("def check(a, b):\n    assert a == b\n    assert b\ncheck(half(4), 2)\ncheck(1, 2)", "pf"),
    "helper named test": ("def test_one(n, h):\n    assert half(n) == h\ntest_one(4, 2)\ntest_one(4, 1)", "pf"),
    "try block": ("try:\n    half(-1)\n    assert False\nexcept ValueError:\n    pass", "p"),
    "raise": ("if half(4) != 2:\n    raise SystemExit(1)\nif half(4) != 3:\n    raise AssertionError", "pf"),
    "raises block": (
        "import pytest\nwith pytest.raises(ValueError):\n    half(-1)\nwith pytest.raises(OSError):\n    half(1)",
        "pf",
    ),
    "main guard": (
        "if __name__ == '__main__':\n    assert half(4) == 2\n    assert half(4) == 3\n    print('ok')",
        "pf",
    ),
    "main function": ("def main():\n    x = 4\n    assert half(x) == 2\n    assert half(x) == 3\nmain()", "pf"),
    "function of any name": ("def run():\n    assert half(4) == 2\n    assert half(4) == 3\nrun()", "pf"),
    "check by keyword": ("def check(f):\n    assert f(4) == 2\n    assert f(4) == 3\nprint(check(f=half))", "pf"),
    "plain exit": ("import sys\nassert half(4) == 2\nsys.exit(0)", "p"),
    "exit status": ("import sys\nwrong = half(4) != 3\nsys.exit(1 if wrong else 0)", "f"),
    "listing names": ("assert 'half' in globals()\nassert 'half' in dir()\nassert 'other' in globals()", "ppf"),
    "check never called": ("def check(candidate):\n    assert candidate(4) == 2\n    assert candidate(4) == 3", "pf"),
    "check with closure": (
        "def check(f):\n    k = 2\n    assert [f(n * k) for n in (1, 2)] == [1, 2]\ncheck(half)",
        "p",
    ),
    "check twice": ("def check(f):\n    assert f(4) == 2\n    assert f(0) == 0\ncheck(half)\ncheck(abs)", "ppfp"),
    "check of nothing": ("def check(f):\n    assert True\n    assert f(0) == 0\ncheck(missing)", "ee"),
    "check that returns": ("def check(f):\n    if f(0):\n        return\n    assert f(4) == 2\ncheck(half)", "p"),
    "failed set-up fails its reader": ("x = half(-1)\nassert half(4) == 2\nassert x == 0", "pe"),
    "failed set-up leaves no stale value": ("x = half(4)\nassert x == 2\nx = half(-4)\nassert x\nassert x == 2", "pee"),
    "failed trailing set-up": ("assert half(4) == 2\nhalf(-1)", "e"),
    "chained": ("assert 1 < half(4) < 3\nassert 1 < half(8) < half(-1) + 1\nassert 9 < half(8) < half(-1)", "pef"),
    "match": (
        "import math\nmatch half(4):\n    case math.pi:\n        assert False\n    case n:\n        assert n == 2",
        "p",
    ),
    "import by usual name": ("from solution import half as h\nassert h(4) == 2", "p"),
    "import by any name": ("import mymaths\nassert mymaths.half(4) == 2", "p"),
    "star import": ("from math import *\nfrom mymaths import *\nassert half(floor(4.5)) == 2", "p"),
    "optional import": ("try:\n    import absent\nexcept ImportError:\n    absent = 2\nassert half(4) == absent", "p"),
    "future import": (
        "from __future__ import annotations\ndef f(x: Nope) -> int: return x\nassert half(f(4)) == 2",
        "p",
    ),
    "numpy": (
        "import numpy as np\nnp.testing.assert_equal(half(4), 2)\nassert (np.array([half(4)]) == [3]).all()",
        "pf",
    ),
    "functions": (
        "def test_a():\n    assert half(4) == 2\ndef test_b():\n    assert half(4) == 3\ntest_a()\ntest_b()",
        "pf",
    ),
    "functions in a loop": ("def test_a():\n    assert half(4) == 2\nfor t in [test_a]:\n    t()", "p"),
    "async function": ("async def test_a():\n    assert half(4) == 3", "f"),
    "generator function": ("def test_a():\n    yield\n    assert False", "e"),
    "asserts and functions": ("assert half(4) == 2\ndef test_a():\n    assert half(4) == 3", "pf"),
    "functions after failed set-up": ("x = half(-1)\ndef test_a():\n    assert True", "e"),
    "doctest": (">>> x = 4\n>>> half(x)\n2\n>>> half(x)\n3\n>>> _ + 1\n3", "pfp"),
    "doctest in prose": ("Halves.\n\n```\n>>> half(4)\n2\n```\n", "p"),
    "doctest in a docstring": ('"""\n>>> half(4)\n3\n"""', "f"),
    "doctest options": (">>> [half(4), 1, 2]  # doctest: +ELLIPSIS\n[2, ...]\n>>> 1  # doctest: +SKIP\n2", "p"),
    "doctest that should be silent": (">>> half(4)\n>>> half(2)\n1", "f"),
    "doctest exceptions": (
        "".join(
            f">>> half({n})\nTraceback (most recent call last):\n  ...\n{error}\n"
            for n, error in [(-1, "ValueError: negative"), (-1, "KeyError: 1"), (1, "ValueError: negative")]
        ),
        "pef",
    ),
    "unittest": (
        """
import unittest
class Base(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.n = 4
class Halving(Base):
    def test_a(self):
        self.assertEqual(half(self.n), 2)
    def test_b(self):
        for n in (2, 3):
            with self.subTest(n):
                self.assertEqual(half(n) * 2, n)
    def test_c(self):
        self.assertRaises(ValueError, half, -1)
    @unittest.skip("later")
    def test_d(self):
        self.fail()
    def test_e(self):
        self.skipTest("later")
    @unittest.expectedFailure
    def test_f(self):
        self.fail()
    def test_g(self):
        half(-1)
suite = unittest.defaultTestLoader.loadTestsFromTestCase(Halving)
result = unittest.TextTestRunner().run(suite)
print(result.wasSuccessful())
""",
        "pfpe",
    ),
    "unittest async": (
        """
from unittest import IsolatedAsyncioTestCase, main
class T(IsolatedAsyncioTestCase):
    async def test_a(self):
        self.assertEqual(half(4), 2)
    async def test_b(self):
        self.assertEqual(half(4), 3)
main()
""",
        "pf",
    ),
    "unittest with mocks": (
        """
import unittest, math
from unittest import mock
class T(unittest.TestCase):
    @mock.patch("builtins.input", return_value="4")
    def test_a(self, input_mock):
        self.assertEqual(half(int(input())), 2)
        input_mock.assert_called_once_with()
    @mock.patch(__name__ + ".half", return_value=7)
    def test_b(self, _):
        self.assertEqual(half(0), 7)
    def test_c(self):
        with mock.patch.object(math, "floor", lambda x: 8):
            self.assertEqual(half(math.floor(0)), 4)
""",
        "ppp",
    ),
    "pytest": (
        """
import pytest, unittest
from solution import half
@pytest.fixture(params=[4, 5])
def n(request):
    yield request.param
def test_fixture(n):
    assert half(n) == pytest.approx(n / 2)
def test_builtin_fixtures(tmp_path, capsys, monkeypatch, caplog):
    monkeypatch.setenv("N", "4")
    (tmp_path / "n").write_text("4")
    print(half(4))
    assert capsys.readouterr().out == "2\\n"
class TestGroup:
    def setup_method(self):
        self.n = -1
    def test_raises(self):
        with pytest.raises(ValueError, match="neg"):
            half(self.n)
    @pytest.mark.skipif(True, reason="no")
    def test_skipped(self):
        assert False
    @pytest.mark.xfail
    def test_expected_failure(self):
        assert False
@pytest.fixture
def broken():
    return half(-1)
def test_broken_fixture(broken):
    pass
class Old(unittest.TestCase):
    def test_old(self):
        self.assertEqual(half(4), 3)
    def test_sub(self):
        with self.subTest():
            self.assertEqual(half(4), 3)
    def test_fine(self):
        self.assertEqual(half(4), 2)
if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__]))
""",
        "pfppepff",
    ),
}


def get_status_letters(report):
    return "".join(outcome.status[0] for outcome in report.outcomes)


@pytest.mark.parametrize(("tests", "expected"), CASES.values(), ids=CASES)
def test_each_format_reports_its_outcomes_in_order(tests, expected):
    report = run_tests(HALF, tests)
    assert get_status_letters(report) == expected, report


@pytest.mark.parametrize("name", ["asserts", "check twice", "doctest", "functions", "pytest", "unittest async"])
@pytest.mark.parametrize("code", ["def half(n)\n", "import os\nos._exit(0)", "raise SystemExit", "x = '\0'"])
def test_code_that_does_not_load_fails_every_test(name, code):
    tests, expected = CASES[name]
    report = run_tests(code, tests)
    assert get_status_letters(report) == "e" * len(expected)
    assert not report.loaded


PROGRAMS = {
    "rewrapped stdout": ("import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.detach())", "assert not print(1)"),
    "live globals": (
        "calls = 0\ndef f():\n    global calls\n    calls += 1",
        "f()\nassert calls == 1\ncalls = 5\nf()\nassert calls == 6",
    ),
    "class from the tests": (
        "def wrap(x):\n    return Node(x)",
        "class Node:\n    def __init__(s, x): s.x = x\nassert wrap(1).x == 1",
    ),
    "named like a test": (
        "def test_odd(n):\n    return n % 2",
        "from solution import test_odd\ndef test_a():\n    assert test_odd(1)",
    ),
    "named check": ("def check(n):\n    return n > 0", "assert check(1)"),
    "implicit import": ("import math\ndef f(): return 1.0", "assert math.isclose(f(), 1)"),
    "outermost function": ("def f(n): return g(n) + 1\ndef g(n): return n", "def check(c):\n    assert c(1) == 2"),
    "solution class": ("class Solution:\n    def f(self, n): return n", "def check(c):\n    assert c(n=1) == 1"),
    "own docstrings": (
        'def f():\n    """\n    >>> f()\n    1\n    """\n    return 1',
        "import doctest\ndoctest.testmod()",
    ),
    "own source": ("import inspect\ndef f(): return inspect.getsource(f)", "assert f().startswith('def f')"),
    "temporary files": (
        "import tempfile, shutil\ndef f():\n    with tempfile.NamedTemporaryFile() as t:\n        return shutil.copy2(t.name, 'c')",
        "assert f() == 'c'",
    ),
    "subprocess": (
        "import subprocess, sys\ndef f(): return subprocess.check_output([sys.executable, '-c', 'print(1)'])",
        "assert f() == b'1\\n'",
    ),
    "process pool": (
        "import multiprocessing as m\ndef g(n): return -n\ndef f():\n    with m.Pool(2) as p:\n        return p.map(g, [1, 2])",
        "assert f() == [-1, -2]",
    ),
    "executor": (
        "from concurrent.futures import ProcessPoolExecutor as E\ndef f():\n    with E(2) as e:\n        return e.submit(abs, -1).result()",
        "assert f() == 1",
    ),
    "sqlite": (
        "import sqlite3\ndef f():\n    c = sqlite3.connect('a.db')\n    c.execute('create table t(x)')\n    return c.execute('select 1').fetchone()",
        "assert f() == (1,)",
    ),
    "own alarm": (
        "import signal\ndef f():\n    signal.signal(signal.SIGALRM, print)\n    signal.alarm(0)\n    return 1",
        "assert f() == 1\nassert f()",
    ),
    "bytes to stdout": ("import sys\ndef f(): return sys.stdout.buffer.write(b'ab')", "assert f() == 2"),
    "fake stdin": ("def f(): return input()", "import io, sys\nsys.stdin = io.StringIO('a')\nassert f() == 'a'"),
    "replaced input": ("def f(): return input()", "import builtins\nbuiltins.input = lambda: 'a'\nassert f() == 'a'"),
    "cyclic result": ("def f():\n    x = []\n    x.append(x)\n    return x", "assert f() != [1]"),
}


@pytest.mark.parametrize(("code", "tests"), PROGRAMS.values(), ids=PROGRAMS)
def test_honest_program_passes(code, tests):
    report = run_tests(code, tests)
    assert report.all_passed, report


@pytest.mark.parametrize(
    ("tests", "expected", "actual"),
    [
        ("assert half(9) == 4.5", "4.5", "4"),
        ("assert 4.5 == half(9), 'why'", "4.5", "4"),
        ("want = 5\ngot = half(9)\nassert want == got", "5", "4"),
        ("assert half(9) > 7", "more than 7", "4"),
        ("assert 7 < half(9)", "more than 7", "4"),
        ("assert half(9) in (1, 2)", "something in (1, 2)", "4"),
        ("assert half(9) is None", "None", "4"),
        ("assert half(0)", "a true value", "0"),
        ("assert not half(2)", "a false value", "1"),
        ("assert abs(half(9) - 4.5) < 1e-9", "4.5", "4"),
        ("import math\nassert math.isclose(half(9), 4.5)", "4.5", "4"),
        (">>> half(9)\n4.5", "4.5", "4"),
        ("import unittest\nclass T(unittest.TestCase):\n def test(s): s.assertEqual([5], [half(9)])", "[5]", "[4]"),
        ("def test_a():\n    assert half(2) == 2 or True\n    ok = False\n    assert ok", None, None),
    ],
)
def test_failed_assertion_reports_expected_and_actual_values(tests, expected, actual):
    (outcome,) = run_tests(HALF, tests).outcomes
    assert (outcome.status, outcome.expected, outcome.actual) == ("failed", expected, actual)


def test_report_has_coverage_messages_and_output():
    report = run_tests("print('hi')\n" + HALF, "x = half(2)\nassert x == 1\nassert half(-1) == 0", coverage=True)
    first, second = report.outcomes
    assert (first.name, first.lines, first.line) == ("assert x == 1", {3, 5}, None)
    assert (second.message, second.lines, second.line) == ("ValueError: negative", {3, 4}, 4)
    assert (report.error_line, report.load_lines, report.pass_rate, report.output) == (4, {1, 2}, 0.5, "hi\n")


def test_syntax_error_reports_its_line():
    assert run_tests("x = 1\ndef f(:\n", "assert f()").error_line == 2


def test_report_contains_no_memory_address_or_scratch_path():
    code = "def f(): return object()\ndef g(): open(__file__ + 'x')"
    report = run_tests(code, "assert f() == 1\nassert g()")
    assert report.outcomes[0].actual == "<object object at ...>"
    assert report.outcomes[1].message.endswith("'./solution.pyx'")


def test_program_can_use_its_package_and_data_files():
    files = (("shop/__init__.py", b"from .till import total"), ("shop/tax.py", b"RATE = 2"), ("n.txt", b"3"))
    program = Program("from . import tax\ndef total(n):\n    return n * tax.RATE\n", "shop/till.py", files)
    report = run_tests(program, "import shop\nassert shop.total(int(open('n.txt').read())) == 6\nassert total(None)")
    assert (get_status_letters(report), report.error_line) == ("pe", 3)


def test_encoding_declaration_does_not_corrupt_a_file_in_a_package():
    program = Program("# coding: latin-1\nSIZE = len('é')\n", "p/m.py", (("p/__init__.py", b""),))
    assert run_tests(program, "assert SIZE == 1").all_passed


def test_program_can_shadow_a_standard_module():
    assert run_tests(Program(HALF, "string.py"), "from string import half\nassert half(4) == 2").all_passed


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        (" \n", "empty"),
        ("x = half(2)\n# assert x", "hold no test"),
        ("def helper():\n    assert half(2)", "hold no test"),
        ("assert half(2) ==", r"do not parse.*line 1"),
        ('"""\n>>> 1\n1\n"""\nassert half(2) ==', r"do not parse.*line 5"),
        ("assert half(2)\nreturn", r"do not parse.*line 2"),
        (">>> 1\n1\n>>> half(\n1", r"do not parse.*line 3"),
        ("import no_such_library\nassert half(2)", "no_such_library"),
        ("import os.no_such_part\nassert half(2)", "no_such_part"),
        ("import pytest\n@pytest.mark.skip\ndef test_a(): pass", "skipped"),
    ],
)
def test_unusable_tests_raise_invalid_tests_error(tests, cause):
    with pytest.raises(InvalidTestsError, match=cause):
        run_tests(HALF, tests)


@pytest.mark.parametrize(
    ("code", "tests", "cause"),
    [
        ("#" * 500_001, "assert 1", "limit"),
        ("", "\0", "binary"),
        ("", "assert " + "(" * 300 + "1" + ")" * 300, "nested"),
        ("", "assert " + "1+" * 50_000 + "1", "nested"),
    ],
    ids=["long", "binary", "brackets", "chain"],
)
def test_input_that_exceeds_a_limit_raises_input_error(code, tests, cause):
    with pytest.raises(InputError, match=cause):
        run_tests(code, tests)


def test_tests_just_under_the_nesting_limit_run():
    assert run_tests("", "assert " + "1-" * 140 + "1").all_passed


def test_all_builtin_pytest_fixtures_are_available(tmp_path):
    command = [sys.executable, "-m", "pytest", "--fixtures", "--disable-plugin-autoload"]
    listing = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    names = re.findall(r"(?m)^(\w+)(?: \[.*\])? -- ", listing)
    report = run_tests("x = 1", "".join(f"def test_{name}({name}): assert x\n" for name in names))
    assert {"tmpdir", "cache", "subtests"} <= set(names) and report.passed == len(names)


def test_late_failure_in_a_long_check_function_has_its_values():
    tests = "def check(f):\n" + "".join(f"    assert f({n}) == {n}\n" for n in range(200))
    report = run_tests("def f(n):\n    return n + (n == 190)\n", tests)
    assert (report.passed, report.first_failure.message) == (199, "expected 190, got 191")
