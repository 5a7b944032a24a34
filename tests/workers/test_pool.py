"""The local worker pool: errors, lost workers and shutdown."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from io import StringIO
from multiprocessing.connection import Connection
from threading import Lock

import cloudpickle
import pytest

from bugforge_env.cluster import Workers, supervisor
from bugforge_env.cluster import workers as workers_module
from bugforge_env.cluster.local_backend import LocalBackend
from bugforge_env.errors import HarnessError, InputError

BUSY_DRIVER = """
import pickle
from functools import partial
from bugforge_env.cluster.local_backend import LocalBackend

job = partial(exec, "import signal; print('running', flush=True); signal.pause()")
worker, reply = LocalBackend().start_worker(0, pickle.dumps(job), oversubscribe=False)
try:
    reply.result()
except KeyboardInterrupt:
    worker.kill()
"""
COMPLETING_DRIVER = """
from io import StringIO
from bugforge_env.cluster import Workers

with Workers(StringIO, 2) as workers:
    print(sorted(workers.map([StringIO.getvalue] * 2)))
"""


def test_job_errors_propagate_and_a_fatal_job_fails_after_the_others(monkeypatch):
    monkeypatch.setattr(workers_module, "MAX_ATTEMPTS", 2)
    results = []
    with Workers(StringIO, 2) as workers:
        with pytest.raises(HarnessError, match="2 consecutive workers died on the same job"):
            results.extend(workers.map([lambda _: os._exit(1), lambda _: "a", lambda _: "b"]))
        assert sorted(results) == [(1, "a"), (2, "b")]
        with pytest.raises(InputError, match="cannot be sent"):
            list(workers.map([partial(print, Lock())]))
        with pytest.raises(ZeroDivisionError):  # the other job never finishes
            list(workers.map([lambda _: 1 / 0, lambda _: signal.pause()]))
    assert not multiprocessing.active_children()


def test_failing_startup_stops_after_max_attempts(monkeypatch):
    class ExitOnUnpickle:
        def __reduce__(self):
            return os._exit, (1,)

    monkeypatch.setattr(supervisor, "MAX_ATTEMPTS", 2)
    with Workers(ExitOnUnpickle(), 2) as workers, pytest.raises(HarnessError, match="died 2 times during startup"):
        list(workers.map([str]))


def test_worker_killed_during_a_reply_fails_that_call_and_later_calls():
    def die_during_reply():
        send = Connection._send

        def send_half(connection, buffer):
            send(connection, buffer[: len(buffer) // 2])
            os.kill(os.getpid(), signal.SIGKILL)

        Connection._send = send_half

    worker, reply = LocalBackend().start_worker(0, cloudpickle.dumps(die_during_reply), oversubscribe=False)
    assert isinstance(reply.exception(), BrokenProcessPool)
    assert isinstance(worker.send_message(b"").exception(), BrokenProcessPool)
    worker.kill()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("send_signal", "signal_number", "expected_status"),
    [(os.killpg, signal.SIGINT, 0), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
    ids=["ctrl-c", "kill"],
)
def test_busy_worker_exits_with_the_driver(send_signal, signal_number, expected_status):
    with subprocess.Popen(
        [sys.executable, "-c", BUSY_DRIVER], stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as driver:
        assert driver.stdout.readline() == b"running\n"
        send_signal(driver.pid, signal_number)
        _, stderr = driver.communicate()  # the worker inherited both pipes, so EOF means that it has exited
    assert driver.returncode == expected_status
    assert b"Traceback" not in stderr
    if signal_number == signal.SIGINT:
        assert stderr == b""  # the resource tracker would report a leaked semaphore here


def test_closed_pool_leaves_no_process_or_semaphore():
    # `run` waits for EOF on the pipes, which the workers and the resource tracker inherit.
    result = subprocess.run([sys.executable, "-c", COMPLETING_DRIVER], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[(0, ''), (1, '')]\n", "")
