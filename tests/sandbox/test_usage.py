"""The polled limits on processes and disk use."""

import subprocess

import psutil
import pytest

from bugforge_env.sandbox import usage
from bugforge_env.sandbox.limits import Limits


@pytest.fixture
def shell():
    """A shell with a child and a grandchild, which exit at the end of their standard input."""
    arguments = ["sh", "-c", "sh -c 'cat; true'; true"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"\n")
        process.stdout.read(1)
        yield psutil.Process(process.pid)


@pytest.mark.parametrize("has_children_files", {usage._HAS_CHILDREN_FILES, False})
def test_list_process_tree_finds_descendants(shell, monkeypatch, has_children_files):
    monkeypatch.setattr(usage, "_HAS_CHILDREN_FILES", has_children_files)
    [child] = shell.children()
    assert usage.list_process_tree(shell.pid) == [shell.pid, child.pid, child.children()[0].pid]


def test_process_limit_excludes_exempt_processes(shell):
    assert usage.check_process_limits(shell.pid, Limits(processes=1)) is None
    assert usage.check_process_limits(shell.pid, Limits(processes=1), exempt_count=1).kind == "processes"


def test_disk_limit_excludes_initial_bytes(tmp_path):
    (tmp_path / "file").write_bytes(bytes(2 << 20))
    assert usage.check_disk_limit(tmp_path, Limits(disk_mb=1)).kind == "disk"
    assert usage.check_disk_limit(tmp_path, Limits(disk_mb=1), initial_bytes=1 << 20) is None
