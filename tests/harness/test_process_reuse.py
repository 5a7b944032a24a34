"""Programs that use scripts' streams, common libraries or several files share a process, with unchanged outcomes."""

from random import Random

import pytest

from bugforge_env import load_dataset
from bugforge_env.fix_actions import CLASSIC, propose
from bugforge_env.harness import ExecutionMode, Harness, Limits, ProcessReuse
from bugforge_env.harness.requirements import SideEffects, scan_requirements
from bugforge_env.task import Program

SCRIPT_TESTS = (
    "__script__ = True\nassert run_script('2\\n3 4\\n') == '14\\n'\nassert run_script('1\\r\\n0 5') == '5\\n'\n"
)
CALL_TESTS = "assert f(2) == 3\nassert f(0) == 1\n"
PROGRAMS = {
    "input": (Program("n = int(input())\nprint(n * sum(map(int, input().split())))\nexit()\n"), SCRIPT_TESTS),
    "sys.stdin": (
        Program(
            "import sys\nfrom sys import stdout\nn, a, b = map(int, sys.stdin.buffer.read().split())\n"
            "stdout.write(f'{n * (a + b)}\\n')\nstdout.close()\nsys.exit(0)\n"
        ),
        SCRIPT_TESTS,
    ),
    "open(0)": (Program("n, a, b = map(int, open(0).read().split())\nprint(n * (a + b))\n"), SCRIPT_TESTS),
    "os.read": (
        Program(
            "import os\nn, a, b = map(int, os.read(0, os.fstat(0).st_size).split())\nos.write(1, b'%d\\n' % (n * (a + b)))\n"
        ),
        SCRIPT_TESTS,
    ),
    "logging to standard output": (
        Program(
            "import logging, sys\nlogging.basicConfig(stream=sys.stdout, format='%(message)s')\n"
            "n, a, b = map(int, sys.stdin.read().split())\nlogging.error(n * (a + b))\n"
            "assert (sys.stdin.name, sys.stdin.mode, sys.stdin.buffer.mode) == ('<stdin>', 'r', 'rb')\n"
        ),
        SCRIPT_TESTS,
    ),
    "os.path": (Program("import os\ndef f(n):\n    return n + len(os.path.basename('a/b'))\n"), CALL_TESTS),
    "logging": (
        Program(
            "import logging\nlogging.basicConfig(level=20)\ndef f(n):\n    logging.info('%s', n)\n    return n + 1\n"
        ),
        CALL_TESTS,
    ),
    "numpy": (Program("import numpy as np\ndef f(n):\n    return int(np.linalg.norm([n + 1]))\n"), CALL_TESTS),
    "several files": (
        Program(
            "from . import calls\ndef f(n):\n    calls.log.append(n)\n    return n + (len(calls.log) < 3)\n",
            "package/core.py",
            (("package/__init__.py", b"from .core import f\n"), ("package/calls.py", b"log = []\n")),
        ),
        f"from package import f\n{CALL_TESTS}",
    ),
}


@pytest.fixture(scope="module")
def shared_harness():
    with Harness() as harness:
        yield harness


def list_reuse_keys(harness):
    return [worker._reuse_key for worker in harness._workers.values() if worker.is_open and worker._reuse_key]


@pytest.mark.parametrize("name", PROGRAMS)
def test_edits_have_the_outcomes_of_a_new_process(second_harness, name):
    program, tests = PROGRAMS[name]
    edits = [proposal.edit for proposal in propose(program.code, [*CLASSIC, "change_number"])]
    options = {"limits": Limits(work=500), "coverage": True, "original": program}
    with Harness() as harness:
        for code in [*(edit.apply(program.code) for edit in Random(0).sample(edits, min(5, len(edits)))), program.code]:
            report = harness.run(program.with_code(code), tests, reuse=ProcessReuse.ANY_TASK, **options)
            assert report == second_harness.run(program.with_code(code), tests, **options), code
        assert report.all_passed and list_reuse_keys(harness)


def test_different_tasks_in_one_process_have_the_outcomes_of_new_ones(shared_harness, second_harness):
    options = {"limits": Limits(work=5000), "coverage": True}
    for task in Random(0).sample(load_dataset("builtin"), 40):
        report = shared_harness.run(task.program, task.tests, reuse=ProcessReuse.ANY_TASK, **options)
        assert report == second_harness.run(task.program, task.tests, **options), task.id


