"""The connection to a Ray cluster, which fails fast if the address is unusable."""

import logging
import os
import re
import socket
from importlib.util import find_spec

from bugforge_env.errors import InputError

_ADDRESS = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>[0-9]{1,5})")
_CONNECT_TIMEOUT_SECONDS = 3
# With its default settings, Ray retries an unreachable address for many minutes.
_RAY_RETRY_SETTINGS = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": "5"}

_connected_address: str | None = None


def connect(address: str | None) -> None:
    """Connect this process to the Ray cluster at `address` for the rest of its lifetime.

    An existing connection made with `ray.init` is reused.

    Args:
        address: HOST:PORT of the head node, "auto" for the cluster that this machine belongs to, or None to do nothing.

    Raises:
        InputError: `address` is malformed or unreachable, Ray is not installed, or this process is connected to
            another cluster.
    """
    global _connected_address
    if address is None:
        return
    match = _ADDRESS.fullmatch(address)
    if address != "auto" and not (match and 0 < int(match["port"]) < 2**16):
        raise InputError(f"invalid cluster address {address!r}: expected HOST:PORT of the head node, or auto")
    if find_spec("ray") is None:
        raise InputError('a cluster needs the ray extra: in a clone of BugForge, pip install ".[ray]"')
    if match:
        _check_connection(address, match["host"], int(match["port"]))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    for name, value in _RAY_RETRY_SETTINGS.items():
        os.environ.setdefault(name, value)

    import ray

    if ray.is_initialized():
        gcs_address = ray.get_runtime_context().gcs_address
        if address not in ("auto", _connected_address, gcs_address):
            raise InputError(f"this process is connected to the cluster at {gcs_address}, so it cannot use {address}")
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray's connection errors have no common base class
        reason = str(error.__cause__ or error).strip().rpartition("\n")[2]  # the message may contain a traceback
        raise InputError(f"cannot join the Ray cluster {address}: {reason}") from None
    _connected_address = address


def _check_connection(address: str, host: str, port: int) -> None:
    try:
        socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"no Ray cluster is reachable at {address} ({reason}): start one with `ray start --head`"
        ) from None
