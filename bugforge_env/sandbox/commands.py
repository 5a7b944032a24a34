"""Runs a user's command under the "agent" profile, and kills every process that it starts."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bugforge_env.errors import HarnessError, InputError
from bugforge_env.sandbox import command_supervisor
from bugforge_env.sandbox.command_protocol import (
    EXIT_STATUS_FILE,
    HOME_DIRECTORY,
    STDERR_FILE,
    STDIN_FILE,
    STDOUT_FILE,
    TEMP_DIRECTORY,
    WORK_DIRECTORY,
    AgentPermissions,
)
from bugforge_env.sandbox.launcher import Command, SupervisorProcess, build_environment, make_module_command
from bugforge_env.sandbox.support import describe_missing_sandbox, is_contained

__all__ = ["HOME_DIRECTORY", "WORK_DIRECTORY", "AgentPermissions", "CommandResult", "read_tail", "run_command"]

_MAX_OUTPUT_BYTES = 200_000
_INHERITED_VARIABLES = ("PATH", "LANG", "LC_ALL")


class CommandResult(NamedTuple):
    exit_status: int | None
    """None if the command timed out."""
    stdout: str
    stderr: str


def run_command(
    arguments: Sequence[str],
    directory: Path,
    stdin: str,
    timeout: float,
    permissions: AgentPermissions,
    variables: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run a command in the sandbox, and return its exit status and output.

    Args:
        arguments: The program and its arguments.
        directory: Holds the command's working, home and temporary directories. It must be dedicated to this command,
            because it is removed if the caller dies.
        stdin: The command's standard input.
        timeout: The number of seconds after which the command is killed.
        permissions: The additional paths and environment variables that the command may use.
        variables: Environment variables to set.

    Raises:
        InputError: The system has no sandbox, and `permissions.allow_uncontained` is false.
        HarnessError: The command could not be started.
    """
    if not (is_contained() or permissions.allow_uncontained):
        raise InputError(describe_missing_sandbox("a command agent"))
    for name in (WORK_DIRECTORY, HOME_DIRECTORY, TEMP_DIRECTORY):
        (directory / name).mkdir(exist_ok=True)
    (directory / STDIN_FILE).write_text(stdin, encoding="utf-8", errors="replace")
    _link_into_home(directory / HOME_DIRECTORY, [*permissions.writable, *permissions.readable])
    inherited_names = (*_INHERITED_VARIABLES, *permissions.variables)
    environment = build_environment(
        directory / HOME_DIRECTORY, directory / TEMP_DIRECTORY, variables or {}, inherited_names
    )
    command = Command(list(arguments), environment, working_directory=str(directory / WORK_DIRECTORY), timeout=timeout)
    request = {"command": command._asdict(), "directory": str(directory), "permissions": permissions._asdict()}
    supervisor = SupervisorProcess(make_module_command(command_supervisor.__name__), start_new_session=True)
    try:
        supervisor.send_message(json.dumps(request).encode() + b"\n")  # a pipe, so that no API key is written to disk
        supervisor.wait()
    finally:
        supervisor.stop()
    if not (directory / EXIT_STATUS_FILE).exists():
        cause = supervisor.read_stderr_tail() or "its supervisor was killed"
        raise HarnessError(f"the command could not be run: {cause}")
    exit_status = json.loads((directory / EXIT_STATUS_FILE).read_text())
    return CommandResult(exit_status, read_tail(directory / STDOUT_FILE), read_tail(directory / STDERR_FILE))


def _link_into_home(home: Path, paths: Sequence[str]) -> None:
    """Link the `paths` that are in the user's home directory into `home`, where programs look for their settings."""
    linked: list[Path] = []
    for path in sorted(map(Path, paths)):
        if Path.home() in path.parents and not any(map(path.is_relative_to, linked)):
            link = home / path.relative_to(Path.home())
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
            linked.append(path)


def read_tail(path: Path) -> str:
    """Return the last `_MAX_OUTPUT_BYTES` of the file at `path`."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _MAX_OUTPUT_BYTES))
        return file.read().decode(errors="replace")
