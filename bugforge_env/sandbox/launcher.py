"""Starts the processes of test workers, web apps and command agents.

The caller starts a `SupervisorProcess`, which stays outside the sandbox and cleans up even if the caller is killed.
The supervisor starts the untrusted program as a `SandboxedProcess`. A test worker's supervisor forks instead, with
`supervisor.fork_sandboxed`, so that its children keep the modules that it has imported.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple

from bugforge_env.sandbox import notifications
from bugforge_env.sandbox.broker import FileBroker
from bugforge_env.sandbox.profile import SandboxProfile

if TYPE_CHECKING:
    from seccompy.notify import Listener

type HandlerFactory = Callable[[Listener, FileBroker], notifications.NotificationHandler]

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "SYSTEMROOT")


class Command(NamedTuple):
    """A program to launch."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    """All environment variables of the process. Nothing else is inherited."""
    working_directory: str | None = None
    """None keeps that of the launching process."""
    timeout: float | None = None
    """The number of seconds after which `wait_for_exit` returns None."""


def build_environment(
    home_directory: Path, temp_directory: Path, variables: Mapping[str, str], inherited_names: Iterable[str] = ()
) -> dict[str, str]:
    """Return the environment variables of a sandboxed process.

    Of this process's variables, it has only `inherited_names` and those that the dynamic loader needs. `variables`
    take precedence over all others.
    """
    return {
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home_directory)),
        **dict.fromkeys(("TMPDIR", "TEMP"), str(temp_directory)),
        **{name: os.environ[name] for name in (*_LOADER_VARIABLES, *inherited_names) if name in os.environ},
        **variables,
    }


def make_module_command(module_name: str) -> Command:
    """Return the command that runs BugForge's trusted module `module_name` in this interpreter and environment."""
    return Command([sys.executable, "-P", "-m", module_name], {**os.environ, "OPENBLAS_NUM_THREADS": "1"})


class _CommandProcess(subprocess.Popen[bytes]):
    def __init__(self, command: Command, **popen_options: Any) -> None:
        self._timeout = command.timeout
        super().__init__(command.arguments, cwd=command.working_directory, env=command.environment, **popen_options)

    def wait_for_exit(self) -> int | None:
        """Return the exit status, or None if the process still runs after `Command.timeout` seconds."""
        with suppress(subprocess.TimeoutExpired):
            return self.wait(self._timeout)
        return None


class SupervisorProcess(_CommandProcess):
    """A trusted process that kills its descendants and exits when its standard input is closed."""

    def __init__(self, command: Command, *, stdout: int = subprocess.DEVNULL, **popen_options: Any) -> None:
        self._owner_pid, self._stderr_tail = os.getpid(), ""
        with ExitStack() as on_error:
            self._stderr_file = on_error.enter_context(TemporaryFile())
            super().__init__(command, stdin=subprocess.PIPE, stdout=stdout, stderr=self._stderr_file, **popen_options)
            on_error.pop_all()

    def send_message(self, message: bytes) -> None:
        """Write `message` to the supervisor's standard input. Do nothing if the supervisor has exited."""
        assert self.stdin
        with suppress(BrokenPipeError):
            self.stdin.write(message)
            self.stdin.flush()

    def read_stderr_tail(self) -> str:
        """Return the last line that the supervisor wrote to its standard error, also after `stop`."""
        if not self._stderr_file.closed:
            self._stderr_file.seek(0)
            self._stderr_tail = self._stderr_file.read().decode(errors="replace").strip().rpartition("\n")[2]
        return self._stderr_tail

    def stop(self) -> None:
        """Close the pipes and wait for the supervisor's clean-up. A fork of the owner only closes its own copies."""
        for pipe in filter(None, (self.stdout, self.stdin)):
            with suppress(OSError):
                pipe.close()
        if self._owner_pid == os.getpid():
            self.wait()
            self.read_stderr_tail()
        else:
            self.returncode = 0  # it is not a child of this process, so it cannot be waited for
        self._stderr_file.close()


class SandboxedProcess(_CommandProcess):
    """A program in a session of its own, whose brokered system calls a thread of this process performs.

    Args:
        command: The program to run.
        profile: The sandbox, whose ruleset is closed. None runs the program without a sandbox.
        set_limits: Called in the new process, before it enters the sandbox.
        create_handler: Returns a notification handler that extends the given `FileBroker`.
        popen_options: The standard streams and inherited descriptors, as for `subprocess.Popen`.

    Raises:
        subprocess.SubprocessError: The kernel rejects `profile`.
        OSError: The program cannot be executed.
    """

    def __init__(
        self,
        command: Command,
        profile: SandboxProfile | None,
        *,
        set_limits: Callable[[], None] | None = None,
        create_handler: HandlerFactory = lambda _, file_broker: file_broker.handle_notification,
        **popen_options: Any,
    ) -> None:
        self._broker_resources = ExitStack()
        if profile is None:
            super().__init__(command, start_new_session=True, preexec_fn=set_limits, **popen_options)
            return
        with profile.ruleset, ExitStack() as sockets:
            receiver, sender = notifications.create_socket_pair()
            sockets.callback(os.close, receiver)
            sockets.callback(os.close, sender)

            def enter_sandbox() -> None:
                if set_limits:
                    set_limits()
                listener_sender = sender if profile.brokered_syscalls else None
                notifications.enter_sandbox(profile.ruleset.fileno(), profile.seccomp_filter, listener_sender)

            super().__init__(command, start_new_session=True, preexec_fn=enter_sandbox, **popen_options)
            descriptor = notifications.receive_listener(receiver) if profile.brokered_syscalls else None
        if descriptor is not None:
            self._start_broker(
                descriptor, FileBroker(profile.writable_paths, profile.brokered_syscalls), create_handler
            )

    def _start_broker(self, descriptor: int, file_broker: FileBroker, create_handler: HandlerFactory) -> None:
        from seccompy.notify import Listener

        handler = create_handler(self._broker_resources.enter_context(Listener(descriptor)), file_broker)
        stop_reader, stop_writer = os.pipe()
        thread = Thread(target=notifications.serve_listeners, args=([descriptor], handler, stop_reader), daemon=True)
        thread.start()
        self._broker_resources.callback(os.close, stop_reader)
        self._broker_resources.callback(thread.join)
        self._broker_resources.callback(os.close, stop_writer)

    def stop(self) -> None:
        """Kill the program's process group and every other descendant of this process, then stop the broker."""
        with self._broker_resources:
            kill_descendants(self.pid)


def kill_descendants(process_group: int | None = None) -> None:
    """Kill `process_group` and all descendants of this process. On Linux these include its adopted orphans."""
    import psutil

    descendants = psutil.Process().children(recursive=True)
    if process_group and sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process_group, signal.SIGKILL)
    while descendants:
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)
        descendants = psutil.Process().children(recursive=True)
