"""Correct code has the same outcomes in the isolated mode as in the direct mode."""

from random import Random

import pytest

from bugforge_env import run_tests
from bugforge_env.harness import ExecutionMode, Limits
from bugforge_env.task import Program

ISOLATED, GUARDED = ExecutionMode.ISOLATED, ExecutionMode.GUARDED
STACK = "class Stack:\n    def __init__(self, items): self.items = items\n    def push(self, x): self.items.append(x)\n"
POINT = "import dataclasses\n@dataclasses.dataclass(frozen=True, order=True)\nclass P:\n    x: int\n    y: int\n"
NODE = "class Node:\n    def __init__(self, value, rest=None): self.value, self.rest = value, rest\n"
VALUES = (
    "None, True, 10 ** 5000, -0.0, 1j, 'é\\ud800', b'\\0', (1, [2]), {1: {2}}, frozenset({(1,)}), range(3), slice(1), "
    "bytearray(b'a'), deque([1], 2), OrderedDict(b=1, a=2), defaultdict(list, a=[1]), Counter('aab'), Decimal('1.10'), "
    "Fraction(1, 3), datetime(2020, 1, 2, tzinfo=timezone.utc), date(2020, 1, 2), timedelta(1), Path('a/b'), "
    "UUID(int=1), array('i', [1]), re.compile('a', re.I), {1: 2}.keys(), int, ..., ValueError"
)
VALUE_IMPORTS = (
    "import re\nfrom array import array\nfrom collections import *\nfrom datetime import *\nfrom decimal import Decimal\n"
    "from fractions import Fraction\nfrom pathlib import Path\nfrom uuid import UUID\n"
)
CASES = {
    "values": (
        "def copy(x): return __import__('copy').deepcopy(x) if not hasattr(x, 'mapping') else x",
        f"{VALUE_IMPORTS}for value in [{VALUES}]:\n    assert copy(value) == value and type(copy(value)) is type(value)",
    ),
    "arrays": (
        "def scale(a):\n    a *= 2\n    return a.T, a.sum()",
        "import numpy as np\na = np.array([[1, 2]])\nb, total = scale(a)\nassert a.tolist() == [[2, 4]] and b.shape == (2, 1) and total == 6",
    ),
    "mutated arguments": (
        "def f(rows, seen):\n    rows[0].append(3)\n    rows.reverse()\n    seen['a'].add(1)\n    return rows",
        "row = [1]\nrows, seen = [row, []], {'a': set()}\nassert f(rows, seen) is rows\nassert rows[1] is row and row == [1, 3] and seen == {'a': {1}}",
    ),
    "mutation before an exception": (
        "def f(items):\n    items.clear()\n    raise KeyError('k')",
        "import pytest\nitems = [1]\nwith pytest.raises(KeyError):\n    f(items)\nassert items == []",
    ),
    "retained argument": (STACK, "items = []\ns = Stack(items)\ns.push(1)\nassert items == [1]\nitems.append(2)\ns.push(3)\nassert s.items == [1, 2, 3]"),
    "mutated attribute": (STACK, "s = Stack([])\ns.items.append(1)\ns.size = 1\nassert vars(s) == {'items': [1], 'size': 1}"),
    "mutable default": ("def f(x, seen=[]):\n    seen.append(x)\n    return seen", "a, b = f(1), f(2)\nassert a is b and a == [1, 2]"),
    "cycle": ("def f(x):\n    x.append(x)\n    return x", "x = f([])\nassert x[0] is x"),
    "callbacks": (
        "def apply(f, xs, log): return [log(y) or y for y in map(f, xs)]",
        "seen = []\nassert apply(lambda x: apply(abs, [x], bool)[0], [0], seen.append) == seen == [0]\nassert apply(str.upper, iter('a'), print) == ['A']",
    ),
    "callback that raises": (
        "def call(f):\n    try: f()\n    except LookupError as error: return error",
        "class Mine(KeyError): pass\nerror = Mine(1)\ndef fail(): raise error\nassert call(fail) is error",
    ),
    "generator": (
        "def count():\n    n = yield 0\n    yield n",
        "from collections.abc import Iterator, Sized\ng = count()\nassert isinstance(g, Iterator) and not isinstance(g, Sized) and not callable(g)\nassert (next(g), g.send(5), list(g)) == (0, 5, [])",
    ),
    "decorator": (
        "import functools\ndef twice(f):\n    @functools.wraps(f)\n    def g(x): return f(f(x))\n    return g",
        "@twice\ndef inc(x): return x + 1\nassert inc(0) == 2 and inc.__name__ == 'inc'",
    ),
    "own exception": (
        "class Empty(LookupError):\n    def __init__(self, n): self.n = n\n    def __str__(self): return f'only {self.n}'\ndef f(): raise Empty(2) from OSError(2, 'no', 'x')",
        "import pytest\nwith pytest.raises(Empty, match='only 2') as caught:\n    f()\nassert caught.value.n == 2 and isinstance(caught.value, LookupError) and caught.value.__cause__.filename == 'x'",
    ),
    "library exception": ("import json\ndef f(): json.loads('')", "import json, pytest\nwith pytest.raises(json.JSONDecodeError, match='char 0'):\n    f()"),
    "dataclass": (
        POINT,
        "import copy\nassert P(1, 2) == P(1, y=2) != P(2, 1)\nassert sorted({P(2, 0), P(1, 1), P(1, 1)}) == [P(1, 1), P(2, 0)]\nassert repr(copy.deepcopy(P(1, 2))) == 'P(x=1, y=2)' and isinstance(P(1, 2), P) and P(1, 2) != 3",
    ),
    "instances as keys": (POINT + "def f(): return {P(1, 2): [P(0, 0)]}", "assert f() == {P(1, 2): [P(0, 0)]}"),
    "operators": (
        "class V:\n    def __init__(s, n): s.n = n\n    def __mul__(s, k): return V(s.n * k)\n    __rmul__ = __mul__\n    def __len__(s): return s.n\n    def __getitem__(s, i): return range(s.n)[i]\n    def __enter__(s): return 1\n    def __exit__(s, *_): return True",
        "assert len(2 * V(2) * 3) == 12 and list(V(2)) == [0, 1] and 1 in V(2) and not V(0)\nwith V(1) as one:\n    assert one\n    raise KeyError",
    ),
    "subclasses of values": (
        "from collections import namedtuple\nSpan = namedtuple('Span', 'low high')\nclass Pile(list):\n    def push(self, x): self.append(x)",
        "assert Span(1, 2) == (1, 2) and Span(1, 2).high == 2 and repr(Span(1, 2)) == 'Span(low=1, high=2)'\npile = Pile()\npile.push(1)\npile.push(2)\nassert pile == [1, 2] and isinstance(pile, Pile)",
    ),
    "enum": ("import enum\nclass C(enum.Enum):\n    A = 1\ndef f(): return C.A", "assert f() is C.A is C(1) and f().name == 'A' and list(C) == [C.A]"),
    "class of the tests": (
        "def prepend(node):\n    node.value += 1\n    return Node(0, node) if isinstance(node, Node) else None",
        f"{NODE}tail = Node(1)\nassert prepend(tail).rest is tail and tail.value == 2",
    ),
    "variables": (
        "RATE = 2\ncalls = 0\ndef cost(n):\n    global calls\n    calls += 1\n    return n * RATE",
        "assert cost(1) == 2 and calls == 1\ndef test_rate():\n    global RATE\n    RATE = 3\n    assert cost(2) == 6 and calls == 2",
    ),
    "module attributes": ("RATE = 2\ndef f(): return RATE", "import solution\nsolution.RATE = 3\nassert solution.f() == 3 and not hasattr(solution, 'g')"),
    "star import": ("def sum(a, b): return a + b", "from mine import *\nassert sum(1, 2) == 3"),
    "implicit imports": ("from math import isclose\nimport fractions as fr\ndef f(): return 0.5", "assert isclose(f(), fr.Fraction(1, 2))"),
    "uncalled check": ("def g(n): return n\ndef f(n): return g(n) + 1", "def check(candidate):\n    assert candidate(1) == 2"),
    "output": ("print('loaded')\ndef f(): print('a', end='')", "def test_a(capsys):\n    f()\n    assert capsys.readouterr().out == 'a'"),
    "doctest": ("def f():\n    print(1)\n    return [2]", ">>> f()\n1\n[2]"),
    "files": ("def f(path): return path.read_text()", "def test_a(tmp_path):\n    (tmp_path / 'a').write_text('x')\n    assert f(tmp_path / 'a') == 'x'"),
    "script": ("print(int(input()) * 2)", "__script__ = True\nassert run_script('2') == '4\\n'\nassert run_script('3') == '6\\n'"),
    "prelude": ("def f(): return inf", "__prelude__ = 'from math import *'\nassert f() == inf and isinf(f())"),
}  # fmt: skip