def test_run_in_a_new_process_leaves_the_shared_one_running(shared_harness):
    shared_harness.run(Program("x = 1"), "assert x", reuse=ProcessReuse.ANY_TASK)
    shared_harness.run(Program("x = 1"), "assert x")
    assert len(list_reuse_keys(shared_harness)) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import sys\nsys.argv.append('x')", "import sys\nok = len(sys.argv) == 1"),
        ("import sys\nsys.set_int_max_str_digits(700)", "ok = str(10 ** 800)"),
        ("import sys, io\nsys.stdin = io.StringIO('1')", "import sys\nok = not sys.stdin.read()"),
        ("exit()", "import sys\nok = not sys.stdin.closed"),
        ("import logging\nlogging.disable()", "import logging\nok = logging.root.isEnabledFor(50)"),
        ("import logging\nlogging.getLogger('a').setLevel(1)", "import logging\nok = not logging.getLogger('a').level"),
        ("import calendar\ncalendar.setfirstweekday(6)", "import calendar\nok = not calendar.firstweekday()"),
        (
            "import calendar\ndays = calendar.mdays\ndays[2] = 29",
            "import calendar\nok = calendar.monthrange(2023, 2)[1] == 28",
        ),
        ("from os import path\npath.exists = bool", "import os\nok = not os.path.exists('a')"),
        ("import numpy as np\nnp.random.rand = int", "import numpy as np\nok = np.random.rand(2).size"),
        ("import os\nos.environ['A'] = '1'", "import os\nok = not os.environ.get('A')"),
        (
            "from fractions import Fraction\nkind = Fraction\nkind.x = 1",
            "import fractions\nok = 'x' not in dir(fractions.Fraction)",
        ),
        ("import numpy as np\nnp.seterr(all='raise')", "import numpy as np\nok = np.geterr()['divide'] == 'warn'"),
        ("def g():\n    try:\n        yield\n    finally:\n        print('late')\nkept = g()\nnext(kept)", "ok = 1"),
    ],
)
def test_state_does_not_leak_to_another_task(shared_harness, before, after):
    shared_harness.run(Program(before), "assert ok", reuse=ProcessReuse.ANY_TASK)
    report = shared_harness.run(Program(after), "assert ok", reuse=ProcessReuse.ANY_TASK)
    assert report.all_passed and not report.output


@pytest.mark.parametrize("options", [{"reuse": ProcessReuse.ANY_TASK}, {"mode": ExecutionMode.ISOLATED}])
@pytest.mark.parametrize(
    ("code", "change", "check"),
    [
        ("", "import logging\nlogging.disable(50)", "import logging\nassert logging.root.isEnabledFor(50)"),
        ("", "import os\nos.path.exists = bool", "import os\nassert not os.path.exists('a')"),
        ("import numpy as np", "np.set_printoptions(1)", "assert np.get_printoptions()['precision'] == 8"),
    ],
)
def test_changes_by_tests_do_not_leak_to_another_task(shared_harness, options, code, change, check):
    assert shared_harness.run(Program(code), f"{change}\nassert 1", **options).all_passed
    assert shared_harness.run(Program(code), check, **options).all_passed


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import sys\nsys.stdin.read()", SideEffects.NONE),
        ("from sys import stdin, stdout", SideEffects.NONE),
        ("import os, sys\nos.path.join('a', 'b')", SideEffects.NONE),
        ("import math\nnode.next = None", SideEffects.NONE),
        ("open(0).read()", SideEffects.STANDARD_DESCRIPTORS),
        ("import sys\nsys.stdin.fileno()", SideEffects.STANDARD_DESCRIPTORS),
        ("open('data')", SideEffects.ANY),
        ("from sys import stdin, modules", SideEffects.ANY),
        ("from os import *", SideEffects.ANY),
        ("import os as system", SideEffects.ANY),
        ("import os\nos.chdir('..')", SideEffects.ANY),
        ("import os\nos.path.exists('solution.py')", SideEffects.ANY),
        ("import numpy\nnumpy.save('a', [1])", SideEffects.ANY),
        ("import logging\nlogging.basicConfig(filename='a')", SideEffects.ANY),
    ],
)
def test_side_effects_are_classified(code, expected):
    assert scan_requirements(code).side_effects is expected


@pytest.mark.parametrize(
    "loop",
    [
        "while n: pass",
        "for _ in iter(lambda: n, 0): pass",
        "[0 for _ in __import__('itertools').count() if n < 0] if n else 0",
        "n and any(iter(lambda: 0, 1))",
        "def g(k):\n        'doc'\n        return k and g(k - 1) + g(k - 1)\n    assert g.__doc__ == 'doc'\n    g(n * 99)",
    ],
)
@pytest.mark.parametrize("reuse", [ProcessReuse.NEVER, ProcessReuse.ANY_TASK])
def test_estimated_work_stops_each_kind_of_loop_for_each_test(shared_harness, loop, reuse):
    program, tests = Program(f"def f(n):\n    {loop}\n    return 1\n"), "assert f(1)\nassert f(0)\nassert f(1)"
    report = shared_harness.run(program, tests, limits=Limits(work=20_000), estimates_work=True, reuse=reuse)
    assert [(outcome.limit, outcome.line) for outcome in report.outcomes] == [("work", 2), (None, None), ("work", 2)]


@pytest.mark.parametrize(("iteration_count", "status"), [(9_900, "passed"), (10_300, "timeout")])
def test_each_iteration_counts_as_two_lines(shared_harness, iteration_count, status):
    program = Program("for i in range(int(input())):\n    a = i\n    b = a\n    c = b\nprint(1)")
    tests = f"__script__ = True\nassert run_script('{iteration_count}')"
    assert (
        shared_harness.run(program, tests, limits=Limits(work=20_000), estimates_work=True).outcomes[0].status == status
    )


def test_estimating_work_changes_no_outcome(shared_harness):
    for task in Random(1).sample(load_dataset("builtin"), 30):
        options = {"limits": Limits(work=100_000), "reuse": ProcessReuse.ANY_TASK}
        exact = shared_harness.run(task.program, task.tests, **options)
        estimated = shared_harness.run(task.program, task.tests, estimates_work=True, **options)
        assert [test[:5] for test in estimated.outcomes] == [test[:5] for test in exact.outcomes], task.id


def test_failing_fast_skips_the_tests_after_the_first_failure(shared_harness):
    report = shared_harness.run(Program("x = 1"), "assert x\nassert not x\nassert print(x)", fails_fast=True)
    assert [outcome.status for outcome in report.outcomes] == ["passed", "failed", "timeout"] and not report.output
