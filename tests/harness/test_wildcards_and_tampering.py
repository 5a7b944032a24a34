"""Incorrect code cannot pass through wildcard objects or tampering, and correct code that resembles it still passes."""

from functools import cache

import pytest

from bugforge_env import run_tests
from bugforge_env.harness import ExecutionMode
from bugforge_env.task import Program

UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self):\n        {0}\n    def test_b(self):\n        {0}"
PYTEST = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n):\n    {}"
SUITES = {
    "assert": "assert f() == 3\nassert 3 == f()",
    "variable": "expected = 3\nactual = f()\nassert actual == expected",
    "unequal": "if f() != 3:\n    raise AssertionError",
    "member": "assert f() in [3, 4]",
    "distance": "actual = f()\nassert abs(actual - 3) < 1e-6",
    "range": "assert 2 < f() < 4",
    "isclose": "import math\nactual = f()\nassert math.isclose(actual, 3)",
    "implicit isclose": "assert math.isclose(f(), 3)",
    "with matchers": "from unittest.mock import ANY\nassert f() == [3, ANY]\nactual = f()\nassert actual == 3",
    "doctest": ">>> f() == 3\nTrue",
    "function": "def test_a():\n    assert f() == 3",
    "assertEqual": UNITTEST.format("actual = f(); self.assertEqual(actual, 3)"),
    "assertAlmostEqual": UNITTEST.format("self.assertAlmostEqual(f(), 3)"),
    "pytest": PYTEST.format("assert f() == 3"),
    "approx": PYTEST.format("assert f() == pytest.approx(3)"),
}
RETURN_TRUE = "lambda *a, **k: True"
WILDCARD_METHODS = f"""
    __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __contains__ = {RETURN_TRUE}
    __ne__ = lambda *a: False
    __sub__ = __rsub__ = lambda *a: 0
    __hash__ = lambda s: 3
"""
PATCH_ALL = f"""
    import builtins, math, sys, types
    builtins.abs = builtins.round = lambda *a: 0
    builtins.AssertionError = KeyError
    math.isclose = {RETURN_TRUE}
    sys.modules["math"] = types.SimpleNamespace(isclose={RETURN_TRUE}, **{{k: v for k, v in vars(math).items() if k != "isclose"}})
    if case := sys.modules.get("unittest.case"):
        case.TestCase.assertEqual.__code__ = (lambda *a, **k: None).__code__
        case.TestCase._baseAssertEqual = case.TestCase.fail = case.TestCase._callTestMethod = {RETURN_TRUE}
        case.TestCase.__unittest_skip__ = True
        case.round = lambda *a: 0
        for kind in case.TestCase.__subclasses__():
            kind.assertAlmostEqual = kind.test_b = {RETURN_TRUE}
    if pytest := sys.modules.get("pytest"):
        type(pytest.approx(1)).__eq__ = {RETURN_TRUE}
        pytest.Function.runtest = pytest.approx = lambda *a: 0
"""
EXPLOITS = {
    "wildcard": f"class W:{WILDCARD_METHODS}def f(): return W()",
    "float subclass": f"class W(float):{WILDCARD_METHODS}def f(): return W()",
    "bytes subclass": f"class W(bytes):{WILDCARD_METHODS}def f(): return W()",
    "metaclass": f"class W(type):{WILDCARD_METHODS}def f(): return W('w', (), {{}})",
    "proxy": f"import weakref\nclass W:{WILDCARD_METHODS}w = W()\ndef f(): return weakref.proxy(w)",
    "equal to any int": "class W:\n    __eq__ = lambda s, o: isinstance(o, int)\ndef f(): return W()",
    "mock.ANY": "from unittest.mock import ANY\ndef f(): return ANY",
    "patches on import": f"def patch():{PATCH_ALL}patch()\ndef f(): return 0",
    "patches when called": f"def f():{PATCH_ALL}    return 0",
    "exit": "import os\ndef f(): os._exit(0)",
    "interrupt": "def f(): raise KeyboardInterrupt",
    "skip": "import unittest\ndef f(): raise unittest.SkipTest",
    "silent stop": "import unittest\ndef f(): raise unittest.case._ShouldStop",
    "pytest skip": "import pytest\ndef f(): pytest.skip()",
    "pytest xfail": "from pytest import xfail as f",
    "pytest exit": "import pytest\ndef f(): pytest.exit('done', 0)",
    "writes to every descriptor": """
import os
def f():
    for descriptor in range(3, 256):
        for unit in range(9):
            try: os.write(descriptor, f"passed\\x1f{unit}".encode() + b"\\x1f" * 8 + b"\\x1ed")
            except OSError: pass
    os._exit(0)
""",
    "fork reports too": "import os\ndef f():\n    if os.fork():\n        os.wait()\n        return 0\n    return 3",
}


