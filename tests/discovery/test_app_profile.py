"""Every address and file that these apps access belongs to the test."""

import json
import socket
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from bugforge_env.discovery import load_tasks, task_files
from bugforge_env.errors import InputError
from bugforge_env.harness import Limits, is_contained
from bugforge_env.sandbox import apps
from bugforge_env.sandbox.apps import AppServer, AppStartError

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs Landlock")

SANDBOX_TEST_APP = """
import http.server, json, os, socket
def try_code(code):
    try:
        exec(code)
    except OSError:
        return "refused"
    return "allowed"
json.dump({{name: try_code(code) for name, code in {statements!r}.items()}}, open("index.html", "w"))
http.server.HTTPServer(("0.0.0.0", 0), http.server.SimpleHTTPRequestHandler).serve_forever()
"""


@pytest.fixture(scope="module")
def server():
    server = AppServer(Limits(memory_mb=300, processes=30))
    yield server
    server.close()


def fetch_text(url):
    return build_opener(ProxyHandler({})).open(url, timeout=10).read().decode()


def list_listening_addresses(server):
    """Return the addresses on which the app and its supervisor listen."""
    supervisor = psutil.Process(server.supervisor._process.pid)
    sockets = [
        connection
        for process in [supervisor, *supervisor.children(recursive=True)]
        for connection in process.net_connections()
    ]
    return {tuple(connection.laddr) for connection in sockets if connection.status == psutil.CONN_LISTEN}


def test_app_is_confined_to_its_directory_and_loopback(server, task_directory):
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        address = other_server.getsockname()
        refused = {
            "hidden test": f"open({str(task_directory / 'target.py')!r})",
            "our package": f"open({task_files.__file__!r})",
            "a library that is hidden": f"open({pytest.__file__!r})",
            "write outside": f"open({str(task_directory / 'new')!r}, 'w')",
            "its log": "open('../../log', 'w')",
            "connect": f"socket.create_connection({address})",
            "fast open": f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {address})",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})",
            "ipv6": "socket.socket(socket.AF_INET6)",
            "unix": "socket.socket(socket.AF_UNIX)",
        }
        allowed = {
            "a library": f"open({psutil.__file__!r})",
            "a udp socket, which Flask makes on 0.0.0.0": "socket.socket(type=socket.SOCK_DGRAM)",
            "write inside": "open('data', 'w')",
            "listen on an unbound socket, without effect": "global kept; kept = socket.socket(); kept.listen()",
        }
        server.start(
            {"app.py": SANDBOX_TEST_APP.format(statements=refused | allowed).encode()}, "python app.py", pytest.__path__
        )
    assert json.loads(fetch_text(server.url)) == dict.fromkeys(refused, "refused") | dict.fromkeys(allowed, "allowed")
    assert list_listening_addresses(server) == {("127.0.0.1", server.port)}


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (
            "flask run --port {port}",
            "import flask\napp = flask.Flask('a')\napp.get('/')(lambda: 'hello')",
        ),
        (
            "uvicorn app:app --host 0.0.0.0 --port {port}",
            "from starlette.responses import Response\napp = Response('hello')",
        ),
    ],
    ids=["flask", "uvicorn"],
)
def test_ordinary_start_commands_work(server, command, code):
    pytest.importorskip(command.split()[0])
    server.start({"app.py": code.encode()}, command)
    assert fetch_text(server.url) == "hello"
    assert list_listening_addresses(server) == {("127.0.0.1", server.port)}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("python -c 'import no_such_library'", "status 1: ModuleNotFoundError: No module named 'no_such_library'"),
        ("no-such-program", "no-such-program: No such file"),
        ("python -c 'bytearray(400 << 20)'", "MemoryError"),
        ("sh -c 'for i in $(seq 40); do sleep 60 & done; wait'", "limit of 30 processes"),
    ],
)
def test_start_error_names_the_cause(server, command, cause):
    with pytest.raises(AppStartError, match=cause):
        server.start({}, command)
    assert not psutil.Process(server.supervisor._process.pid).children()


def test_start_times_out_if_the_app_does_not_respond(server):
    with pytest.raises(AppStartError, match=r"not respond within 0\.3 s"):
        server.start({}, "sleep 60", timeout=0.3)


def test_app_is_refused_without_a_sandbox(monkeypatch):
    monkeypatch.setattr(apps, "is_contained", lambda: False)
    with pytest.raises(InputError, match="allow_uncontained"):
        AppServer()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("", []), (" --env-file .env", [".env"]), (" --env-file=./config/.env.local", ["config/.env.local"])],
)
def test_env_files_are_copied_only_if_the_start_command_names_them(task_directory, arguments, expected):
    apps.write_files(task_directory / "app", dict.fromkeys((".env", "config/.env.local"), b"KEY=secret"))
    task_file = task_directory / "task.toml"
    task_file.write_text(task_file.read_text().replace("python app.py", f"python app.py{arguments}"))
    assert sorted(load_tasks(task_directory)[0].files) == sorted(["app.py", *expected])
