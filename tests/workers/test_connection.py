"""Validation of the `cluster` argument. These tests do not need Ray."""

import socket
import sys

import pytest

from bugforge_env import Program, Task
from bugforge_env.cluster import connect, connection
from bugforge_env.dataset.pdb.making import Recipe, generate_pdb
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate
from bugforge_env.harness import Harness
from bugforge_env.task import Project


@pytest.mark.parametrize("address", ["", "local", "127.0.0.1", "127.0.0.1:99999", "ray://127.0.0.1:10001"])
def test_malformed_address_is_rejected(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        connect(address)


def test_missing_ray_extra_is_reported_before_any_output(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="needs the ray extra"):
        evaluate("random", limit=1, cluster="auto", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_refused_connection_is_reported_with_its_address(monkeypatch):
    monkeypatch.setattr(connection, "find_spec", lambda name: True)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"no Ray cluster is reachable at 127.0.0.1:\d+ \(Connection refused\)"):
            connect(f"127.0.0.1:{bound_socket.getsockname()[1]}")


def test_driver_only_work_is_rejected_on_workers(tmp_path):
    project_task = Task("t", Program("x = 1", project=Project(str(tmp_path), sys.executable)), "")
    with pytest.raises(InputError, match="to a cluster"):
        evaluate("random", [project_task], cluster="auto", out=tmp_path / "run")
    with pytest.raises(InputError, match="this machine"):
        evaluate("cmd:true", limit=1, cluster="auto", out=tmp_path / "run")
    with pytest.raises(InputError, match="one process"):
        generate_pdb([], Recipe(drafter=str), Harness(), workers=2)
