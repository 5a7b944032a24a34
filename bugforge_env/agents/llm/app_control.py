"""The HTTP endpoint through which a command agent restarts its web app and controls the browser."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from threading import Thread

from bugforge_env.discovery.actions import parse_action
from bugforge_env.discovery.prompts import ACTION_FAILED
from bugforge_env.discovery.trees import FileTree
from bugforge_env.discovery.workspace import APP_VERBS, AppWorkspace
from bugforge_env.errors import BugForgeError
from bugforge_env.sandbox.apps import HOST

_MAX_REQUEST_BYTES = 50_000
_POLL_INTERVAL_SECONDS = 0.05


@contextmanager
def serve_control_endpoint(workspace: AppWorkspace, read_files: Callable[[], FileTree]) -> Iterator[str]:
    """Accept actions for `workspace` by POST, and yield the URL. A restart deploys the result of `read_files`.

    The URL's path is a random token, so other users of the machine cannot send actions.
    """
    secret_path = f"/{secrets.token_urlsafe(16)}"

    def perform_action(action_text: str) -> tuple[HTTPStatus, str]:
        try:
            action = parse_action(action_text, APP_VERBS)
            output = (
                workspace.restart_app(read_files()) if action.verb == "restart" else workspace.perform_action(action)
            )
        except BugForgeError as error:
            return HTTPStatus.BAD_REQUEST, ACTION_FAILED.format(cause=error)
        return HTTPStatus.OK, output

    class ActionHandler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not secrets.compare_digest(self.path.encode(), secret_path.encode()):
                return self.send_error(HTTPStatus.NOT_FOUND)
            if not (length.isdecimal() and len(length) < 10 and int(length) <= _MAX_REQUEST_BYTES):
                return self.send_error(
                    HTTPStatus.BAD_REQUEST, f"send one action, of at most {_MAX_REQUEST_BYTES} bytes"
                )
            action_text = self.rfile.read(int(length)).decode(errors="replace")
            status, output = perform_action(action_text)
            workspace.turns.append((action_text, output))
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{output}\n".encode(errors="replace"))
            return None

        def log_message(self, *_: object) -> None:
            """Log nothing, because the trajectory already records each action."""

    with TCPServer((HOST, 0), ActionHandler) as server:
        Thread(target=server.serve_forever, args=(_POLL_INTERVAL_SECONDS,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_address[1]}{secret_path}"
        finally:
            server.shutdown()