@pytest.fixture(scope="module", autouse=True)
def preload_modules(harness):
    """Preload the modules of all cases at once. Otherwise each new module restarts a worker."""
    for imports in (
        "import copy, dataclasses, enum, fractions, json, random, time",
        f"{VALUE_IMPORTS}import dataclasses, json, numpy, pytest",
    ):
        for mode in (ExecutionMode.DIRECT, ISOLATED):
            harness.run(Program(imports), "assert True", mode=mode)


def run_patch(harness, code, tests, reference, **options):
    return harness.run(Program(code), tests, untrusted=True, original=Program(""), reference=reference, **options)


@pytest.mark.parametrize(("code", "tests"), CASES.values(), ids=CASES)
def test_honest_code_passes_isolated(harness, code, tests):
    report = harness.run(Program(code), tests, original=Program(code), mode=ISOLATED, coverage=True)
    assert report.all_passed, report
    assert [outcome[:6] for outcome in report.outcomes] == [
        outcome[:6] for outcome in harness.run(Program(code), tests).outcomes
    ]
    assert run_patch(harness, code, tests, code).mode is ISOLATED


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        ("import time\ndef f(): time.sleep(9)", "from unittest import mock\nwith mock.patch('time.sleep'):\n    assert not f()"),
        ("def f(): return input()", "import builtins\nbuiltins.input = lambda: 'a'\nassert f() == 'a'"),
        ("import random\ndef f(): return random.random()", "import random\nrandom.seed(1)\nassert f() == random.Random(1).random()"),
        ("class Base:\n    def f(self): return self.g()", "class Mine(Base):\n    def g(self): return 1\nassert Mine().f() == 1"),
        ("class R:\n    def __eq__(self, other): return other == 2", "assert R() == 2"),
        ("class A: pass", "assert type(A()) is A"),
    ],
)  # fmt: skip
def test_code_passes_guarded_where_the_reference_fails_isolated(harness, code, tests):
    report = run_patch(harness, code, tests, code)
    assert (report.mode, report.all_passed) == (GUARDED, True)
    assert run_tests(code, tests, untrusted=True).all_passed


