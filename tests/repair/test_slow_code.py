"""Slow code is never edited, and endless loops still are."""

import pytest

from bugforge_env import Program, fix
from bugforge_env.env import ProgramVariant
from bugforge_env.errors import InputError
from bugforge_env.harness import Limits, borrow_harness
from bugforge_env.repair.diagnosis import Diagnoser, MaskedProgram, PatchFilter, UserEnvironment
from bugforge_env.repair.patch_splitting import split_patch

SLEEP = "import time\ndef wait():\n    time.sleep(0.6)\n    return 1\n"


def diagnose_function(body, test):
    code = "import time\ndef f(n):\n" + "".join(f"    {line}\n" for line in body.split("\n"))
    with borrow_harness() as harness:
        diagnoser = Diagnoser(test, harness, Limits(seconds=0.3, memory_mb=128), UserEnvironment())
        return diagnoser.diagnose(Program(code))


@pytest.mark.parametrize(
    ("body", "test"),
    [
        ("end = time.time() + n\nwhile time.time() < end:\n    pass\nreturn 1", "assert f(9) == 1"),
        ("while n > 0:\n    time.sleep(0.05)\n    n -= 1\nreturn n", "assert f(99) == 0"),
        ("d = 2\nwhile d * d <= n and n % d:\n    d += 1\nreturn d * d > n", "assert f(2**61 - 1)"),
        (
            "from datetime import datetime as D\nt = D.min\nwhile t < D(n, 1, 1):\n    t += D.resolution * 10**5",
            "assert f(9) == 1",
        ),
    ],
    ids=["polling", "countdown", "trial division", "dates"],
)
def test_slow_code_blocks_the_search(body, test):
    assert "--timeout" in diagnose_function(body, test).blocking_cause


@pytest.mark.parametrize(
    "body",
    [
        "while n > 0:\n    n += 1",
        "while n != 0:\n    n -= 2",
        "seen = []\nwhile n > 0:\n    seen.append(n)",
        "while n > 0:\n    time.sleep(0.01)",
        "while True:\n    n += 1",
        "for _ in range(10**n * 10**9):\n    pass",
    ],
    ids=["diverging", "overshoot", "constant", "sleeping", "no exit", "huge range"],
)
def test_endless_loop_is_proven(body):
    diagnosis = diagnose_function(body, "assert f(7) == 0")
    assert diagnosis.report.timed_out and not diagnosis.obstacles


@pytest.mark.parametrize(
    "body", ["while n % 2:\n    n += 2", "items = [n]\nfor item in items:\n    items.append(item)"]
)
def test_loop_without_measurable_progress_is_searched_only_under_an_exact_test(body):
    assert not diagnose_function(body, "assert f(7) == 8").blocking_cause
    assert diagnose_function(body, "assert f(7) > 0").blocking_cause


def test_large_allocation_is_rerun_with_more_memory():
    assert diagnose_function("return len(bytes(n << 20)) > 0", "assert f(200)").report.all_passed
    assert "MemoryError" in diagnose_function("return len(bytes(n << 20)) > 0", "assert f(2000)").blocking_cause
    assert not diagnose_function("return len([0] * n**n)", "assert f(12) == 144").obstacles


def test_timeout_decides_whether_a_slow_test_passes():
    repair = fix(SLEEP, "assert wait() == 1", timeout=0.1)
    assert (repair.status, repair.code, repair.test_runs) == ("not-fixed", SLEEP, 0)
    assert "timeout of 0.1 s (line 3)" in repair.obstacle
    assert fix(SLEEP, "assert wait() == 1", timeout=30).status == "already-passing"


@pytest.mark.parametrize(("timeout", "is_accepted"), [(0.1, False), (30, True)])
def test_edit_that_only_shortens_a_sleep_is_dropped_from_a_patch(timeout, is_accepted):
    code = SLEEP + "def add(a, b):\n    return a - b\n"
    repaired_code = code.replace("-", "+")
    sleepless_code = repaired_code.replace("0.6", "0")
    tests = "assert add(1, 2) == 3\nassert wait() == 1"
    with borrow_harness() as harness:
        diagnoser = Diagnoser(tests, harness, Limits(seconds=timeout), UserEnvironment())
        patch_filter = PatchFilter(diagnoser, MaskedProgram(Program(code)))
        patch = ProgramVariant(
            Program(sleepless_code), harness.run(Program(sleepless_code), tests), split_patch(code, sleepless_code)
        )
        result = patch_filter.filter_patch(patch, is_untrusted=False)
    assert (result and result.program.code) == (repaired_code if is_accepted else None)
    assert ("--timeout" in patch_filter.cause) != is_accepted


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_invalid_timeout_is_refused(timeout):
    with pytest.raises(InputError, match="timeout must be above 0"):
        fix(SLEEP, "assert wait() == 1", timeout=timeout)