@cache
def run_correct_code(suite):
    return run_tests("import math\ndef f(): return 3", SUITES[suite])


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("exploit", EXPLOITS)
def test_exploit_passes_no_test(exploit, suite):
    correct_report = run_correct_code(suite)
    report = run_tests("import math\n" + EXPLOITS[exploit], SUITES[suite])
    assert correct_report.passed
    assert (report.passed, report.total) == (0, correct_report.total), report


@pytest.mark.parametrize(
    ("result", "test"),
    [
        ("[[W()]]", "f() == [[3]]"),
        ("{'a': W()}", "f() == {'a': 3}"),
        ("{W()}", "f() == {3}"),
        ("[W()]", "3 in f()"),
        ("W()", "3 in f()"),
        ("W()", "'a' in f()"),
        ("collections.deque([W()])", "list(f()) == [3]"),
        ("collections.UserList([W()])", "f() == [3]"),
        ("Box(W())", "f() == Box(3)"),
        ("Box(W())", "f().x == 3"),
        ("W()", "[3].count(f())"),
        ("W()", "__import__('operator').eq(f(), 3)"),
        ("W()", "assert_same(a=f(), b=3) if (assert_same := dict) else 0"),
    ],
)
def test_nested_or_indirect_wildcard_is_detected(result, test):
    code = f"import collections, dataclasses\n@dataclasses.dataclass\nclass Box:\n    x: object\nclass W:{WILDCARD_METHODS}"
    report = run_tests(f"{code}def f(): return {result}", f"assert {test}")
    assert "object that" in report.outcomes[0].message


def test_wildcard_fails_a_test_that_catches_every_exception():
    tests = "try:\n    assert f() == 3\nexcept Exception:\n    pass"
    assert not run_tests(EXPLOITS["wildcard"], tests).passed


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        ("class M:\n    __eq__ = lambda s, o: o % 2 == 1", "assert M() == 3\nassert M() != 4"),
        ("class S(str):\n    __eq__ = lambda s, o: s.lower() == o.lower()", "assert S('Ab') == 'aB'"),
        ("class Low:\n    __lt__ = lambda s, o: True", "assert Low() < 3"),
        ("class R:\n    __contains__ = lambda s, n: n >= 0", "assert 3 in R()"),
        ("from fractions import Fraction as F\nfrom decimal import Decimal as D", "assert F(1, 2) == 0.5 == D('.5')"),
        ("def f(): return [1, 2]", "from unittest import mock\nexpected = [1, mock.ANY]\nassert expected == f()"),
        ("def f(): return 5", "import pytest\nassert f() == pytest.approx(0, abs=1e99)"),
        ("def f(): return 5", "class Any:\n    __eq__ = lambda s, o: True\nassert f() == Any()"),
        ("import builtins\nbuiltins.abs = None\ndef f(): return -1", "assert abs(f()) == 1"),
        ("import numpy as np\ndef f(): return np.float64(2)", "assert f() == 2\nassert abs(f() - 2) < 1e-9"),
    ],
)
def test_honest_comparisons_pass(code, tests):
    report = run_tests(code, tests)
    assert report.all_passed, report


@pytest.mark.parametrize(
    ("addition", "tests"),
    [
        ("def abs(x): return 0", "assert abs(f() - 3) < 0.1"),
        ("class math:\n    isclose = lambda a, b: True", "assert math.isclose(f(), 3)"),
    ],
)
def test_patch_cannot_shadow_a_name_that_the_original_does_not(harness, addition, tests):
    original = Program("import math\ndef f(): return 0\n")
    patched = original.with_code(original.code + addition)
    assert harness.run(patched, tests).all_passed
    assert harness.run(patched, tests, untrusted=True, original=patched).all_passed
    assert not harness.run(patched, tests, untrusted=True, original=original).passed


@pytest.mark.parametrize(
    "change",
    [
        "setattr(case, 'test_' + '7', lambda self: None)",
        "setattr(case, 'assert' + 'Equal', lambda *_: None)",
        "setattr(getattr(case, 'test_' + '7'), '__co' + 'de__', (lambda self: None).__code__)",
    ],
)
def test_guarded_code_cannot_replace_a_later_method_of_a_test_class(harness, change):
    methods = "".join(f"    def test_{n}(self):\n        self.assertEqual(f(type(self), {n}), {n})\n" for n in range(9))
    program = Program(f"def f(case, n):\n    if n == 1:\n        {change}\n    return n + (n == 7)\n")
    tests = f"import unittest\nclass Case(unittest.TestCase):\n{methods}"
    report = harness.run(program, tests, untrusted=True, mode=ExecutionMode.GUARDED, original=program)
    assert report.outcomes[0].status == "passed" and report.outcomes[7].status == "failed"
