import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest
from starlette.responses import Response
from starlette.testclient import TestClient
from typer.testing import CliRunner
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from bugforge_env.cli import app
from bugforge_env.errors import InputError
from bugforge_env.ui import server as server_module
from bugforge_env.ui.catalog import Catalog
from bugforge_env.ui.origin_middleware import SameOriginMiddleware


def test_server_listens_on_loopback_only(server):
    addresses = [
        connection.laddr.ip
        for connection in psutil.Process(server.pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert addresses == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8501"}, 200),
        ({"host": "127.0.0.1:8501", "origin": "http://127.0.0.1:8501"}, 200),
        ({"host": "[::1]:8501"}, 200),
        ({"host": "lab.test", "origin": "https://lab.test"}, 200),
        ({"host": "rebound.test:8501", "origin": "http://rebound.test:8501"}, 403),
        ({"host": "localhost.rebound.test"}, 403),
        ({"host": "localhost:8501", "origin": "http://other.test"}, 403),
        ({"host": "localhost:8501", "origin": "http://localhost:3000"}, 403),
        ({"host": "localhost:8501", "origin": "null"}, 403),
        ({"host": ""}, 403),
    ],
)
def test_middleware_accepts_only_known_hosts_and_same_origin(headers, status):
    assert TestClient(SameOriginMiddleware(Response(), ["Lab.test"])).get("/", headers=headers).status_code == status


def test_server_rejects_foreign_hosts_and_cross_origin_websockets(server):
    address = server.url.removeprefix("http://")
    for host, status in ((address, 200), ("rebound.test", 403)):
        with closing(HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET", "/", headers={"Host": host})
            assert connection.getresponse().status == status
    websocket_url = f"ws://{address}/_stcore/stream"
    with connect(websocket_url, origin=server.url, proxy=None):
        pass
    with pytest.raises(InvalidStatus, match="403"), connect(websocket_url, origin="http://localhost:1", proxy=None):
        pass


@pytest.mark.parametrize("options", [{"address": "0.0.0.0"}, {"host_names": ["lab.test"]}])
def test_remote_access_is_rejected_without_a_sandbox(monkeypatch, options):
    monkeypatch.setattr(server_module, "is_contained", lambda: False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was created"))
    with pytest.raises(InputError, match="no sandbox"):
        server_module.serve_app(Catalog(), 0, **options)


def test_port_in_use_is_reported():
    with (
        socket.create_server(("127.0.0.1", 0)) as occupied_socket,
        pytest.raises(InputError, match="choose another with --port"),
    ):
        server_module.serve_app(Catalog(), occupied_socket.getsockname()[1])


@pytest.mark.parametrize("option", ["--policy", "--agent", "--dataset", "--runs", "--listen"])
def test_invalid_option_is_reported_at_startup(option):
    error = CliRunner().invoke(app, ["ui", "--port", "0", option, "nonsense"]).exception
    assert isinstance(error, InputError) and "nonsense" in str(error)


def test_labels_are_unique_and_omit_command_arguments():
    catalog = Catalog.from_options([Path("a/best"), Path("b/best"), "cmd:helper --key secret", "dqn"])
    assert list(catalog.agents)[3:] == ["Policy best", "Policy best (2)", "cmd:helper"]


def test_no_page_imports_torch():
    script = "import sys, bugforge_env.ui.runs_page, bugforge_env.ui.server as s; s._warm_up(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
