"""The runtime of a web app: its sandboxed server, and a browser that can connect only to that server."""

import base64
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import NamedTuple, Self

from bugforge_env.discovery.actions import AppAction
from bugforge_env.discovery.task import AppTask
from bugforge_env.errors import HarnessError, InputError
from bugforge_env.harness import DEFAULT_LIMITS, Limits
from bugforge_env.sandbox.apps import AppServer
from bugforge_env.sandbox.service import ServiceClient

_CHROMIUM_EXECUTABLES = ("chromium", "chromium-browser")


def find_chromium() -> str | None:
    """Return the path of Chromium from BUGFORGE_CHROMIUM or PATH, or None to use Playwright's own build.

    Raises:
        InputError: Playwright is not installed, or BUGFORGE_CHROMIUM is not an executable.
    """
    if find_spec("playwright") is None:
        raise InputError('web apps need the browser extra: in a clone of BugForge, pip install ".[browser]"')
    if configured_name := os.environ.get("BUGFORGE_CHROMIUM"):
        if not (path := shutil.which(configured_name)):
            raise InputError(f"BUGFORGE_CHROMIUM is {configured_name}, which is not an executable")
        return path
    return next(filter(None, map(shutil.which, _CHROMIUM_EXECUTABLES)), None)


class _Services(NamedTuple):
    server: AppServer
    browser: ServiceClient


class AppRuntime:
    """An app server and a browser. They start lazily, serve any number of apps in sequence, and restart if they die."""

    def __init__(self, limits: Limits = DEFAULT_LIMITS, allow_uncontained: bool = False) -> None:
        self.allow_uncontained, self._limits = allow_uncontained, limits
        self._services: _Services | None = None

    def open(self) -> None:
        """Start the server and the browser unless both are running. Raise InputError if a prerequisite is missing."""
        if self._services and self.server.supervisor.is_running and self.browser.is_running:
            return
        self.close()
        executable, server = find_chromium(), AppServer(self._limits, self.allow_uncontained)
        try:
            self._services = _Services(server, ServiceClient("bugforge_env.discovery.browser_process", "the browser"))
            self.browser.call_method("launch_browser", executable, server.url)
        except BaseException:
            server.close()
            self.close()
            raise

    @property
    def server(self) -> AppServer:
        return self._get_services().server

    @property
    def browser(self) -> ServiceClient:
        return self._get_services().browser

    def _get_services(self) -> _Services:
        if not self._services:
            raise HarnessError("the app and its browser have been closed")
        return self._services

    def start_app(self, task: AppTask, files: Mapping[str, bytes]) -> None:
        """Start the app from a new copy of `files`, with a new browser context. Raise AppStartError on failure."""
        self.open()
        self.browser.call_method("close_context")
        self.server.start(files, task.start, task.private_paths)

    def stop_app(self) -> None:
        with suppress(HarnessError):
            self.server.stop()

    def perform_page_action(self, action: AppAction) -> str:
        """Perform `action` and return the page's accessibility tree. Raise InputError if the action fails."""
        try:
            return str(self.browser.call_method("perform_action", action.verb, action.arguments))
        except InputError as error:
            exit_reason = self.server.exit_reason
            raise InputError(f"{error} (the app {exit_reason})" if exit_reason else str(error)) from None

    def collect_evidence(self, name: str) -> dict[str, bytes]:
        """Return the app's log and a screenshot, keyed `name.log` and `name.png`. Omit either if it is unavailable."""
        files = {}
        with suppress(HarnessError, OSError):
            files[f"{name}.log"] = self.server.log.encode()
            if screenshot := self.browser.call_method("take_screenshot"):
                files[f"{name}.png"] = base64.b64decode(screenshot)
        return files

    def close(self) -> None:
        services, self._services = self._services or (), None
        for service in services:
            service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
