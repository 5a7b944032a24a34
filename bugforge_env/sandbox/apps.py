"""Runs a web app under the "app" profile, on a new copy of its files each time."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from time import monotonic, sleep

from bugforge_env.display import escape_control_characters
from bugforge_env.errors import InputError
from bugforge_env.sandbox import app_supervisor
from bugforge_env.sandbox.app_supervisor import APP_DIRECTORY, HOST, LOG_FILE
from bugforge_env.sandbox.commands import read_tail
from bugforge_env.sandbox.limits import DEFAULT_LIMITS, Limits
from bugforge_env.sandbox.service import ServiceClient
from bugforge_env.sandbox.support import describe_missing_sandbox, is_contained

__all__ = ["HOST", "AppServer", "AppStartError", "write_files"]

_START_TIMEOUT_SECONDS = 30.0
_RETRY_SECONDS = 0.05
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")


class AppStartError(InputError):
    """The app exits or times out before it responds to a request."""


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` into `directory`, which must be new: symbolic links in it would be followed."""
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
        if data.startswith(b"#!"):
            (directory / name).chmod(0o755)


class AppServer:
    """Runs one app at a time, always at `url`."""

    def __init__(self, limits: Limits = DEFAULT_LIMITS, allow_uncontained: bool = False) -> None:
        if sys.platform == "win32":
            raise InputError("web apps cannot be run on Windows: use WSL 2")
        if not (is_contained() or allow_uncontained):
            raise InputError(describe_missing_sandbox("a web app"))
        self._limits = limits
        self.supervisor = ServiceClient(app_supervisor.__name__, "the app's supervisor")
        self.port: int = self.supervisor.call_method("get_port")
        self.url = f"http://{HOST}:{self.port}"
        self.stop()

    def start(
        self,
        files: Mapping[str, bytes],
        command: str,
        hidden: Sequence[str] = (),
        timeout: float = _START_TIMEOUT_SECONDS,
    ) -> None:
        """Start an app, and return once it responds to `GET /` with any status.

        Args:
            files: The contents of the app's files, by relative path.
            command: The command line. `{port}` is replaced with the port.
            hidden: Paths that are unreadable even inside a library.
            timeout: The number of seconds to wait for the response.

        Raises:
            AppStartError: The app exits, or does not respond within `timeout`.
        """
        self.stop()
        write_files(self._directory / APP_DIRECTORY, files)
        self.supervisor.call_method("start_app", shlex.split(command), list(hidden), asdict(self._limits))
        deadline = monotonic() + timeout
        while not (exit_reason := self.exit_reason) and (remaining := deadline - monotonic()) > 0:
            with (
                suppress(OSError, HTTPException),
                closing(HTTPConnection(HOST, self.port, timeout=remaining)) as connection,
            ):
                connection.request("GET", "/")
                connection.getresponse().close()
                return
            sleep(_RETRY_SECONDS)
        last_line = self.log.strip().rpartition("\n")[2].strip()[:300]
        cause = f"it {exit_reason or f'did not respond within {timeout:g} s'}" + (f": {last_line}" if last_line else "")
        raise AppStartError(f"the app does not start: {cause}")

    def stop(self) -> None:
        """Kill the app, if one is running, and remove its files."""
        self._directory = Path(self.supervisor.call_method("reset_directory"))

    @property
    def exit_reason(self) -> str:
        """Why the app has exited, such as "exited with status 1". Empty while it runs."""
        return str(self.supervisor.call_method("get_exit_reason"))

    @property
    def log(self) -> str:
        """The tail of the app's standard output and error."""
        text = read_tail(self._directory.parent / LOG_FILE).replace(f"{self._directory / APP_DIRECTORY}/", "")
        return escape_control_characters(_ANSI_COLOR.sub("", text))

    def close(self) -> None:
        self.supervisor.close()
