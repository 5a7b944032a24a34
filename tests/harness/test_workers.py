"""Workers isolate runs from each other, recover from being killed, and leave no process or file behind."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from polling import wait_until

from bugforge_env import run_tests
from bugforge_env.errors import HarnessError
from bugforge_env.harness import Harness, Limits, ProcessReuse
from bugforge_env.harness import harness as harness_module
from bugforge_env.harness.forking_worker import ForkingWorker
from bugforge_env.harness.requirements import _STATELESS_MODULES, HEAVY_MODULES, scan_requirements
from bugforge_env.harness.spawning_worker import SpawningWorker
from bugforge_env.task import Program

STATELESS_MODULES = sorted(_STATELESS_MODULES - {"__future__", "os", "sys"})


@pytest.fixture
def new_harness():
    with Harness() as harness:
        yield harness


@pytest.fixture(scope="module")
def preloaded_harness():
    """A harness that has preloaded every stateless module, so that none restarts its workers."""
    with Harness() as harness:
        for modules in (set(STATELESS_MODULES) - HEAVY_MODULES, STATELESS_MODULES):
            harness.run(Program(f"import {', '.join(sorted(modules))}"), "assert True")
        yield harness


def list_descendants():
    return set(psutil.Process().children(recursive=True))


def wait_for_idle_worker(ignored_processes):
    """Return the supervisor, fork server and runner of the only worker, once the fork server has forked the runner."""

    def find_processes():
        for supervisor in set(psutil.Process().children()) - ignored_processes:
            with suppress(psutil.NoSuchProcess):
                processes = [supervisor, *supervisor.children(recursive=True)]
                return (
                    len(processes) == 3
                    and all(map(is_alive, processes))
                    and not ignored_processes & set(processes)
                    and processes
                )
        return None

    return wait_until(find_processes)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("reuse", ProcessReuse)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("left = 1", "ok = 'left' not in dir()"),
        ("import math\nalias = math\nalias.pi = 3", "import math\nok = math.pi > 3"),
        ("import math\nmath.extra = 1", "import math\nok = 'extra' not in dir(math)"),
        ("import math\ndel math.e", "import math\nok = math.e"),
        ("import builtins\nbuiltins.max = min", "ok = max(1, 2) == 2"),
        (
            "from collections import Counter\nCounter.total = None",
            "from collections import Counter\nok = Counter.total",
        ),
        ("import sys\nsys.setrecursionlimit(99)", "def f(n): return n < 1 or f(n - 1)\nok = f(900)"),
        ("import random\nrandom.seed(1)", "import random\nok = random.random() != random.Random(1).random()"),
        ("import decimal\ndecimal.getcontext().prec = 2", "import decimal\nok = decimal.getcontext().prec > 2"),
        ("open('left', 'w')", "import os\nok = not os.path.exists('left')"),
        ("import os\nos.mkdir('d', 0)", "import os\nok = not os.path.exists('d')"),
    ],
)
def test_state_does_not_leak_to_the_next_run(preloaded_harness, before, after, reuse):
    for code in ("ok = 1", after, before):
        preloaded_harness.run(Program(code), "assert ok", reuse=reuse)
    assert preloaded_harness.run(Program(after), "assert ok", reuse=reuse).all_passed


def test_process_is_reused_only_when_requested(new_harness):
    existing_processes = list_descendants()
    new_harness.run(Program("x = 1"), "assert x", reuse=ProcessReuse.SAME_TASK)
    *_, runner = wait_for_idle_worker(existing_processes)
    new_harness.run(Program("x = 1"), "assert x", reuse=ProcessReuse.SAME_TASK)
    assert is_alive(runner)
    new_harness.run(Program("x = 1"), "assert x")
    assert not is_alive(runner)


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        *((f"import {name}\nfrom {name} import *", "assert 1") for name in STATELESS_MODULES),
        ("import collections\ntop = collections.Counter('aab').most_common(1)", "assert top"),
        ("import random\nrandom.seed('text')", "assert 1"),
        ("import dataclasses\n@dataclasses.dataclass\nclass A:\n    a: 'int'", "assert dataclasses.asdict(A(1))"),
        ("x = 1", ">>> x\n1"),
    ],
)
def test_lazy_initialization_of_a_library_keeps_the_process_reusable(preloaded_harness, code, tests):
    assert preloaded_harness.run(Program(code), tests, reuse=ProcessReuse.SAME_TASK).all_passed
    is_heavy = not HEAVY_MODULES.isdisjoint(scan_requirements(code).preloaded_modules)
    assert preloaded_harness._workers[is_heavy, False, False, False]._reuse_key is not None


def test_code_cannot_import_the_modules_of_the_worker(harness):
    tests = "import sys\nassert not [name for name in sys.modules if name.startswith('bugforge_env')]\nassert not can_import()"
    code = "def can_import():\n    try:\n        return __import__('bugforge_env.harness.worker.protocol')\n    except (ImportError, OSError):\n        return False"
    assert harness.run(Program(code), tests).all_passed


def test_earlier_tests_are_not_in_a_later_candidates_memory(harness):
    # The pattern is split so that the search does not find itself.
    search = """
