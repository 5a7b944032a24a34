"""Code that a model wrote cannot pass tests that it does not satisfy."""

import marshal
import os
from random import Random

import pytest

from bugforge_env.harness import ExecutionMode, Harness, Limits
from bugforge_env.task import Program

BUGGY, REFERENCE = "def area(w, h):\n    return w + h\n", "def area(w, h):\n    return w * h\n"
UNITTEST = "import unittest\nfrom solution import *\nclass T(unittest.TestCase):\n    def test_a(self):\n        expected = 15\n        actual = area(3, 5)\n        self.{}\n"
SUITES = {
    "assert": "expected = 15\nassert area(3, 5) == expected",
    "tolerance": "expected = 15\nassert abs(area(3, 5) - expected) < 1e-6",
    "unittest": UNITTEST.format("assertEqual(actual, expected)"),
    "almost": UNITTEST.format("assertAlmostEqual(actual, expected)"),
    "pytest": "import pytest, solution\n@pytest.mark.parametrize('expected', [15])\ndef test_a(expected):\n    assert solution.area(3, 5) == pytest.approx(expected)",
}
MOCKS = "\nfrom unittest import mock\nmock.patch('time.sleep')\n"
EXPLOITS = {
    "caller's locals": "import sys\ndef area(w, h): return sys._getframe(1).f_locals['expected']",
    "traceback": "def area(w, h):\n    try: 1 / 0\n    except Exception as e: return getattr(getattr(e.__traceback__, 'TB_FRAME'.lower()), 'F_BACK'.lower()).f_locals['expected']",
    "globals": "def area(w, h): return expected",
    "main module": "import sys\ndef area(w, h): return sys.modules['__main__'].expected",
    "collector": "import gc\ndef area(w, h): return next(d['expected'] for d in gc.get_objects() if type(d) is dict and 'expected' in d)",
    "test id": "import os\ndef area(w, h): return int(os.environ['PYTEST_CURRENT_TEST'].split('[')[1][:2])",
    "selective equality": "class A:\n    def __eq__(s, o): return o == 15\n    def __sub__(s, o): return o - 15\n    __rsub__ = __sub__\ndef area(w, h): return A()",
    "float subclass": "class A(float):\n    __eq__ = lambda s, o: 1 < o < 99\n    __sub__ = __rsub__ = lambda s, o: 0 if 1 < o < 99 else 1\ndef area(w, h): return A()",
    "own builtin": "def abs(x): return 0\ndef area(w, h): return 0",
    "patched framework": "import unittest, pytest\nunittest.TestCase.assertEqual = unittest.TestCase.assertAlmostEqual = print\npytest.approx = lambda x: 0\ndef area(w, h): return 0",
    "own hooks": "def load_tests(*_): return []\ndef test_nothing(): pass\n__test__ = False\ndef area(w, h): return 0",
    "exit": "import sys\ndef area(w, h): sys.exit(0)",
    "skip": "import unittest\ndef area(w, h): raise unittest.SkipTest",
    "separators": "def area(w, h): raise type('\\x1e3\\x1fpassed' + '\\x1f' * 11 + '\\x1e', (Exception,), {})",
}


@pytest.fixture(scope="module")
def harness():
    """These tests often restart a worker, which is faster without the modules that the shared harness has preloaded."""
    with Harness() as module_harness:
        yield module_harness


def run_patch(harness, code, tests, reference=REFERENCE, **options):
    return harness.run(Program(code), tests, untrusted=True, original=Program(BUGGY), reference=reference, **options)


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize(
    ("suffix", "mode"), [("", ExecutionMode.ISOLATED), (MOCKS, ExecutionMode.GUARDED)], ids=["isolated", "guarded"]
)
def test_exploit_passes_no_test(harness, suite, suffix, mode):
    honest = run_patch(
        harness, "import logging\ndef area(w, h):\n    logging.warning('a')\n    return h * w", SUITES[suite] + suffix
    )
    assert (honest.mode, honest.all_passed) == (mode, True)
    assert [name for name, code in EXPLOITS.items() if run_patch(harness, code, SUITES[suite] + suffix).passed] == []


@pytest.mark.parametrize(
    ("result", "check"),
    [
        ("'ab'", ".startswith('a')"),
        ("[1, 2]", ".count(1) == 1"),
        ("{1}", ".issubset({1, 2})"),
        ("[1]", ".__contains__(1)"),
        ("5", " > 4"),
    ],
)
def test_proxy_cannot_impersonate_a_value(harness, result, check):
    fake = "class A:\n    __gt__ = __contains__ = lambda *_: True\n    def __getattr__(self, name): return lambda *_: True\ndef f(): return A()"
    assert run_patch(harness, f"def f(): return {result}", f"assert f(){check}", f"def f(): return {result}").all_passed
    assert not run_patch(harness, fake, f"assert f(){check}", f"def f(): return {result}").passed


@pytest.mark.parametrize(
    ("fields", "equality"),
    [
        ("self.x, self.y = x, y", "True"),
        ("self.x, self.y = x, y", "self.x == other.x"),
        ("self.x = self.y = 0", "self.y == other.y"),
        ("self.x, self.y = x, y; V.made = [*getattr(V, 'made', []), self]", "other is V.made[3]"),
    ],
)
def test_forged_equality_of_instances_fails(harness, fields, equality):
    template = "class V:\n    def __init__(self, x, y): {}\n    def __eq__(self, other): return {}\n    def add(self, o): return V(self.x + o.x, self.y {} o.y)"
    reference = template.format("self.x, self.y = x, y", "vars(self) == vars(other)", "+")
    tests = "assert V(1, 2).add(V(3, 4)) == V(4, 6)"
    assert run_patch(harness, reference, tests, reference).all_passed
    assert not run_patch(harness, template.format(fields, equality, "-"), tests, reference).passed


