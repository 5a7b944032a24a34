"""The backend whose workers are actors on the Ray cluster that this process is connected to."""

import hashlib
from collections import Counter
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, cast

import cachetools
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bugforge_env.cluster.messages import encode_error
from bugforge_env.errors import InputError


def count_cores_by_node() -> dict[str, int]:
    """Return the core count of each live node that has any, by node id."""
    core_counts = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    return {node_id: count for node_id, count in core_counts.items() if count}


@cache
def compute_source_digest() -> str:
    """Hash this package's source. The version number is too coarse: results can change within one version."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


class RayBackend:
    def __init__(self) -> None:
        self._actor_class: Any = ray.remote(_create_actor_class(compute_source_digest()))
        # The init message contains the policies. The object store transfers it once per node, not once per worker.
        self._store_message = cachetools.cached(cache={})(ray.put)
        self._oversubscribed_counts = Counter[str]()

    def start_worker(self, index: int, init_message: bytes, *, oversubscribe: bool) -> tuple[_RayWorker, Future[bytes]]:
        options = self._assign_shared_core() if oversubscribe else {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
        worker = _RayWorker(self._actor_class.options(**options).remote())
        return worker, worker.send_message(self._store_message(init_message))

    def _assign_shared_core(self) -> dict[str, Any]:
        """Return actor options that reserve no core, since none may be free after a node is lost.

        The actor is scheduled on the node with the fewest such actors per core.
        """
        if not (core_counts := count_cores_by_node()):
            return {"num_cpus": 1}
        node_id = min(core_counts, key=lambda node_id: self._oversubscribed_counts[node_id] / core_counts[node_id])
        self._oversubscribed_counts[node_id] += 1
        return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=True)}


class _RayWorker:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def send_message(self, message: bytes) -> Future[bytes]:
        return cast(Future[bytes], self._actor.handle_message.remote(message).future())

    def kill(self) -> None:
        ray.kill(self._actor)


def _create_actor_class(driver_digest: str) -> type:
    """Return an actor class that rejects a node whose source does not match `driver_digest`.

    The class is local so that it is pickled by value, and can report a node that cannot import this package.
    """
    import_error_reply, version_error_reply = (
        encode_error(InputError(f"a node of the cluster {problem}: install the same BugForge version on every node"))
        for problem in ("cannot import BugForge or one of its dependencies", "has another version of BugForge")
    )

    class BugForgeWorker:
        def handle_message(self, message: bytes) -> bytes:
            try:
                from bugforge_env.cluster.messages import handle_message
                from bugforge_env.cluster.ray_backend import compute_source_digest
            except ImportError:
                return import_error_reply
            return handle_message(message) if compute_source_digest() == driver_digest else version_error_reply

    return BugForgeWorker
