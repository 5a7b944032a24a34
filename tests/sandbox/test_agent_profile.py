"""What a command agent can read and change of the user's files."""

import json
import os
import sys

import pytest

from bugforge_env.sandbox.commands import AgentPermissions, run_command
from bugforge_env.sandbox.env_files import is_env_file

SCRIPT = """
import fcntl, json, os, subprocess, sys
succeeded = []
for statement in json.load(sys.stdin):
    try:
        exec(statement)
        succeeded.append(statement)
    except (OSError, subprocess.CalledProcessError):
        pass
print(json.dumps(succeeded))
"""


@pytest.fixture
def filter_allowed(call_on_kernel, tmp_path_factory):
    """Run statements in a command agent, and return those that succeed."""

    def run_in_agent(statements, permissions):
        directory = tmp_path_factory.mktemp("agent")
        result = run_command([sys.executable, "-c", SCRIPT], directory, json.dumps(statements), 60, permissions)
        assert result.exit_status == 0, result.stderr
        return json.loads(result.stdout)

    return run_in_agent


def create_files(root, *names):
    """Create the files `names` under `root`, and return a statement that opens each."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text")
    return [f"open({str(root / name)!r})" for name in names]


def test_attributes_change_only_in_writable_paths(filter_allowed, tmp_path):
    create_files(tmp_path, "private", "readable/file", "settings/token")
    private, readable, token = (str(tmp_path / name) for name in ("private", "readable/file", "settings/token"))
    allowed = [
        "open('script', 'w').write('#!/bin/sh'); subprocess.run('chmod +x script && ./script', shell=True, check=True)",
        "os.utime('script', (1, 2)); assert os.stat('script').st_mtime == 2",
        "os.chmod(os.environ['HOME'], 0o700)",
        f"os.chmod({token!r}, 0o600)",
    ]
    denied = [
        f"os.chmod({private!r}, 0o666)",
        f"os.utime({private!r}, (1, 1))",
        f"os.chown({private!r}, -1, os.getgid())",
        f"os.setxattr({private!r}, 'user.name', b'value')",
        f"os.symlink({private!r}, 'link'); os.chmod('link', 0o666)",
        f"os.link({readable!r}, 'hard'); os.chmod('hard', 0o666)",
        f"os.fchmod(os.open({readable!r}, os.O_RDONLY), 0o666)",
        f"fcntl.ioctl(open({readable!r}), 0x40086602, fcntl.ioctl(open({readable!r}), 0x80086601, bytes(8)))",  # chattr
        "os.chmod('..', 0o777)",
    ]
    change_times = [os.lstat(path).st_ctime_ns for path in (private, readable)]
    permissions = AgentPermissions(readable=[str(tmp_path / "readable")], writable=[str(tmp_path / "settings")])
    assert filter_allowed(allowed + denied, permissions) == allowed
    assert [os.lstat(path).st_ctime_ns for path in (private, readable)] == change_times
    assert os.lstat(token).st_mode & 0o777 == 0o600


def test_only_installed_packages_beside_a_bin_on_path_are_readable(filter_allowed, tmp_path, monkeypatch):
    packages = ["lib/libtool.so.1", "lib/node_modules/tool/index.js", "lib/python3.12/site-packages/tool.py"]
    allowed = create_files(tmp_path, "bin/tool", *packages)
    denied = create_files(tmp_path, "lib/solution.py", "lib/app/secrets.yml", "libexec/notes", "bin/.env")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    assert filter_allowed(allowed + denied, AgentPermissions()) == allowed


@pytest.mark.parametrize(("working_directory", "expected"), [("elsewhere", "text"), ("tool", "")])
def test_command_reads_its_own_lib_unless_it_is_in_the_users_project(
    call_on_kernel, tmp_path, monkeypatch, working_directory, expected
):
    create_files(tmp_path, "tool/lib/data", "tool/bin/tool", "elsewhere/file", "agent/file")
    (program := tmp_path / "tool/bin/tool").write_text(f"#!/bin/sh\ncat {tmp_path}/tool/lib/data")
    program.chmod(0o755)
    monkeypatch.chdir(tmp_path / working_directory)
    assert run_command([str(program)], tmp_path / "agent", "", 60, AgentPermissions()).stdout == expected


def test_env_files_are_unreadable_unless_named(filter_allowed, tmp_path):
    allowed = create_files(tmp_path, "read/code.py", "read/.env.example", "read/named/.env", "write/settings")
    denied = create_files(tmp_path, "read/.env", "read/deep/.env.local", "write/.env")
    denied.append(f"os.rename({str(tmp_path / 'write/.env')!r}, 'moved')")
    readable = [str(tmp_path / "read"), str(tmp_path / "read/named/.env")]
    assert (
        filter_allowed(allowed + denied, AgentPermissions(readable=readable, writable=[str(tmp_path / "write")]))
        == allowed
    )


def test_env_files_are_recognized_but_their_templates_are_not():
    secrets = [".env", ".ENV", ".env.local", ".env.production", "prod.env", ".envrc", ".env-staging", ".flaskenv"]
    others = [".env.example", ".env.local.sample", "env", "env.py", ".environment", "pyvenv.cfg"]
    assert list(filter(is_env_file, secrets + others)) == secrets
