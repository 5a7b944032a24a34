"""The documented behaviour of systems that the tests do not run on."""

import os
import subprocess
import sys
import sysconfig
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from bugforge_env.errors import InputError
from bugforge_env.harness import Harness, Limits, run_tests
from bugforge_env.sandbox import support, usage
from bugforge_env.sandbox.apps import AppServer
from bugforge_env.sandbox.commands import AgentPermissions, run_command
from bugforge_env.task import Program

APP = """
import http.server, os, socket
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).close()
open("index.html", "w").write("hello")
os.chmod("index.html", 0o600)
open("mode", "w").write(f"{os.stat('index.html').st_mode & 0o777:o}")
http.server.HTTPServer(("0.0.0.0", 0), http.server.SimpleHTTPRequestHandler).serve_forever()
"""


def fetch_text(url):
    return build_opener(ProxyHandler({})).open(url, timeout=30).read().decode()


@pytest.mark.parametrize("kernel", ["rhel9.7"])
def test_without_the_signal_scope_code_runs_and_kill_is_denied(run_statements, call_on_kernel):
    assert run_statements("assert get_errno(os.kill, os.getppid(), 0) == 'EPERM'").status == "passed"


@pytest.mark.parametrize("kernel", ["native", "wsl2"])
def test_web_app_starts_with_or_without_a_listener(call_on_kernel, kernel):
    server = call_on_kernel(AppServer)
    try:
        server.start({"app.py": APP.encode()}, "python app.py")
        assert fetch_text(server.url) == "hello"
        assert (fetch_text(f"{server.url}/mode") == "600") == (kernel == "native")
        [app] = psutil.Process(server.supervisor._process.pid).children()
        addresses = {
            tuple(connection.laddr) for connection in app.net_connections() if connection.status == psutil.CONN_LISTEN
        }
        assert addresses == {("127.0.0.1", server.port)}
    finally:
        server.close()


@pytest.mark.parametrize("kernel", ["wsl2"])
def test_without_a_listener_a_command_runs_and_cannot_change_modes(call_on_kernel, tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (directory := tmp_path / "agent").mkdir()
    arguments = ["/bin/sh", "-c", f"chmod 666 {private}; touch a && cp -p a b && chmod +x b && echo ran"]
    assert call_on_kernel(run_command, arguments, directory, "", 60, AgentPermissions()).stdout == "ran\n"
    assert private.stat().st_mode & 0o777 == 0o600


def test_the_time_zones_of_the_interpreter_are_readable(call_on_kernel, tmp_path, monkeypatch):
    """conda builds Python with TZPATH set to PREFIX/share/zoneinfo."""
    (zone := tmp_path / "zoneinfo/Tokyo").parent.mkdir()
    zone.write_text("TZif")
    monkeypatch.setitem(sysconfig.get_config_vars(), "TZPATH", str(zone.parent))
    with Harness() as harness:
        assert harness.run(Program(f"text = open({str(zone)!r}).read()"), "assert text == 'TZif'").all_passed


def test_without_landlock_the_refusal_names_the_systems_and_the_remedy(monkeypatch):
    monkeypatch.setattr(support, "get_landlock_abi", lambda: 0)
    with pytest.raises(InputError, match=r"Docker Desktop, gVisor and RHEL 8.*virtual machine.*allow_uncontained"):
        run_tests("x = 1", "assert x", untrusted=True)
    with Harness(allow_uncontained=True) as harness:
        assert harness.run(Program("x = 1"), "assert x", untrusted=True).all_passed


def test_memory_is_limited_where_memory_full_info_needs_root(monkeypatch):
    def deny_access(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", deny_access)
    assert usage.check_process_limits(os.getpid(), Limits(memory_mb=1, processes=10**6)).kind == "memory"
    assert usage.check_process_limits(os.getpid(), Limits(memory_mb=10**6, processes=10**6)) is None


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_descriptors_are_closed_when_the_open_file_limit_is_unlimited(platform):
    script = f"""
import os, sys
from bugforge_env.sandbox import kernel
sys.platform, os.sysconf = {platform!r}, lambda name: 2**63 - 1
for descriptor in (3, 4, 5, 6, 200):
    os.dup2(1, descriptor)
kernel.close_descriptors_except(4, 5)
print([descriptor for descriptor in range(256) if os.path.exists(descriptor)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0, 1, 2, 4, 5]\n"
