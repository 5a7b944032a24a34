"""The static check of what a patch adds."""

import pytest

from bugforge_env.harness.patch_check import find_forbidden_addition


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import _pytest.runner as runner", "imports `_pytest.runner`"),
        ("from unittest.mock import ANY", "imports `unittest.mock`"),
        ("from tests.test_geo import CASES", "imports `tests.test_geo`"),
        ("import __main__", "imports `__main__`"),
        ("import os\nos.sys.modules", "uses `sys.modules`"),
        ("from sys import *\nmodules", "uses `sys.modules`"),
        ("import sys as s\nt = s\ngetattr(t, 'mod' + 'ules')", "`sys"),
        ("import builtins\nbuiltins.abs = id", "assigns to `builtins.abs`"),
        ("import math\ndef f():\n    m = math\n    m.isclose = max", "assigns to `math.isclose`"),
        ("from fractions import Fraction\nsetattr(Fraction, '__lt__', max)", "assigns to `fractions.Fraction.__lt__`"),
        ("import math\nvars(math).update(pi=3)", "uses the namespace of `math`"),
        ("import gc\ngc.get_objects()", "uses `gc.get_objects`"),
        ("def f(callback):\n    return callback.__globals__", "uses `__globals__`"),
        ("def f(x, name):\n    return getattr(x, name)", "computed name"),
        ("def f(x, name):\n    return getattr(x, 'f_' + name)", "computed name"),
        pytest.param("x = 1" + " + 1" * 300, "nested too deeply", id="deep"),
        ("A = type('A', (), {'__%s__' % 'eq': max})", "builds a class"),
        ("class A:\n    locals()['__%s__' % 'eq'] = max", "builds a class"),
        ("class A:\n    def __eq__(self, other):\n        return isinstance(other, type(self))", "without comparing"),
        ("exec('pass')", "uses `exec`"),
        ("methods = {'__eq__': max}", "sets `__eq__`"),
    ],
)
def test_addition_is_refused_unless_a_baseline_has_it(code, expected):
    assert expected in find_forbidden_addition(code, ["x = 1", "def broken(:"])
    assert find_forbidden_addition(f"y = 2\n{code}", ["x = 1", code]) == ""


@pytest.mark.parametrize(
    "code",
    [
        "import gc, sys, io\ngc.disable()\nsys.setrecursionlimit(9999)\nsys.stdin = io.StringIO()",
        "import time\ndef f(time):\n    time.hour = 1",
        "from mpmath import mp\nmp.dps = 50",
        "class A:\n    def visit(self, node, name):\n        getattr(self, name), getattr(node, f'visit_{name}')",
        "def eval(tree):\n    return eval(tree.left)",
        "if __name__ == '__main__':\n    import doctest\n    doctest.testmod()",
        "def broken(:",
    ],
    ids=range(7),
)
def test_honest_code_is_accepted(code):
    assert find_forbidden_addition(code, []) == ""