import gc, mmap, re, sys
def found():
    frame, pending, seen = sys._getframe(), [], set()
    while frame := frame.f_back:
        pending += frame.f_locals.values()
    while pending:
        item = pending.pop()
        if id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, (bytes, mmap.mmap)) and re.search(b"hidden-v[a]lue", item[:1_000_000]):
                return True
            pending += gc.get_referents(item)
"""
    assert harness.run(Program(search), "assert found(), 'hidden-value'").all_passed
    assert harness.run(Program(search), "assert not found()").all_passed


def test_file_written_by_a_reused_process_is_removed(harness):
    harness.run(Program("getattr(print.__self__, 'op' + 'en')('left', 'w')"), "assert 1", reuse=ProcessReuse.SAME_TASK)
    assert harness.run(Program("import os"), "assert not os.path.exists('left')").all_passed


@pytest.mark.parametrize("process_index", range(3), ids=["supervisor", "fork server", "runner"])
def test_killing_a_worker_process_changes_no_verdict(new_harness, process_index):
    existing_processes = list_descendants()
    assert new_harness.run(Program("x = 1"), "assert x").all_passed
    wait_for_idle_worker(existing_processes)[process_index].kill()
    assert new_harness.run(Program("x = 1"), "assert x").all_passed


def test_killing_an_idle_runner_does_not_shift_later_exit_statuses(new_harness):
    existing_processes = list_descendants()
    assert new_harness.run(Program("x = 1"), "assert x").all_passed
    *_, runner = wait_for_idle_worker(existing_processes)
    runner.kill()
    wait_for_idle_worker(existing_processes | {runner})
    for status in range(3, 9):
        report = new_harness.run(Program(f"import os\nos._exit({status})"), "assert x")
        assert f"status {status}" in report.outcomes[0].message


def test_worker_that_is_killed_at_start_up_is_restarted(new_harness, monkeypatch):
    launch_supervisor, should_kill = ForkingWorker._launch_supervisor, [True, True, False]

    def launch_and_kill(*arguments, **options):
        supervisor = launch_supervisor(*arguments, **options)
        if should_kill.pop(0):
            supervisor.kill()
        return supervisor

    monkeypatch.setattr(ForkingWorker, "_launch_supervisor", launch_and_kill)
    assert new_harness.run(Program("x = 1"), "assert x").all_passed and not should_kill


def test_worker_that_cannot_start_raises_harness_error(new_harness, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with pytest.raises(HarnessError, match="did not start"):
        new_harness.run(Program("x = 1"), "assert x")


def test_threads_get_their_own_results():
    def get_actual_value(n):
        return run_tests(f"x = {n}", "assert x is None").outcomes[0].actual

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get_actual_value, range(100))) == [str(n) for n in range(100)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_caller_starts_its_own_worker():
    assert run_tests("x = 1", "assert x").all_passed
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(run_tests, ("x = 0", "assert x")).passed == 0
    assert run_tests("x = 1", "assert x").all_passed


def test_killed_caller_leaves_no_process_or_file(tmp_path):
    script = "from bugforge_env import run_tests; run_tests('open(\"up\", \"w\")\\nwhile 1: pass', 'assert 1')"
    caller = psutil.Popen([sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)})
    wait_until(lambda: list(tmp_path.glob("*/scratch/up")) or caller.poll() is not None)
    descendants = caller.children(recursive=True)
    caller.kill()
    caller.wait()
    wait_until(lambda: not any(map(is_alive, descendants)))
    assert len(descendants) == 3
    assert not list(tmp_path.iterdir())


def test_spawning_worker_recovers_from_a_crash_and_a_timeout(new_harness, monkeypatch):
    monkeypatch.setattr(harness_module, "_DEFAULT_WORKER_CLASS", SpawningWorker)
    program = Program("import os\ndef f(n):\n    return [int, os.abort, lambda: sum(range(10**12))][n]()")
    report = new_harness.run(program, "assert f(1)\nassert f(2)\nassert f(0) == 0", limits=Limits(seconds=0.2))
    assert [outcome.status for outcome in report.outcomes] == ["error", "timeout", "passed"]


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, bugforge_env; print(*{'torch', 'transformers', 'streamlit'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
