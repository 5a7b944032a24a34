"""A multi-node Ray cluster on this machine that uses only the loopback interface. Start it before importing Ray."""

import os
import secrets
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest import mock


@contextmanager
def start_loopback_cluster(node_count):
    """Yield a `ray.cluster_utils.Cluster` with a head node that has no CPU, and `node_count` nodes with one each."""
    with TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as directory:
        environment_variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            # Despite its name this applies on Linux too: nodes bind 127.0.0.1 and do not probe a route to 8.8.8.8.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": directory,
        }
        with mock.patch.dict(os.environ, environment_variables):
            import ray
            from ray.cluster_utils import Cluster

            if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                raise RuntimeError(
                    "Ray was imported before the cluster started, so it cannot be restricted to loopback"
                )
            cluster = Cluster()
            try:
                # Even with the dashboard and the statistics off, this process would query cloud metadata servers.
                with mock.patch("ray._private.node.Node.start_api_server"):
                    cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True)
                for _ in range(node_count):
                    cluster.add_node(num_cpus=1, include_dashboard=False)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()
