"""The interface that launches test workers, web apps and command agents."""

import json
import sys

from bugforge_env.sandbox.command_protocol import WORK_DIRECTORY, AgentPermissions
from bugforge_env.sandbox.commands import run_command
from bugforge_env.sandbox.launcher import Command, SupervisorProcess, build_environment


def test_environment_inherits_only_the_named_variables(tmp_path, monkeypatch):
    for name in ("INHERITED", "OVERRIDDEN", "SECRET"):
        monkeypatch.setenv(name, "outer")
    environment = build_environment(tmp_path, tmp_path / "tmp", {"OVERRIDDEN": "inner"}, ["INHERITED", "OVERRIDDEN"])
    assert [environment.get(name) for name in ("INHERITED", "OVERRIDDEN", "SECRET")] == ["outer", "inner", None]
    assert (environment["HOME"], environment["TMPDIR"]) == (str(tmp_path), str(tmp_path / "tmp"))


def test_supervisor_runs_until_it_is_stopped_and_keeps_its_last_error_line(tmp_path):
    script = "import os, sys; sys.exit(f'first\\n{sys.stdin.read()} {os.getcwd()} {os.environ[\"NAME\"]}')"
    command = Command([sys.executable, "-S", "-c", script], {"NAME": "value"}, str(tmp_path), timeout=0.01)
    supervisor = SupervisorProcess(command)
    supervisor.send_message(b"message")
    assert supervisor.wait_for_exit() is None
    supervisor.stop()
    assert (supervisor.returncode, supervisor.read_stderr_tail()) == (1, f"message {tmp_path} value")


def test_command_has_its_working_directory_and_variables(call_on_kernel, tmp_path):
    script = "import json, os; print(json.dumps([os.getcwd(), os.environ['NAME']]))"
    result = run_command([sys.executable, "-S", "-c", script], tmp_path, "", 60, AgentPermissions(), {"NAME": "value"})
    assert (result.exit_status, json.loads(result.stdout)) == (0, [str(tmp_path / WORK_DIRECTORY), "value"])
