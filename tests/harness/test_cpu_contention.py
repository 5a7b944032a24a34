"""CPU contention changes no verdict."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bugforge_env.harness import ExecutionMode, Harness, Limits
from bugforge_env.task import Program

CODE = Program(
    "import time\ndef f(busy_seconds, sleep_seconds):\n    start = time.monotonic()\n"
    "    while time.monotonic() - start < busy_seconds:\n        time.sleep(0.0001)\n        sum(range(20_000))\n"
    "    time.sleep(sleep_seconds)\n    return True"
)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports how long a process waited for a core")
@pytest.mark.parametrize("mode", [ExecutionMode.DIRECT, ExecutionMode.ISOLATED])
def test_timeout_counts_running_and_sleeping_but_not_waiting(mode):
    """The first test outlasts the timeout in wall time, but gets only a seventh of the core."""

    def run_on_one_core():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # of this thread, and the processes that it starts
        with Harness() as harness:
            harness.run(CODE, "assert f(0, 0)", mode=mode)
            loop = [sys.executable, "-S", "-c", "import time\nend = time.time() + 60\nwhile time.time() < end: pass"]
            competitors = [subprocess.Popen(loop) for _ in range(6)]
            try:
                return harness.run(CODE, "assert f(0.7, 0)\nassert f(0, 30)", mode=mode, limits=Limits(seconds=0.3))
            finally:
                for process in competitors:
                    process.kill()
                    process.wait()

    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(run_on_one_core).result()
    assert [outcome.status for outcome in report.outcomes] == ["passed", "timeout"]
