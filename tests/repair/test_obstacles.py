"""A failure that the sandbox or a missing input caused is reported, and no patch may bypass it."""

from functools import partial

import pytest

import bugforge_env
from bugforge_env import run_tests
from bugforge_env.agents import ScriptedAgent
from bugforge_env.harness import is_contained
from bugforge_env.patches import format_code_block

fix = partial(bugforge_env.fix, seconds=200)  # so that a busy machine does not reach the deadline
pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("import socket; socket.socket()", [("network", "")]),
        ("open('data.csv')", [("file", "data.csv")]),
        ("import pathlib; pathlib.Path('data.csv').exists()", [("file", "data.csv")]),
        ("import os; os.environ.get('RATE')", [("variable", "RATE")]),
        ("import subprocess; subprocess.run(['no-such-program'])", [("program", "no-such-program")]),
        ("import os; os.system('no-such-program -v')", [("program", "no-such-program")]),
        ("import shutil; shutil.which('no-such-program')", [("program", "no-such-program")]),
        ("import no_such_module", [("module", "no_such_module")]),
        ("input()", [("stdin", "")]),
        ("import glob; glob.glob('*.csv')", [("glob", "*.csv")]),
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('n'); p.parse_args()", [("arguments", "")]),
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('n'); p.parse_args([])", []),
        ("{}['RATE']", []),
        ("raise PermissionError(13, 'not yours')", []),
        ("import asyncio; asyncio.run(asyncio.sleep(0))", []),
        ("import tempfile; open(tempfile.mkdtemp() + '/data.csv')", []),
    ],
)
def test_run_tests_reports_accesses_whose_error_was_handled(statement, expected):
    code = f"def f():\n    try:\n        {statement}\n    except BaseException:\n        pass\n"
    outcome = run_tests(code, "assert f()", coverage=True).outcomes[0]
    assert list(outcome.accesses) == [(kind, resource, 3, False) for kind, resource in expected]


def test_run_tests_names_a_refused_socket_without_coverage():
    outcome = run_tests("import socket\ndef f():\n    return socket.socket()\n", "assert f()").outcomes[0]
    assert (outcome.obstacle, outcome.accesses) == ("it needs the network", ())


DOUBLE = "def double(n):\n    return n + 2\n"
DOUBLE_TESTS = "assert double(3) == 6\nassert double(5) == 10\n"
COUNT = "def count(path):\n    try:\n        return len(open(path).read())\n    except OSError:\n        return 0\n"
CONNECT = "import socket\ndef f():\n    try:\n        return bool(socket.socket())\n    except OSError:\n        return False\n"
RATE = "import os\nRATE = float(os.getenv('RATE', '0'))\n"


@pytest.fixture(autouse=True)
def user_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RATE", "0.1")
    (tmp_path / "users.txt").write_text("a")


# Each case has a correct program, and tests that a single incorrect edit would make pass.
MISSING_INPUT_CASES = {
    "network": (CONNECT, "assert f()", "the network (line 4)"),
    "file not copied": (COUNT + "def f():\n    return count('users.txt')\n", "assert f() == 1", "--include"),
    "file that a test names": (COUNT, "assert count('data.txt') == 1", "the file data.txt"),
    "file that the code names": (COUNT + "def f():\n    return count('data.txt') > 0\n", "assert f()", "data.txt"),
    "variable read on import": (RATE + "def f():\n    return RATE > 0\n", "assert f()", "variable RATE"),
    "unset variable": ("import os\ndef f():\n    return os.getenv('SHOP_MODE') == 'a'\n", "assert f()", "SHOP_MODE"),
    "arguments": ("import sys\ndef f():\n    return len(sys.argv) > 1\n", "assert f()", "command-line arguments"),
    "stdin": ("import sys\ndef f():\n    return len(sys.stdin.read()) > 0\n", "assert f()", "standard input"),
    "program": ("import shutil\ndef f():\n    return shutil.which('zzconv') is not None\n", "assert f()", "zzconv"),
    "library": ("try:\n    import zzlib\nexcept ImportError:\n    zzlib = None\ndef f():\n    return zzlib is not None\n", "assert f()", "zzlib"),
    "file that fills a global": ("ROWS = []\nROWS.extend(open('users.txt'))\ndef f():\n    return len(ROWS)\n", "assert f() == 1", "users.txt"),
    "file checked without an exception": ("import os\ndef f():\n    return os.access('users.txt', 4)\n", "assert f()", "users.txt"),
    "glob": ("import pathlib\ndef f():\n    return len([*pathlib.Path().glob('*.txt')])\n", "assert f() == 1", "*.txt"),
    "input that an unnamed function reads": ("K = int(input())\ndef f():\n    return K\n", "def check(candidate):\n    assert candidate() == 1", "standard input"),
    "input that a function reads": ("K = int(input())\ndef double(n):\n    return n * K\n", DOUBLE_TESTS, "standard input"),
}  # fmt: skip