@pytest.mark.parametrize(
    "code",
    [
        "from collections import namedtuple\nP = namedtuple('P', 'x y')\ndef f(n): return (P(i, i) for i in range(n))",
        "class P:\n    __slots__ = 'x'\n    def __init__(self, x, y): self.x = x\ndef f(n): return {i: P(i, i) for i in range(n)}.values()",
    ],
)
def test_patch_may_use_other_types_than_the_reference(harness, code):
    reference = POINT + "def f(n): return [P(i, i) for i in range(n)]"
    report = run_patch(harness, code, "assert [p.x for p in f(2)] == [0, 1]\nassert P(1, 2).x == 1", reference)
    assert (report.mode, report.all_passed) == (ISOLATED, True)


@pytest.mark.parametrize(
    "statement",
    [
        "return n + 1",
        "1 / n",
        "raise SystemExit",
        "os._exit(3)",
        "os.abort()",
        "bytearray(2 ** 31)",
        "while True: pass",
    ],
)
def test_failures_match_those_of_the_direct_mode(harness, statement):
    code = f"import os\ndef f(n):\n    if not n:\n        {statement}\n    return n"
    tests = "assert f(1) == 1\nassert f(0) == 0\nassert f(2) == 2"
    options = {"limits": Limits(work=5000), "coverage": True}
    direct = harness.run(Program(code), tests, **options)
    isolated = harness.run(Program(code), tests, mode=ISOLATED, **options)
    assert [outcome[:6] for outcome in isolated.outcomes] == [outcome[:6] for outcome in direct.outcomes]
    assert (isolated.passed, isolated.outcomes[0].lines, isolated.load_lines) == (2, {3, 5}, direct.load_lines)


