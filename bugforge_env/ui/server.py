"""The HTTP server for the app, configured for running untrusted pasted code."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from threading import Thread

import streamlit as st
import uvicorn
from streamlit.web.bootstrap import load_config_options

from bugforge_env import fix
from bugforge_env.errors import BugForgeError, InputError
from bugforge_env.harness import is_contained
from bugforge_env.sandbox.support import describe_missing_sandbox
from bugforge_env.ui.app import show_app
from bugforge_env.ui.catalog import Catalog
from bugforge_env.ui.gallery import GALLERY_EXAMPLES
from bugforge_env.ui.origin_middleware import SameOriginMiddleware

_LOOPBACK_ADDRESS = "127.0.0.1"
# These override the user's Streamlit configuration and environment.
_STREAMLIT_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # a full collection after every click costs more than most repairs
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableCORS": True,
    "server.enableStaticServing": False,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 2,
    "theme.baseFontSize": 15,
    "theme.primaryColor": "#c2410c",
    "theme.light.primaryColor": "#c2410c",
    "theme.dark.primaryColor": "#ea580c",
}


def serve_app(
    catalog: Catalog,
    port: int,
    address: str = _LOOPBACK_ADDRESS,
    host_names: Iterable[str] = (),
    on_listening: Callable[[str], object] = print,
) -> None:
    """Serve the app until Ctrl-C.

    Args:
        catalog: The agents, datasets and runs that users can select.
        port: The TCP port, or 0 for any free port.
        address: The IP address to listen on.
        host_names: The host names to accept in addition to `localhost`.
        on_listening: Called with the app's URL once the socket is listening.

    Raises:
        InputError: The port or address is unusable, or other machines could connect and there is no sandbox.
    """

    def run_script() -> None:
        show_app(catalog)

    host_names = tuple(host_names)
    listen_address = _validate_address(address, host_names)
    family = socket.AF_INET6 if listen_address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    with listener:
        # Accepted connections inherit TCP_NODELAY. asyncio sets it only on the sockets that it creates.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        # `App.run` would put the launcher's directory on sys.path, which determines what sandboxed code may read.
        load_config_options({**_STREAMLIT_OPTIONS, "server.address": address, "server.port": port})
        app = SameOriginMiddleware(st.App(run_script), host_names)
        Thread(target=_warm_up, daemon=True).start()
        host = (
            "localhost" if listen_address.is_unspecified else f"[{address}]" if listen_address.version == 6 else address
        )
        on_listening(f"http://{host}:{port}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])


def _validate_address(address: str, host_names: tuple[str, ...]) -> IPv4Address | IPv6Address:
    try:
        listen_address = ip_address(address)
    except ValueError:
        raise InputError(f"--listen takes an IP address, such as 0.0.0.0, not {address!r}") from None
    # A host name on loopback implies a reverse proxy, which also exposes the app to other machines.
    if (host_names or not listen_address.is_loopback) and not is_contained():
        raise InputError(describe_missing_sandbox("serving the page to other machines", can_override=False))
    return listen_address


def _warm_up() -> None:
    """Load the policy and start a worker while the browser opens."""
    with suppress(BugForgeError):  # the user's first search reports the same error
        fix(GALLERY_EXAMPLES[0].code, GALLERY_EXAMPLES[0].tests, max_runs=1)
