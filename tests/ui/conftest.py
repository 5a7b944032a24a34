import signal
import subprocess
import sys
from html.parser import HTMLParser
from typing import NamedTuple

import pytest
from streamlit.testing.v1 import AppTest

from bugforge_env.ui.catalog import Catalog


class RunningServer(NamedTuple):
    url: str
    pid: int


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Run `bugforge ui` in a directory whose Streamlit configuration is unsafe."""
    directory = tmp_path_factory.mktemp("served")
    (directory / ".streamlit").mkdir()
    (directory / ".streamlit/config.toml").write_text(
        '[client]\ntoolbarMode = "developer"\n[server]\nenableCORS = false\n'
    )
    command = [sys.executable, "-m", "bugforge_env", "ui", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield RunningServer(process.stdout.readline().split()[-1], process.pid)
            process.send_signal(signal.SIGINT)
            process.wait(30)
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def restore_main_module(monkeypatch):
    """Restore `__main__`: AppTest replaces it with its script, which later spawned workers would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


def _run_page_script(page, catalog):
    from importlib import import_module

    from bugforge_env.ui.rendering import display_errors

    with display_errors():
        getattr(import_module(f"bugforge_env.ui.{page}_page"), f"show_{page}_page")(catalog)


class _HtmlContent(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


class PageDriver:
    """A page object for one of the app's pages under AppTest."""

    def __init__(self, name, catalog=None):
        self.app = AppTest.from_function(_run_page_script, args=(name, catalog or Catalog()), default_timeout=240).run()

    def _parse_html(self):
        assert not self.app.exception
        return _HtmlContent("\n".join(element.proto.body for element in self.app.get("html")))

    @property
    def text(self):
        return " ".join(self._parse_html().text.split())

    @property
    def tags(self):
        return self._parse_html().tags

    @property
    def state(self):
        return self.app.session_state.fix_page

    def set_widget(self, key, value):
        self.app.get_by_key(key).set_value(value).run()

    def click(self, key):
        self.app.button(key).click().run()

    def submit_fix(self, code=None, tests=None, agent="Heuristic"):
        if code is not None:  # AppTest cannot type into a component
            self.state.code.load_text(code)
            self.state.tests.load_text(tests)
        self.app.selectbox("agent").set_value(agent)
        seconds_input, timeout_input = self.app.number_input[:2]
        seconds_input.set_value(600)  # the result must not depend on the machine's load
        timeout_input.set_value(1)
        self.click("fix")
        return self.text


@pytest.fixture
def open_page():
    return PageDriver
