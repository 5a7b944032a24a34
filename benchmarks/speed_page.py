"""The time from a click on "Fix it" until the result is painted, on a warm page in Chromium."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from bugforge_env import Task
from bugforge_env.discovery.runtime import find_chromium

# The script waits inside the page, so that Playwright's polling interval is not measured.
CLICK_AND_WAIT_SCRIPT = """button => new Promise(resolve => {
    const poll = () => document.querySelector(".bf-banner")?.checkVisibility()
        ? setTimeout(resolve)
        : requestAnimationFrame(poll);
    button.click();
    poll();
})"""


def _load_page(page: Page, url: str) -> None:
    page.goto(url)
    page.locator(".bf-editor textarea").last.wait_for()
    page.wait_for_load_state("networkidle")


@contextmanager
def open_page(task: Task) -> Iterator[Callable[[], object]]:
    """Start the UI, enter `task`, and yield a function that clicks the button and waits for the result."""
    command = [sys.executable, "-m", "bugforge_env", "ui", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            url = server.stdout.readline().split()[-1]
            page = playwright.chromium.launch(executable_path=find_chromium()).new_page()

            def click_fix_button() -> None:
                page.get_by_role("button", name="Fix it").evaluate(CLICK_AND_WAIT_SCRIPT)

            _load_page(page, url)
            click_fix_button()  # the server's first repair loads the policy
            _load_page(page, url)
            for editor, text in zip(
                page.locator(".bf-editor textarea").all(), (task.program.code, task.tests), strict=True
            ):
                editor.fill(text)
                editor.blur()
                page.wait_for_timeout(500)
            yield click_fix_button
        finally:
            server.terminate()