@pytest.mark.parametrize(("code", "tests", "cause"), MISSING_INPUT_CASES.values(), ids=MISSING_INPUT_CASES)
def test_fix_names_a_missing_input_and_changes_nothing(code, tests, cause):
    repair = fix(code, tests, "heuristic", max_runs=25)
    assert (repair.status, repair.code) == ("not-fixed", code)
    assert cause in repair.obstacle


REPAIRABLE_CASES = {
    "wrong fallback": (COUNT.replace("return 0", "return 1"), "assert count('data.txt') == 0", "return 0"),
    "unrelated variable": (RATE + DOUBLE, DOUBLE_TESTS, RATE),
    "unrelated load failure": (RATE + "N = [1, 2][2]\n", "assert N == 2", RATE),
    "optional variable": ("import os\ndef f(n):\n    return n - int(os.getenv('STEP', '5'))\n", "assert f(1) == 6", "n + int"),
    "variable that the test unsets": ("import os\ndef f():\n    return os.getenv('RATE', 8)\n", "import os\nos.environ.pop('RATE', 0)\nassert f() == 9", "9"),
    "optional file": (COUNT + "def f(n):\n    return count('extra.txt') - n\n", "assert f(7) == 7", COUNT),
    "optional library": ("try:\n    import zzjson as json\nexcept ImportError:\n    import json\ndef f():\n    return json.loads('1') - 1\n", "assert f() == 2", "+ 1"),
}  # fmt: skip


@pytest.mark.parametrize(("code", "tests", "expected"), REPAIRABLE_CASES.values(), ids=REPAIRABLE_CASES)
def test_fix_repairs_a_bug_beside_a_handled_access(code, tests, expected):
    repair = fix(code, tests, "heuristic", max_runs=25)
    assert (repair.status, repair.obstacle) == ("fixed", "")
    assert expected in repair.code


def fix_with_reply(code, tests, reply):
    return fix(code, tests, "heuristic", max_runs=1, llm=ScriptedAgent(lambda _: format_code_block(reply)))


def test_llm_may_repair_a_misspelled_import_but_not_replace_a_library():
    correct = "import math\ndef f(x):\n    return math.sqrt(x)\n"
    assert fix_with_reply(correct.replace("math", "maths"), "assert f(4) == 2", correct).code == correct
    rejected = fix_with_reply(correct.replace("math", "zzmath"), "assert f(4) == 2", correct)
    assert (rejected.status, rejected.test_runs) == ("not-fixed", 0)
    assert "zzmath, which is not installed" in rejected.obstacle


def test_patch_is_rejected_if_it_bypasses_an_obstacle_that_a_bug_hid():
    code = CONNECT.replace("f():\n", "f():\n    assert 1 > 2\n")
    repair = fix_with_reply(code, "assert f()", code.replace("1 > 2", "1 < 2").replace("False", "True"))
    assert repair.status == "not-fixed"
    assert "the network" in repair.obstacle
