"""The page actions, run in the browser process. Results and error messages are part of the agent's observation."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import BrowserContext, Error, Locator, Page, Request
from tenacity import RetryError, Retrying, retry_if_result, stop_after_delay

from bugforge_env.discovery.prompts import truncate_text
from bugforge_env.errors import InputError

_USAGE_BY_VERB = {
    "open": "PATH",
    "press": "KEY",
    "click": 'ROLE "NAME"',
    "type": 'ROLE "NAME" "TEXT"',
    "select": 'ROLE "NAME" "OPTION"',
}
_ORDINAL = re.compile(r"#[1-9]\d{0,5}")
_POLL_INTERVAL_MS, _IDLE_TIMEOUT_SECONDS = 100, 3.0
_MAX_PAGE_CHARS, _MAX_MESSAGE_CHARS, _MAX_EVENTS = 12_000, 300, 10


class BrowserSession:
    """One user's sequence of page actions in a browser context."""

    def __init__(self, context: BrowserContext, url: str) -> None:
        self._context, self._url = context, url
        self._pending_requests: set[Request] = set()
        self._events: list[str] = []
        context.on("request", lambda request: self._pending_requests.add(request))
        context.on("requestfinished", lambda request: self._pending_requests.discard(request))
        context.on("requestfailed", lambda request: self._pending_requests.discard(request))
        context.on("weberror", lambda event: self._events.append(f"Script error: {event.error.message}"))
        context.on("dialog", self._accept_dialog)

    def _accept_dialog(self, dialog: Any) -> None:
        self._events.append(f"Dialog, accepted: {dialog.message}")
        with suppress(Error):
            dialog.accept()

    def perform_action(self, verb: str, arguments: list[str]) -> str:
        """Perform an action and return the page's accessibility tree. Raise InputError if the action fails."""
        try:
            self._dispatch_action(verb, arguments)
            self._wait_for_network_idle()
            text = f"Page {self._page.url}\n{self._page.locator(':root').aria_snapshot()}"
        except Error as error:
            self._wait_for_network_idle()  # otherwise, navigation to the error page would interrupt the next action
            raise InputError(summarize_error(error).replace(self._url, "")) from None
        events, self._events = [truncate_text(event, _MAX_MESSAGE_CHARS) for event in self._events[:_MAX_EVENTS]], []
        return truncate_text("\n".join([*events, text]).replace(self._url, ""), _MAX_PAGE_CHARS)

    @property
    def _page(self) -> Page:
        """The newest tab."""
        return self._context.pages[-1] if self._context.pages else self._context.new_page()

    def _dispatch_action(self, verb: str, arguments: list[str]) -> None:
        page, usage = self._page, _USAGE_BY_VERB.get(verb, "")
        argument_count, ordinal = len(usage.split()), None
        if argument_count > 1 and len(arguments) == argument_count + 1 and _ORDINAL.fullmatch(arguments[2]):
            ordinal = int(arguments.pop(2)[1:])
        if len(arguments) != argument_count:
            raise InputError(f"write it as: {verb} {usage}".strip())
        if verb == "open":
            page.goto(self._resolve_app_url(arguments[0]))
        elif verb == "press":
            page.keyboard.press(arguments[0])
        elif verb == "back":
            page.go_back()
        elif verb == "reload":
            page.reload()
        elif verb == "click":
            _find_element(page, arguments[0], arguments[1], ordinal).click()
        elif verb == "type":
            _find_element(page, arguments[0], arguments[1], ordinal).fill(arguments[2])
        elif verb == "select":
            _find_element(page, arguments[0], arguments[1], ordinal).select_option(arguments[2])

    def _resolve_app_url(self, path: str) -> str:
        with suppress(ValueError):
            if f"{(address := urljoin(f'{self._url}/', path))}/".startswith(f"{self._url}/"):
                return address
        raise InputError("only the app's own pages can be opened: give a path, such as /")

    def _wait_for_network_idle(self) -> None:
        """Wait for the requests that an action triggered, for at most `_IDLE_TIMEOUT_SECONDS`."""
        poll = Retrying(retry=retry_if_result(bool), stop=stop_after_delay(_IDLE_TIMEOUT_SECONDS))
        with suppress(Error, RetryError):
            poll(self._detect_network_activity)
        self._pending_requests.clear()

    def _detect_network_activity(self) -> bool:
        """Return whether a request is pending at the start or the end of one polling interval."""
        was_pending = bool(self._pending_requests)
        self._page.wait_for_timeout(_POLL_INTERVAL_MS)  # unlike `sleep`, this dispatches Playwright's events
        return was_pending or bool(self._pending_requests)


def _find_element(page: Page, role: Any, name: str, ordinal: int | None) -> Locator:
    if role == "css":
        locator = page.locator(f"css={name}")
    elif role in ("text", "label"):
        locator = (page.get_by_text if role == "text" else page.get_by_label)(name, exact=True)
    else:
        locator = page.get_by_role(role, name=name or None, exact=True)
    match_count = locator.count()
    if match_count < (ordinal or 1):
        raise InputError(f'the page has {match_count or "no"} {role} "{name}"')
    if match_count > 1 and not ordinal:
        raise InputError(f'the page has {match_count} of {role} "{name}": put #1 to #{match_count} after the name')
    return locator.nth((ordinal or 1) - 1)


def summarize_error(error: BaseException) -> str:
    """Return the first line of `error`, without Playwright's call log."""
    return str(error).strip().partition("\n")[0][:_MAX_MESSAGE_CHARS]
