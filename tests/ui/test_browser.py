import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

BUGGY_CODE = "def add(a, b):\n    return a - b\n"
TESTS = "assert add(1, 2) == 3\nassert add(5, 0) == 5\nassert add(3, 3) == 6\n"
LONG_PROGRAM = "def f(x):\n" + "    x = x * 2 + 1\n" * 100 + "    return x\n"
SLOW_TESTS = "import time\ntime.sleep(0.1)\nassert f(1) == 'never'"

MESSAGE_GATE_SCRIPT = """
window.heldMessages = null;
const addListener = WebSocket.prototype.addEventListener;
WebSocket.prototype.addEventListener = function (type, listener) {
  const gatedListener = (event) => (heldMessages ? heldMessages.push([listener, event]) : listener(event));
  addListener.call(this, type, type === "message" ? gatedListener : listener);
};
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser_context(chromium):
    """Each tab is a Streamlit session. Tabs share the browser's cache, which saves most of the loading."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce")


@pytest.fixture
def open_tab(browser_context, server):
    """Yield a function that opens the app in a new tab. Fail if any tab requests, or tries to request, another host."""
    hosts, page_errors = set(), []

    def open_new_tab():
        page = browser_context.new_page()
        page.add_init_script(MESSAGE_GATE_SCRIPT)
        page.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).netloc))
        page.on(
            "console", lambda message: "Content Security Policy" in message.text and page_errors.append(message.text)
        )
        page.on("pageerror", lambda error: page_errors.append(error))
        page.goto(server.url)
        return page

    yield open_new_tab
    for page in browser_context.pages:
        page.close()
    assert hosts - {""} == {urlsplit(server.url).netloc} and not page_errors


def get_editor(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def get_button(page, name):
    return page.get_by_role("button", name=name)


def paste_text(page, label, text):
    get_editor(page, label).click()
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("ControlOrMeta+v")


def select_heuristic_agent(page):
    page.get_by_role("combobox", name="Agent").click()
    page.get_by_role("option", name="Heuristic").click()


def download_file(page, name):
    with page.expect_download() as download:
        get_button(page, name).click()
    return download.value


def test_first_click_shows_a_repair_and_navigation_keeps_the_editor_text(open_tab):
    page = open_tab()
    expect(page.locator(".bf-editor .keyword").first).to_have_text("def")
    get_button(page, "Fix it").click()
    expect(page.locator(".bf-banner")).to_contain_text("Found a fix that passes your 7 tests")
    expect(page.locator(".bf-diff")).to_be_in_viewport()
    expect(page.locator(".bf-top_candidates")).to_contain_text("Q-value")
    expect(page.get_by_text("Deploy")).to_have_count(0)
    page.get_by_text("Two bugs").click()
    expect(page.locator(".bf-editor .defined").first).to_have_text("subtotal")
    expect(page.locator(".bf-banner")).to_have_count(0)
    paste_text(page, "Code", BUGGY_CODE)
    page.get_by_role("link", name="Play").click()
    get_button(page, "Try").first.click()
    expect(page.locator(".bf-attempts").first).to_be_visible()
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_text("No evaluations yet")).to_be_visible()
    page.get_by_role("link", name="Fix").click()
    expect(get_editor(page, "Code")).to_have_value(BUGGY_CODE)


def test_pasted_code_is_fixed_and_downloadable(open_tab, tmp_path):
    code = BUGGY_CODE + "# <img src=x> **bold**\n"
    page = open_tab()
    select_heuristic_agent(page)
    paste_text(page, "Code", "x = 1\n" * 900_000)
    expect(page.get_by_text("Not pasted: 5,400,000 characters is over the limit of 500,000.")).to_be_visible()
    paste_text(page, "Code", f"```python\n{code}```")
    paste_text(page, "Tests", TESTS)
    get_button(page, "Fix it").click()
    expect(page.locator(".bf-banner")).to_contain_text("line 2: - became +")
    expect(get_editor(page, "Code")).to_have_value(code)
    expect(page.locator(".bf-diff")).to_contain_text("<img src=x> **bold**")
    expect(page.locator(".bf img")).to_have_count(0)
    file, patch = download_file(page, "Download the file"), download_file(page, "Download the patch")
    assert (file.suggested_filename, file.path().read_text()) == ("solution.py", code.replace("-", "+"))
    (tmp_path / "solution.py").write_text(code)
    subprocess.run(["git", "apply", patch.path()], cwd=tmp_path, check=True)
    assert (tmp_path / "solution.py").read_text() == code.replace("-", "+")

    get_editor(page, "Code").fill("")
    page.keyboard.type("def add(a, b):\nreturn a + b")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Home")
    page.keyboard.press("Tab")
    expect(get_editor(page, "Code")).to_have_value("def add(a, b):\n    return a + b")
    page.keyboard.press("ControlOrMeta+Enter")
    expect(page.locator(".bf-banner")).to_contain_text("already passes your 3 tests")


def test_edited_example_is_kept_when_server_messages_are_delayed(open_tab):
    page = open_tab()
    expect(get_button(page, "Fix it")).to_be_visible()
    expect(get_editor(page, "Tests")).not_to_be_empty()
    page.evaluate("heldMessages = []")
    get_editor(page, "Code").fill(BUGGY_CODE)
    get_editor(page, "Tests").fill(TESTS)
    # The server has replaced the gallery widget, and the page still has the old one.
    page.wait_for_function(
        "heldMessages.some(([, event]) => new TextDecoder().decode(event.data).includes('example-1'))"
    )
    get_button(page, "Fix it").click()
    page.evaluate("heldMessages.splice(0).forEach(([listener, event]) => listener(event)); heldMessages = null")
    expect(page.locator(".bf-banner")).to_contain_text("passes your 3 tests")


def test_stop_button_cancels_the_search(open_tab):
    page = open_tab()
    get_editor(page, "Code").fill(LONG_PROGRAM)
    get_editor(page, "Tests").fill(SLOW_TESTS)
    page.get_by_role("spinbutton", name="Seconds").fill("600")
    get_button(page, "Fix it").click()
    expect(page.locator(".bf-attempts")).to_contain_text("-0.5")
    expect(page.get_by_role("progressbar")).to_be_visible()
    get_button(page, "Stop").click()
    expect(page.locator(".bf-banner")).to_contain_text("Stopped before a fix was found")
    expect(get_button(page, "Stop")).to_be_disabled()


def test_concurrent_sessions_get_their_own_results(open_tab):
    pages = {name: open_tab() for name in ("ada", "bea")}
    for name, page in pages.items():
        get_editor(page, "Code").fill(BUGGY_CODE.replace("add", f"add_{name}"))
        get_editor(page, "Tests").fill(TESTS.replace("add", f"add_{name}"))
    for page in pages.values():
        page.keyboard.press("ControlOrMeta+Enter")  # faster than a click, so that the searches overlap
    for name, page in pages.items():
        expect(page.locator(".bf-banner")).to_contain_text("passes your 3 tests")
        expect(page.locator(".bf-diff")).to_contain_text(f"add_{name}")
        assert [other for other in pages if f"add_{other}" in page.content()] == [name]