@pytest.mark.parametrize("statement", ["while True: pass", "time.sleep(30)", "sum(range(10 ** 12))", "g()"])
def test_timeout_fails_only_one_test(harness, statement):
    code = f"import time\ndef f(g):\n    if g:\n        {statement}\n    return 1"
    tests = "def g():\n    while True: pass\nassert f(0)\nassert f(g)\nassert f(0)"
    report = harness.run(Program(code), tests, mode=ISOLATED, limits=Limits(seconds=0.1))
    assert [outcome.limit for outcome in report.outcomes] == [None, "time", None]


@pytest.mark.parametrize("code", ["def f(:", "raise KeyError", "import os\nos._exit(0)"])
@pytest.mark.parametrize("first_line", ["", "from solution import f"])
def test_code_that_does_not_load_fails_every_test(harness, code, first_line):
    tests = f"{first_line}\nimport pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): assert f(n)"
    report = harness.run(Program(code), tests, mode=ISOLATED)
    assert (report.loaded, report.passed, report.total) == (False, 0, 2)


def test_package_loads_in_the_process_of_the_code(harness):
    files = (("shop/__init__.py", b"from .till import total"), ("shop/tax.py", b"RATE = 2"))
    program = Program("from . import tax\ndef total(n):\n    return n * tax.RATE\n", "shop/till.py", files)
    tests = "import shop.tax\nfrom shop.till import total\nassert shop.total(3) == total(3) == 3 * shop.tax.RATE == 6"
    report = harness.run(program, tests, untrusted=True, original=program, reference=program.code)
    assert (report.mode, report.all_passed) == (ISOLATED, True)


def test_shared_containers_stay_equal_under_random_operations(harness):
    """Both processes mutate, keep and drop nested containers, and each step prints all containers of the tests."""
    code = (
        "kept = []\n"
        "def keep(x): kept.append(x)\ndef drop(): del kept[:1]\ndef get(i): return kept[i % len(kept)] if kept else []\n"
        "def grow(i, x): get(i).append(x)\ndef wrap(x): return [x, [], {'k': x}]\ndef show(): return repr(kept)\n"
    )
    templates = ["keep({a})", "drop()", "{a} = get({n})", "grow({n}, {n})", "grow({n}, [{n}])", "{a} = wrap({b})"]
    templates += ["{a}.append({n})", "{a} = []", "{a}[:] = {a}[1:]", "{a}.append([{n}])", "keep([{a}, {b}])"]
    for seed in range(15):
        rng = Random(seed)
        steps = [rng.choice(templates).format(a=rng.choice("abc"), b=rng.choice("abc"), n=n) for n in range(25)]
        tests = (
            "a, b, c = [], [], []\n"
            + "".join(f"{step}\nprint(a, b, c, a is b, show())\n" for step in steps)
            + "assert 1"
        )
        limits = Limits(output_chars=10**7)
        outputs = [harness.run(Program(code), tests, mode=mode, limits=limits).output for mode in (None, ISOLATED)]
        assert outputs[0] == outputs[1] != "", seed


def test_patch_may_normalize_in_another_method_than_the_reference(harness):
    template = "class Clock:\n    def __init__(self, hour): self.hour = {}\n    def __eq__(self, other): return {}\n    def tick(self): self.hour += 1"
    tests = "assert Clock(25) == Clock(1) != Clock(2)\nclock = Clock(1)\nclock.tick()\nassert Clock(2) == clock"
    code = template.format("hour", "(self.hour - other.hour) % 24 == 0")
    report = run_patch(harness, code, tests, template.format("hour % 24", "self.hour == other.hour"))
    assert (report.mode, report.all_passed) == (ISOLATED, True)
