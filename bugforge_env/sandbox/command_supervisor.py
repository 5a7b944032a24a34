"""The supervisor of a command agent. It runs outside the sandbox, and cleans up even if its caller is killed."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Event, Thread
from typing import Any

from bugforge_env.sandbox import agent_profile, kernel, support
from bugforge_env.sandbox.cleanup import discard_path
from bugforge_env.sandbox.command_protocol import (
    EXIT_STATUS_FILE,
    STDERR_FILE,
    STDIN_FILE,
    STDOUT_FILE,
    AgentPermissions,
)
from bugforge_env.sandbox.launcher import Command, SandboxedProcess


def main() -> None:
    """Run the command that the first line of standard input describes, and write its exit status to a file."""
    request = json.loads(sys.stdin.readline())
    directory, caller_exited = Path(request["directory"]), Event()
    kernel.adopt_orphans()
    process = _launch_command(Command(**request["command"]), directory, AgentPermissions(**request["permissions"]))
    Thread(target=_kill_on_end_of_input, args=(process, caller_exited), daemon=True).start()
    exit_status = process.wait_for_exit()
    process.stop()
    if caller_exited.is_set():
        discard_path(directory)
    else:
        (directory / EXIT_STATUS_FILE).write_text(json.dumps(exit_status))


def _launch_command(command: Command, directory: Path, permissions: AgentPermissions) -> SandboxedProcess:
    with ExitStack() as files:
        streams: dict[str, Any] = {
            "stdin": files.enter_context((directory / STDIN_FILE).open("rb")),
            "stdout": files.enter_context((directory / STDOUT_FILE).open("ab")),
            "stderr": files.enter_context((directory / STDERR_FILE).open("ab")),
        }
        if not support.is_contained():
            return SandboxedProcess(command, None, **streams)
        profile = agent_profile.build_profile(command.arguments[0], directory, permissions)
        return SandboxedProcess(command, profile, set_limits=kernel.limit_files, **streams)


def _kill_on_end_of_input(process: SandboxedProcess, caller_exited: Event) -> None:
    os.read(0, 1)
    caller_exited.set()
    process.kill()


if __name__ == "__main__":
    main()
