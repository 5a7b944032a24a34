"""The service that drives Chromium and runs test scripts. It is a separate process, so it can be killed at any time."""

import base64
import os
import re
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright import sync_api
from playwright.sync_api import Browser, BrowserContext, Error

from bugforge_env.discovery.browser_session import BrowserSession, summarize_error
from bugforge_env.discovery.prompts import MAX_REASON_CHARS, truncate_text
from bugforge_env.errors import InputError
from bugforge_env.sandbox.service import serve_requests

_ELEMENT_TIMEOUT_MS, _NAVIGATION_TIMEOUT_MS = 5_000, 15_000
# Each context opens a window, whose invisible toolbar would use more CPU time than the test. This list overrides
# Playwright's default list, which the rows after the first therefore repeat.
_DISABLED_FEATURES = """
    WebUIOmniboxPopup WebUIOmniboxAimPopup PreloadTopChromeWebUI InitialWebUI SpareRendererForSitePerProcess
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades MediaRouter PaintHolding
    ThirdPartyStoragePartitioning AvoidCorsURLLoaderRestartOnRedirect HttpsFirstBalancedModeAutoEnable LensOverlay
    SuppressFullscreenFromUnfocusedView OptimizationHints NetworkTimeServiceQuerying AimEnabled Translate
""".split()
_CHROMIUM_FLAGS = (
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
    *("--disable-gpu", "--disable-quic", "--no-proxy-server"),
    # Only WebRTC can send packets without using the host resolver. The flag's name depends on the Chromium build.
    *(f"--{name}-ip-handling-policy=disable_non_proxied_udp" for name in ("webrtc", "force-webrtc")),
)
_BLOCKED_SCHEME = re.compile(r"^(?!https?:|blob:|data:)")


class BrowserProcess:
    def __init__(self, temporary_directory: Path) -> None:
        os.environ["TMPDIR"] = str(temporary_directory)
        self._temporary_directory = temporary_directory
        self._browser: Browser
        self._context: BrowserContext | None = None
        self._session: BrowserSession | None = None
        self._url = ""

    def launch_browser(self, executable: str | None, url: str) -> None:
        """Launch `executable`, or Playwright's Chromium if it is None, with access to `url` only.

        Every connection, even to a numeric address, goes through the host resolver, which maps only the app's address.
        """
        chromium, app_address = sync_api.sync_playwright().start().chromium, url.removeprefix("http://")
        executable, self._url = executable or chromium.executable_path, url
        if not Path(executable).exists():
            raise InputError(
                "no browser was found: put chromium on PATH, set BUGFORGE_CHROMIUM, "
                "or run `playwright install chromium`"
            )
        try:
            self._browser = chromium.launch(
                executable_path=executable,
                args=[*_CHROMIUM_FLAGS, f"--host-resolver-rules=MAP {app_address} {app_address}, MAP * ~NOTFOUND"],
                env={
                    **os.environ,
                    **dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(self._temporary_directory)),
                },
            )
        except Error as error:
            raise InputError(f"the browser {executable} does not start: {summarize_error(error)}") from None

    def close_context(self) -> None:
        """Close every page, and discard cookies and storage."""
        if self._context:
            self._context.close()
        self._context = self._session = None

    def _create_context(self) -> BrowserContext:
        self.close_context()
        self._context = context = self._browser.new_context(base_url=self._url, accept_downloads=False)
        context.set_default_timeout(_ELEMENT_TIMEOUT_MS)
        context.set_default_navigation_timeout(_NAVIGATION_TIMEOUT_MS)
        context.route(_BLOCKED_SCHEME, lambda route: route.abort())
        return context

    def perform_action(self, verb: str, arguments: list[str]) -> str:
        self._session = self._session or BrowserSession(self._create_context(), self._url)
        try:
            return self._session.perform_action(verb, arguments)
        finally:
            self._check_alive()

    def run_script(self, name: str, text: str) -> tuple[str, str]:
        """Run the `test(page)` function defined in `text` in a new context, and return its status and reason."""
        page, namespace = self._create_context().new_page(), dict[str, Any](__name__=name)
        crash_events = []
        page.on("crash", lambda _: crash_events.append(True))
        try:
            exec(compile(text, name, "exec"), namespace)
            namespace["test"](page)
        except BaseException as error:  # includes SystemExit
            self._check_alive()
            frames = traceback.extract_tb(error.__traceback__)
            line_numbers = [frame.lineno for frame in frames if frame.filename == name]
            message = truncate_text(" ".join(str(error).partition("Call log:")[0].split()), MAX_REASON_CHARS)
            message = message.replace(self._url, "")
            line_number = line_numbers[-1] if line_numbers else 1
            reason = f"line {line_number}: {type(error).__name__}: {message}".removesuffix(": ")
            is_network_error = isinstance(error, Error) and "net::ERR_" in summarize_error(error)
            is_failure = (
                is_network_error or isinstance(error, AssertionError | sync_api.TimeoutError)
            ) and not crash_events
            return "fail" if is_failure else "uncertain", reason
        return "pass", ""

    def take_screenshot(self) -> str:
        """Return the newest page as a base64-encoded PNG, or an empty string if there is no page."""
        with suppress(Error):
            if self._context and self._context.pages:
                return base64.b64encode(self._context.pages[-1].screenshot()).decode()
        return ""

    def _check_alive(self) -> None:
        with suppress(Error):
            if self._context:
                self._context.cookies()  # a round trip makes Playwright detect a dead browser
        if not self._browser.is_connected():
            raise RuntimeError("Chromium has ended")  # terminates this service too


if __name__ == "__main__":
    serve_requests(BrowserProcess)