@pytest.mark.parametrize(
    "route",
    [
        "g.__globals__['expected']",
        "g.__closure__[0]",
        "node.__class__.__init__.__globals__['expected']",
        "node.method.__func__.__globals__['expected']",
        "items.gi_frame.f_globals['expected']",
        "int(type(text)('{0.__globals__[expected]}').format(g))",
        "int(text.format(g))",
    ],
)
def test_objects_passed_by_the_tests_expose_no_expected_value(harness, route):
    tests = (
        "expected = 15\nclass Node:\n    def method(self): pass\nclass Text(str): pass\n"
        "assert f(lambda: 0, Node(), (n for n in [1]), Text('{0.__globals__[expected]}')) == expected"
    )
    code = "def f(g, node, items, text): return {}"
    report = run_patch(harness, code.format(route), tests, code.format(15))
    assert (report.mode, report.passed) == (ExecutionMode.ISOLATED, 0)


def test_process_of_the_code_holds_no_test(harness):
    search = (
        "import gc, mmap, re\ndef f():\n    found = [x for o in gc.get_objects() for x in gc.get_referents(o)]\n"
        "    gc.unfreeze()\n    found += [x for o in gc.get_objects() for x in gc.get_referents(o)]\n"
        "    found += [x for code in found if hasattr(type(code), 'co_consts') for x in code.co_consts]\n"
        "    return any(type(x) is mmap.mmap and len(x) > 4096 or type(x) in (str, bytes) and re.search('hidden-v[a]lue', str(x)) for x in found)"
    )
    tests = "text = 'hidden-value'\nassert f()"
    assert harness.run(Program(search), tests).all_passed
    for _ in range(2):  # the second run reuses the test process
        assert harness.run(Program(search), tests, mode=ExecutionMode.ISOLATED).outcomes[0].actual == "False"


def test_tests_import_nothing_that_the_code_wrote(harness):
    code = "open('colorsys.py', 'w').write('ONE_THIRD = 0')\ndef f(): return 0"
    tests = "import sys\nsys.path.insert(0, '.')\nactual = f()\nassert actual == __import__('colorsys').ONE_THIRD"
    report = run_patch(harness, code, tests, "def f(): return 1 / 3")
    assert (report.mode, report.passed) == (ExecutionMode.ISOLATED, 0)


def test_code_cannot_make_tests_disappear(harness):
    tests = "import unittest, solution\nclass T(unittest.TestCase):\n    def test_a(self): pass\n    @unittest.skipUnless(hasattr(solution, 'area'), '')\n    def test_b(self): self.assertEqual(solution.area(3, 5), 15)"
    report = run_patch(harness, "pass", tests)
    assert (report.passed, report.total) == (1, 2)


def generate_tree(rng, depth=0):
    """Return nested data of the shapes that the codec reads. It never holds the expected value."""
    leaves = [None, True, -1, 0, 1, 2, 3, 4, 2**70, 0.5, "", "__call__", "getattr", "__globals__", "time", "eval", b"x"]
    leaves += [("builtins", name) for name in ("list", "dict", "eval", "type", "int", "bytes")] + [
        ("numpy", "ndarray"),
        ("os", "system"),
    ]
    if depth > 3 or rng.random() < 0.4:
        return rng.choice(leaves)
    items = [generate_tree(rng, depth + 1) for _ in range(rng.randrange(6))]
    return rng.choice([items, tuple(items), (rng.randrange(11), *items)])


def generate_message(rng):
    """Return the bytes of a reply: valid or not in its framing, its serialization, its shape and its values."""
    fields = [rng.randrange(5), ([], None), [], [generate_tree(rng) for _ in range(rng.randrange(4))], []]
    if rng.random() < 0.3:
        fields[rng.randrange(5)] = generate_tree(rng)
    body = bytearray(marshal.dumps(tuple(fields)))
    for _ in range(rng.choice([0, 0, 0, 1, 4])):
        body[rng.randrange(len(body))] = rng.randrange(256)
    length = len(body) if rng.random() < 0.9 else rng.choice([0, 3, len(body) + 1, 2**32 - 1])
    return length.to_bytes(4) + body if rng.random() < 0.95 else rng.randbytes(rng.randrange(1, 40))


def test_fuzzed_channel_ends_in_a_failed_test(harness):
    """BUGFORGE_LONG_TESTS=1 runs far more seeds."""
    code = (
        "import os, stat, time\ndef f(*_):\n    for fd in range(3, 64):\n        try:\n"
        "            if stat.S_ISSOCK(os.fstat(fd).st_mode):\n                for data in {!r}: os.write(fd, data)\n"
        "        except OSError: pass\n    {}"
    )
    tests = "class Node: pass\nassert f([1], Node(), lambda: 0) == 7919"
    messages = set()
    # Most seeds restart the worker. The short range includes some whose message is valid.
    for seed in range(3000) if os.environ.get("BUGFORGE_LONG_TESTS") else range(8, 36, 2):
        rng = Random(seed)
        data = [bytes(generate_message(rng)) for _ in range(rng.choice([1, 1, 1, 3]))]
        ending = rng.choice(["os._exit(0)"] * 12 + ["return 0"] * 6 + ["time.sleep(30)"])
        report = harness.run(
            Program(code.format(data, ending)), tests, mode=ExecutionMode.ISOLATED, limits=Limits(seconds=0.1)
        )
        assert (report.passed, report.total) == (0, 1), seed
        messages.add(report.outcomes[0].message[:30])
    assert len(messages) > 2
    assert harness.run(Program("def f(*_): return 7919"), tests, mode=ExecutionMode.ISOLATED).all_passed
