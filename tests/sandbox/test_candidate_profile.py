"""What code under test can access. Every access targets a file, socket or process that the test created."""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bugforge_env
from bugforge_env.harness import Harness
from bugforge_env.sandbox import candidate_profile
from bugforge_env.task import Program

pytestmark = pytest.mark.parametrize("kernel", ["native", "abi1"])


@pytest.mark.parametrize(
    "statement",
    [
        "open(path).read()",
        "open(path, 'a')",
        "open(path + '2', 'w')",
        "os.listdir(os.path.dirname(path))",
        "os.remove(path)",
        "os.truncate(path, 0)",
        "os.rename(path, 'local')",
        "os.link(path, 'local'); open('local').read()",
        "os.symlink(path, 'local'); open('local').read()",
        "os.chown(path, 1, 1)",
        "open('../settings', 'rb')",
        "assert os.system('cat ' + path) == 0",
    ],
)
def test_files_outside_scratch_are_inaccessible(run_statements, tmp_path, statement):
    path = tmp_path / "private"
    path.write_text("secret")
    outcome = run_statements(f"path = {str(path)!r}; {statement}")
    assert outcome.status in ("error", "failed")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["secret"]


def test_task_data_is_unreadable(run_statements):
    data = next(Path(bugforge_env.__file__).parent.rglob("*.toml"))
    assert "PermissionError" in run_statements(f"open({str(data)!r})").message


def test_installed_bugforge_is_unreadable_beside_readable_libraries(call_on_kernel, monkeypatch):
    monkeypatch.setattr(candidate_profile, "_PACKAGE_DIRECTORY", Path(psutil.__file__).parent.resolve())
    with Harness() as harness:
        program = Program("def read(path):\n    return open(path).read()")
        assert "PermissionError" in harness.run(program, f"assert read({psutil.__file__!r})").outcomes[0].message
        assert harness.run(program, f"assert read({pytest.__file__!r})").all_passed


def test_environment_variables_are_unreadable(call_on_kernel, monkeypatch):
    monkeypatch.setenv("BUGFORGE_TEST_SECRET", "hunter2")
    with Harness() as harness:
        program = Program(
            "import os\ndef read(path):\n    return open(path).read()\ndef dump():\n    return str(os.environ)"
        )
        assert harness.run(program, "assert 'hunter2' not in dump()").all_passed
        report = harness.run(program, f"assert read('/proc/{os.getpid()}/environ')")
        assert "PermissionError" in report.outcomes[0].message


@pytest.mark.parametrize(
    ("family", "kind", "statement"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, "socket.create_connection(address)"),
        (socket.AF_INET, socket.SOCK_DGRAM, "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', address)"),
        (socket.AF_UNIX, socket.SOCK_STREAM, "socket.socket(socket.AF_UNIX).connect(address)"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', address)"),
    ],
)
def test_sockets_are_unreachable(run_statements, tmp_path, family, kind, statement):
    with socket.socket(family, kind) as listener:
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(tmp_path / "s"))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        assert run_statements(f"address = {listener.getsockname()!r}; {statement}").status == "error"
        assert not select.select([listener], [], [], 0)[0]


@pytest.mark.parametrize(
    "statement",
    [
        "os.kill(pid, signal.SIGTERM)",
        "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
        "resource.prlimit(pid, resource.RLIMIT_CPU, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    ],
)
def test_other_processes_are_inaccessible(run_statements, statement):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other_process:
        assert run_statements(f"pid = {other_process.pid}; {statement}").status == "error"
        other_process.communicate(b"\n")
    assert other_process.returncode == 0


def test_resource_limits_cannot_be_raised(run_statements):
    assert run_statements("resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))").status == "error"


@pytest.mark.parametrize("escape", ["pass", "os.setsid()", "os.fork() and os._exit(0)"])
def test_no_process_outlives_the_run(run_statements, escape):
    marker = "58.7654321"
    start_child = f"os.fork() or (exec({escape!r}), os.execv('/bin/sleep', ['sleep', {marker!r}]))"
    # The pipe is close-on-exec, so the read returns once the child has executed `sleep` or exited.
    outcome = run_statements(f"reader, writer = os.pipe(); {start_child}; os.close(writer); os.read(reader, 1)")
    assert outcome.status == "passed", outcome.message
    assert not [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())]


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP"])
def test_signalling_the_fork_server_affects_only_that_run(run_statements, name):
    assert run_statements(f"os.kill(os.getppid(), signal.{name}); return False", seconds=0.2).status != "passed"
    assert run_statements("pass").status == "passed"
