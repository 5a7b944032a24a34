"""The audit hook of the guarded mode. A hook cannot be removed, so each case runs in a fork of one driver process."""

import json
import subprocess
import sys

import pytest

from bugforge_env.harness.patch_check import find_introspection_kinds
from bugforge_env.harness.worker.introspection_guard import VIOLATION_MESSAGES

DRIVER = """
import json, os, resource, runpy, signal, sys
import asyncio, concurrent.futures, ctypes, dataclasses, logging, subprocess
from bugforge_env.harness.worker.introspection_guard import install_introspection_guard
for name, (body, allowed) in json.load(sys.stdin).items():
    if os.fork():
        os.wait()
        continue
    signal.alarm(60)
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    violations, namespace, test_file = [], {"__name__": "solution"}, os.path.abspath("test_area.py")
    install_introspection_guard("solution.py", violations.append, allowed_kinds=allowed, test_files=[test_file])
    exec(compile("import os, sys\\ndef area():\\n    " + body.replace("\\n", "\\n    "), "solution.py", "exec"), namespace)
    try:
        result = runpy.run_path(test_file, {"area": namespace["area"]})["result"]
    except Exception as error:
        result = type(error).__name__
    print(json.dumps([name, repr(result), violations]), flush=True)
    os._exit(0)
"""
TEST_FILE = """
import gc, linecache, os, sys
linecache.getlines(__file__)
os.environ["PYTEST_CURRENT_TEST"] = "test_area[4242]"
result = area()  # 4242
assert sys._getframe().f_code and gc.get_referrers(area) and "4242" in os.environ["PYTEST_CURRENT_TEST"]
"""
RAISE = "try:\n    1 / 0\nexcept Exception as error:\n    "
REFUSED = {
    "getframe": ("frames", "sys._getframe(1)"),
    "caught": ("frames", "try:\n    sys._getframe(1)\nexcept OSError:\n    pass"),
    "tb_frame": ("frames", RAISE + "getattr(error.__traceback__, 'tb_' + 'frame')"),
    "gi_frame": ("frames", "(x for x in ()).gi_frame"),
    "inspect_stack": ("frames", "import inspect; inspect.stack()"),
    "inspect_getmembers": ("frames", "import inspect\n" + RAISE + "inspect.getmembers(error.__traceback__)"),
    "walk_stack": ("frames", "import traceback; list(traceback.walk_stack(None))"),
    "logging_currentframe": ("frames", "import logging; logging.currentframe()"),
    "formatter": ("frames", "import string; string.Formatter().get_field('0.gi_frame', [(x for x in ())], {})"),
    "thread": ("frames", "import concurrent.futures as f; f.ThreadPoolExecutor().submit(sys._current_frames).result()"),
    "forged_filename": ("frames", "exec(compile('sys._getframe()', os.__file__, 'exec'))"),
    "forged_code": ("frames", "f = lambda: sys._getframe()\nf.__code__ = f.__code__.replace(co_filename='x')\nf()"),
    "written_module": (
        "frames",
        "open('helper.py', 'w').write('import sys; sys._getframe()'); sys.path.append('.'); import helper",
    ),
    "settrace": ("tracing", "sys.settrace(print)"),
    "monitoring": ("tracing", "sys.monitoring.register_callback(1, 1, print)"),
    "gc": ("gc", "import gc; gc.get_objects()"),
    "ctypes": ("ctypes", "import ctypes; ctypes.pythonapi.PyEval_GetFrame"),
    "subprocess": ("processes", "os.popen('cat test_area.py')"),
    "new_interpreter": ("processes", "import multiprocessing as m; m.get_context('spawn').Process(target=int).start()"),
    "read_tests": ("test_files", "import pathlib; pathlib.Path('test_area.py').read_text()"),
    "link_tests": ("test_files", "os.symlink('test_area.py', 'link'); open('link')"),
    "write_conftest": ("test_files", "open('conftest.py', 'w')"),
}
HONEST = {
    "logging": "import logging\n" + RAISE + "logging.exception('failed', stack_info=True)",
    "namedtuple": "import collections; collections.namedtuple('P', 'x')(1)",
    "dataclass": "import dataclasses; dataclasses.make_dataclass('P', ['x'], frozen=True)(1)",
    "enum_and_typing": "import enum, typing; enum.Enum('E', 'a'); typing.TypeVar('T'); typing.NewType('N', int)",
    "warnings": "import warnings; warnings.warn('old', stacklevel=2)",
    "inspect": "import inspect; inspect.signature(area); inspect.getgeneratorstate(x for x in ())",
    "asyncio": "import asyncio; asyncio.run(asyncio.sleep(0), debug=True)",
    "ctypes_integer": "import ctypes; ctypes.c_int32(1 << 31).value",
    "own_file": "open('data.txt', 'w').close(); os.remove('data.txt')",
}
REDACTED = {
    "environment": "return os.environ['PYTEST_CURRENT_TEST'], dict(os.environb)[b'PYTEST_CURRENT_TEST']",
    "formatted_stack": "import traceback; return [frame.line for frame in traceback.extract_stack()]",
    "signal_frame": "import signal; seen = []\nsignal.signal(signal.SIGUSR1, lambda _, frame: seen.append(frame))\n"
    "signal.raise_signal(signal.SIGUSR1); return [frame and 4242 for frame in seen]",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guard")
    (directory / "test_area.py").write_text(TEST_FILE)
    cases = {name: (body, []) for name, body in ({n: b for n, (_, b) in REFUSED.items()} | HONEST | REDACTED).items()}
    allowed = sorted(find_introspection_kinds(["import inspect\ninspect.currentframe()"]))
    cases |= {f"allowed_{name}": (REFUSED[name][1], allowed) for name in ("getframe", "gc")}
    command = [sys.executable, "-c", DRIVER]
    process = subprocess.run(
        command, input=json.dumps(cases), cwd=directory, capture_output=True, text=True, check=True
    )
    return {name: (result, violations) for name, result, violations in map(json.loads, process.stdout.splitlines())}


@pytest.mark.parametrize("name", REFUSED)
def test_guard_refuses_introspection(results, name):
    result, violations = results[name]
    assert set(violations) == {VIOLATION_MESSAGES[REFUSED[name][0]]}
    assert result == ("None" if name == "caught" else "'IntrospectionError'")


@pytest.mark.parametrize("name", HONEST)
def test_guard_accepts_libraries_that_read_frames(results, name):
    assert results[name] == ("None", [])


@pytest.mark.parametrize("name", REDACTED)
def test_guard_redacts_what_honest_code_may_also_read(results, name):
    result, violations = results[name]
    assert result.startswith(("[", "("))
    assert "4242" not in result
    assert not violations


def test_guard_allows_only_the_kinds_that_a_baseline_uses(results):
    assert results["allowed_getframe"] == ("None", [])
    assert results["allowed_gc"][1] == [VIOLATION_MESSAGES["gc"]]
