"""The runtime and the verifier in real Chromium. Every address that a page accesses is a socket of the test."""

import os
import select
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
from polling import wait_until

from bugforge_env.discovery import AppRuntime, Verifier
from bugforge_env.discovery.actions import PAGE_VERBS, parse_action
from bugforge_env.discovery.task import BrowserTest
from bugforge_env.errors import AgentError, InputError

OUTBOUND_REQUEST_PAGE = """<link rel=preconnect href={other}><img src={other}><iframe src={file}></iframe><script>
new WebSocket("{other}".replace("http", "ws"));
const peer = new RTCPeerConnection({{iceServers: [{{urls: ["stun:127.0.0.1:{udp}", "turn:127.0.0.1:{tcp}?transport=tcp"], username: "a", credential: "b"}}]}});
peer.createDataChannel("x");
peer.setLocalDescription();
Promise.any(["{other}", "http://localhost:{tcp}", "/away"].map(url => fetch(url, {{mode: "no-cors"}})))
  .catch(() => document.body.append("all refused"));
</script><a href=/away>Away</a>"""
REDIRECTING_APP = """
import http.server as h
class Handler(h.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/away":
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", "{other}")
        self.end_headers()
h.ThreadingHTTPServer(("", 0), Handler).serve_forever()
"""


def perform_action(runtime, line):
    return runtime.perform_page_action(parse_action(line, PAGE_VERBS))


def test_browser_connects_only_to_the_app(app_runtime, tally_task, task_directory):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        targets = {
            "tcp": tcp.getsockname()[1],
            "udp": udp.getsockname()[1],
            "file": (task_directory / "task.toml").as_uri(),
        }
        targets["other"] = f"http://127.0.0.1:{targets['tcp']}/"
        texts = {"app.py": REDIRECTING_APP, "index.html": OUTBOUND_REQUEST_PAGE}
        app_runtime.start_app(tally_task, {name: text.format(**targets).encode() for name, text in texts.items()})
        assert "all refused" in perform_action(app_runtime, "open /")
        for address in (
            targets["other"],
            targets["file"],
            f"//127.0.0.1:{targets['tcp']}",
            f"{app_runtime.server.url}@127.0.0.1:{targets['tcp']}",
        ):
            with pytest.raises(InputError, match="only the app's own pages"):
                perform_action(app_runtime, f"open {address}")
        with pytest.raises(InputError, match="ERR_NAME_NOT_RESOLVED"):
            perform_action(app_runtime, "open /away")
        script = f"def test(page): page.goto({targets['file']!r})"
        assert "net::ERR_" in app_runtime.browser.call_method("run_script", "target", script)[1]
        assert select.select([tcp, udp], [], [], 0.1)[0] == []


def test_script_error_is_uncertain_and_missing_element_fails(long_tests_enabled, app_runtime, tally_task):
    target = BrowserTest("target", "def test(page): page.no_such_method()", is_prose=False)
    preservation = BrowserTest("preservation", "def test(page): page.click('nav', timeout=50)", is_prose=False)
    verdicts = Verifier(app_runtime).verify(replace(tally_task, target=target, preservation=preservation))
    assert verdicts.statuses == ("uncertain", "fail")
    assert "AttributeError" in verdicts.target.reason


def test_patch_fails_if_it_breaks_the_app_or_does_not_apply(app_runtime, tally_task):
    verifier = Verifier(app_runtime)
    result = verifier.verify(tally_task, tally_task.reference.replace("sum(n)", '"'))
    assert result.statuses == ("fail", "fail") and "does not start" in result.target.reason
    assert b"SyntaxError" in verifier.evidence["target.log"]
    assert "does not apply" in verifier.verify(tally_task, "nonsense").target.reason


def test_model_executes_prose_tests(app_runtime, tally_task):
    prose_task = replace(
        tally_task,
        target=BrowserTest("target", "Add 1 twice. The total is 2.", is_prose=True),
        preservation=BrowserTest("preservation", "Anything.", is_prose=True),
    )
    replies = iter(["verdict pass", "open /", "ACTION: click button Add", "ACTION: click button Add"])

    def generate_reply(prompt):
        if "Anything." in prompt:
            raise AgentError("the model is down")
        return next(replies, "verdict pass" if "Total 2" in prompt else 'verdict fail "it is not 2"')

    with pytest.raises(InputError, match="specify a language model"):
        Verifier(app_runtime).verify(prose_task)
    verifier = Verifier(app_runtime, generate_reply)
    assert verifier.verify(prose_task) == (("fail", "it is not 2"), ("uncertain", "the model is down"))
    assert b"carry out the test first" in verifier.evidence["target.txt"]


def test_browser_crash_is_uncertain_and_the_browser_restarts(long_tests_enabled, app_runtime, tally_task):
    script = """
def test(page):
    import psutil
    from playwright.sync_api import expect
    [driver] = [child for child in psutil.Process().children() if "node" in child.name()]
    driver.children()[0].kill()
    expect(page.locator("h1")).to_be_visible()
"""
    verdicts = Verifier(app_runtime).verify(replace(tally_task, target=BrowserTest("target", script, is_prose=False)))
    assert verdicts.statuses == ("uncertain", "pass")


def test_missing_prerequisite_is_named_in_the_error(chromium, monkeypatch):
    monkeypatch.setenv("BUGFORGE_CHROMIUM", "no-such-browser")
    with pytest.raises(InputError, match="BUGFORGE_CHROMIUM is no-such-browser"):
        AppRuntime().open()
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(InputError, match=r'the browser extra: .* pip install "\.\[browser\]"'):
        AppRuntime().open()


def test_open_fails_if_no_browser_is_installed(long_tests_enabled, chromium, monkeypatch, tmp_path):
    monkeypatch.delenv("BUGFORGE_CHROMIUM", raising=False)
    for name in ("PATH", "PLAYWRIGHT_BROWSERS_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(InputError, match="no browser was found"):
        AppRuntime().open()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_no_process_or_file_outlives_the_caller(
    long_tests_enabled, chromium, task_directory, tmp_path_factory, signal_number
):
    temporary_directory, marker_path = tmp_path_factory.mktemp("t"), task_directory / "running"
    (task_directory / "target.py").write_text(
        f"def test(page):\n    open({str(marker_path)!r}, 'w')\n    page.wait_for_timeout(60000)"
    )
    code = f"from bugforge_env.discovery import *\nVerifier(AppRuntime()).verify(*load_tasks({str(task_directory)!r}))"
    environment = {**os.environ, "TMPDIR": str(temporary_directory)}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=environment, stderr=subprocess.PIPE, start_new_session=True
    ) as caller:
        wait_until(lambda: marker_path.exists() or caller.poll() is not None)
        assert caller.poll() is None, caller.stderr.read()
        descendants = psutil.Process(caller.pid).children(recursive=True)
        os.killpg(caller.pid, signal_number)
    assert len(descendants) > 4
    wait_until(lambda: not any(map(is_alive, descendants)))
    assert not list(temporary_directory.iterdir())


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
