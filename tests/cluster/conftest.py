"""These tests need the ray extra, and take minutes: pytest tests/cluster."""

import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

from bugforge_env.cluster import connect

LOOPBACK_SCRIPT = Path(__file__).parents[2] / "benchmarks" / "loopback.py"
start_loopback_cluster = runpy.run_path(str(LOOPBACK_SCRIPT))["start_loopback_cluster"]
NODE_COUNT = 2


@pytest.fixture(scope="session")
def session_cluster():
    if find_spec("ray") is None:
        pytest.skip("needs the ray extra")
    with start_loopback_cluster(NODE_COUNT) as cluster:
        connect(cluster.address)
        yield cluster


@pytest.fixture
def cluster(session_cluster):
    for _ in range(NODE_COUNT - len(session_cluster.worker_nodes)):
        session_cluster.add_node(num_cpus=1, include_dashboard=False)
    return session_cluster


@pytest.fixture
def kill_node(cluster):
    """Yield an idempotent function that removes one node. The test fails if it never calls the function.

    Some nodes may have no worker yet, so the function kills every node and replaces all but one.
    """

    def kill_node_once():
        if len(original_nodes := list(cluster.worker_nodes)) == NODE_COUNT:
            for _ in range(NODE_COUNT - 1):
                cluster.add_node(num_cpus=1, include_dashboard=False)
            for node in original_nodes:
                cluster.remove_node(node, allow_graceful=False)

    yield kill_node_once
    assert len(cluster.worker_nodes) == NODE_COUNT - 1
