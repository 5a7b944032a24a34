"""The supervisor of a web app. It runs outside the sandbox, provides the app's socket, and enforces its limits."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Thread, active_count
from time import monotonic
from typing import Any

from bugforge_env.errors import HarnessError
from bugforge_env.sandbox import app_profile, app_sitecustomize, kernel, support
from bugforge_env.sandbox.cleanup import discard_path
from bugforge_env.sandbox.launcher import Command, SandboxedProcess, build_environment
from bugforge_env.sandbox.limits import Limits
from bugforge_env.sandbox.service import serve_requests
from bugforge_env.sandbox.usage import check_disk_limit, check_process_limits

HOST, APP_DIRECTORY, LOG_FILE = "127.0.0.1", "app", "log"
_EXIT_POLL_SECONDS, _LIMIT_POLL_SECONDS = 0.02, 0.25
_MAX_CPU_SECONDS = 3600
_SYSTEM_BIN_DIRECTORIES = ("/usr/bin", "/bin")


class AppSupervisor:
    """Runs one app at a time, always on the same port."""

    def __init__(self, root: Path) -> None:
        self._root, self._app_resources, self._exit_reason = root, ExitStack(), ""
        self._directory: Path
        self._reserved_socket = socket.socket()  # never listens: it reserves the port between apps
        self._reserved_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved_socket.bind((HOST, 0))
        self._port: int = self._reserved_socket.getsockname()[1]
        if not support.is_contained():
            self._reserved_socket.close()
        self._site_directory = root / "site"
        self._site_directory.mkdir()
        shutil.copyfile(app_sitecustomize.__file__, self._site_directory / "sitecustomize.py")

    def get_port(self) -> int:
        return self._port

    def get_exit_reason(self) -> str:
        """Return why the app has exited, or "" while it runs."""
        return self._exit_reason

    def reset_directory(self) -> str:
        """Kill the app and remove its files. Return the empty directory for the next app."""
        self._app_resources.close()
        self._directory, self._exit_reason = Path(mkdtemp(dir=self._root)), ""
        self._app_resources.callback(discard_path, self._directory)
        (self._directory / APP_DIRECTORY).mkdir()
        (self._root / LOG_FILE).write_bytes(b"")
        return str(self._directory)

    def start_app(self, arguments: list[str], hidden_paths: list[str], limit_fields: dict[str, Any]) -> None:
        """Start the command `arguments` in the app's directory, under `Limits(**limit_fields)`."""
        limits, stop_requested, server_socket = Limits(**limit_fields), Event(), None
        try:
            if support.is_contained():
                server_socket = self._app_resources.enter_context(socket.create_server((HOST, self._port)))
            app = self._launch_app(arguments, server_socket, hidden_paths, limits)
        except subprocess.SubprocessError:
            raise HarnessError("the kernel rejected the app's Landlock ruleset or seccomp filter") from None
        except OSError as error:
            if error.filename is None:
                raise HarnessError(f"the app could not be given port {self._port}: {error.strerror}") from None
            self._exit_reason = f"could not be run ({error.filename}: {error.strerror})"
            return
        monitor = Thread(target=self._monitor_app, args=(app, limits, server_socket, stop_requested), daemon=True)
        monitor.start()
        self._app_resources.callback(monitor.join)
        self._app_resources.callback(stop_requested.set)

    def _launch_app(
        self, arguments: list[str], server_socket: socket.socket | None, hidden_paths: list[str], limits: Limits
    ) -> SandboxedProcess:
        """Launch the app in the sandbox, or outside it if `server_socket` is None."""
        variables = {
            **dict.fromkeys(("PYTHONUNBUFFERED", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE", "OPENBLAS_NUM_THREADS"), "1"),
            "PATH": os.pathsep.join([app_profile.SCRIPTS_DIRECTORY, *_SYSTEM_BIN_DIRECTORIES]),
            "PORT": str(self._port),
            "PYTHONHASHSEED": "0",
        }
        profile, options = None, dict[str, Any](set_limits=partial(_set_limits, limits))
        if server_socket:
            profile = app_profile.build_profile(self._directory, self._site_directory, hidden_paths)
            options["create_handler"] = lambda listener, file_broker: (
                app_profile.AppBroker(listener, server_socket, file_broker).handle_notification
            )
            if not profile.brokered_syscalls:
                options["pass_fds"] = [server_socket.fileno()]
                variables[app_sitecustomize.DESCRIPTOR_VARIABLE] = str(server_socket.fileno())
                variables["PYTHONPATH"] = str(self._site_directory)
        command = Command(
            [argument.replace("{port}", str(self._port)) for argument in arguments],
            build_environment(self._directory, self._directory, variables),
            working_directory=str(self._directory / APP_DIRECTORY),
        )
        with (self._root / LOG_FILE).open("ab") as log:
            return SandboxedProcess(command, profile, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)

    def _monitor_app(
        self, app: SandboxedProcess, limits: Limits, server_socket: socket.socket | None, stop_requested: Event
    ) -> None:
        violation, last_check_time = None, monotonic()
        while not violation and app.poll() is None and not stop_requested.wait(_EXIT_POLL_SECONDS):
            if monotonic() - last_check_time > _LIMIT_POLL_SECONDS:
                last_check_time = monotonic()
                violation = check_process_limits(os.getpid(), limits, exempt_count=active_count())
                violation = violation or check_disk_limit(self._directory, limits)
        self._exit_reason = (
            f"was killed, as it was {violation.message}" if violation else f"exited with status {app.returncode}"
        )
        app.stop()
        if server_socket:
            with suppress(OSError):  # resets the connections that are waiting to be accepted
                server_socket.shutdown(socket.SHUT_RDWR)


def _set_limits(limits: Limits) -> None:
    kernel.limit_files()
    kernel.limit_resources(limits.memory_mb, _MAX_CPU_SECONDS)
    kernel.exit_with_parent()


if __name__ == "__main__":
    serve_requests(AppSupervisor)
