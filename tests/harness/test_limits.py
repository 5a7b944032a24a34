"""A hang, a crash or an exceeded limit in one test fails only that test."""

import pytest

from bugforge_env import run_tests
from bugforge_env.errors import InputError
from bugforge_env.harness import Limits

SHORT_TIMEOUT_LIMITS = Limits(seconds=0.3, memory_mb=256, processes=16, disk_mb=8)
LONG_TIMEOUT_LIMITS = Limits(seconds=10, memory_mb=256, processes=16, disk_mb=8)
SUITES = {
    "script": "seen = [f(1)]\nassert seen == [1]\nseen.append(2)\nassert f(0) == 0\nassert seen == [1, f(2)]",
    "unittest": "import unittest\nclass T(unittest.TestCase):\n"
    + "".join(f"    def test_{i}(self): self.assertEqual(f({n}), {n})\n" for i, n in enumerate((1, 0, 2))),
    "pytest": "import pytest\n@pytest.mark.parametrize('n', [1, 0, 2])\ndef test_f(n): assert f(n) == n",
    "doctest": ">>> f(1)\n1\n>>> f(0)\n0\n>>> f(2)\n2",
}
FAULTS = {
    "loop": ("while True: pass", "timeout"),
    "sleep": ("time.sleep(30)", "timeout"),
    "swallowed timeout": ("try: time.sleep(30)\n        except BaseException: pass", "timeout"),
    "blocked signals": ("signal.pthread_sigmask(0, signal.valid_signals()); time.sleep(30)", "timeout"),
    "loop in C": ("sum(range(10 ** 12))", "timeout"),
    "crash": ("ctypes.string_at(0)", "error"),
    "abort": ("os.abort()", "error"),
    "exit": ("os._exit(0)", "error"),
    "memory": ("bytearray(2 ** 29)", "error"),
    "shared memory": (
        "m = mmap.mmap(-1, 2 ** 29); [m.write(b'x' * 2 ** 20) for _ in range(512)]; time.sleep(30)",
        "error",
    ),
    "processes": ("[os.fork() or (time.sleep(5), os._exit(0)) for _ in range(30)]; time.sleep(30)", "error"),
    "disk": ("[open(str(i), 'w').write('x' * 2 ** 20) for i in range(20)]; time.sleep(30)", "error"),
    "memory that stays full": ("while True: f.__dict__[len(f.__dict__)] = bytearray(10 ** 5)", "error"),
    "recursion": ("f(0)", "error"),
    "closes descriptors": ("os.closerange(0, 999); 1 / 0", "error"),
    "hostile exception": ("raise type('E', (Exception,), {'__str__': lambda s: 1 / 0})", "error"),
}


def make_code(statement):
    return f"import ctypes, mmap, os, signal, time\ndef f(n):\n    if n == 0:\n        {statement}\n    return bytes(10 ** 6) and n\n"


def list_statuses(report):
    return [outcome.status for outcome in report.outcomes]


@pytest.mark.parametrize(
    ("name", "suite"),
    [(name, "script") for name in FAULTS]
    + [
        (name, suite) for name in ("loop", "loop in C", "crash", "memory that stays full") for suite in list(SUITES)[1:]
    ],
)
def test_fault_fails_only_one_test(name, suite):
    statement, status = FAULTS[name]
    report = run_tests(
        make_code(statement), SUITES[suite], limits=SHORT_TIMEOUT_LIMITS if status == "timeout" else LONG_TIMEOUT_LIMITS
    )
    assert list_statuses(report) == ["passed", status, "passed"], report


def test_timeout_reports_its_line():
    assert run_tests(make_code("while True: pass"), SUITES["script"], limits=SHORT_TIMEOUT_LIMITS).error_line == 4


def test_running_thread_does_not_block_the_end_of_the_run():
    code = "import threading, time\nthreading.Thread(target=time.sleep, args=(600,)).start()"
    assert run_tests(code, "assert True").all_passed


def test_total_timeout_fails_the_remaining_tests():
    tests = "assert f(1)\n" + "assert f(0)\n" * 500
    report = run_tests(make_code("time.sleep(30)"), tests, limits=Limits(seconds=0.2, total_seconds=0.5))
    assert list_statuses(report) == ["passed"] + ["timeout"] * 500


def test_line_limit_is_exact():
    code, tests = "def f(n):\n    for _ in range(n): pass\n    return n", "assert f(5)\nassert f(50)"
    line_count = run_tests(code, tests, coverage=True).max_executed_lines
    assert list_statuses(run_tests(code, tests, limits=Limits(work=line_count))) == ["passed", "passed"]
    assert list_statuses(run_tests(code, tests, limits=Limits(work=line_count - 1))) == ["passed", "timeout"]


def test_library_import_does_not_count_toward_the_timeout():
    assert run_tests("from matplotlib import figure", "assert figure", limits=Limits(seconds=0.05)).all_passed


def test_output_is_truncated_at_the_limit():
    report = run_tests("for _ in range(10_000): print('x' * 999)", "assert True", limits=Limits(output_chars=50))
    assert (report.all_passed, report.output) == (True, "x" * 50)


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_limits_must_be_positive(value):
    with pytest.raises(InputError, match="seconds"):
        Limits(seconds=value)


@pytest.mark.parametrize(
    "loop",
    [
        "while True: pass",
        "return sum(1 for _ in iter(int, 1))",
        "return [0 for _ in iter(int, 1) if False]",
        "while True:\n        try:\n            while True: pass\n        except BaseException:\n            pass",
    ],
)
def test_line_limit_stops_one_line_loops_and_loops_that_catch_every_exception(loop):
    report = run_tests(f"def f():\n    {loop}\n", "assert f()\nassert True", limits=Limits(work=500))
    assert "work budget" in report.outcomes[0].message and report.outcomes[1].status == "passed"
