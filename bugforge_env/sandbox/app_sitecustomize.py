"""Gives a Python web app its listening socket on systems without seccomp notifications.

It is copied to the app's PYTHONPATH as `sitecustomize.py`, so it can import only the standard library. It enforces
nothing: the seccomp filter denies `bind` and UDP sockets in any case.
"""

import os
import socket
from typing import Any

DESCRIPTOR_VARIABLE = "BUGFORGE_SERVER_SOCKET"
_original_init = socket.socket.__init__


def _bind_to_server_socket(self: socket.socket, _address: object) -> None:
    os.dup2(int(os.environ[DESCRIPTOR_VARIABLE]), self.fileno(), inheritable=self.get_inheritable())
    self.settimeout(self.gettimeout())  # applies this socket's O_NONBLOCK to the new file description


def _init_without_udp(self: socket.socket, family: int = -1, type: int = -1, *arguments: Any, **options: Any) -> None:
    _original_init(self, family, socket.SOCK_STREAM if type == socket.SOCK_DGRAM else type, *arguments, **options)


if __name__ == "sitecustomize":
    socket.socket.bind = _bind_to_server_socket  # type: ignore[method-assign, assignment]
    socket.socket.__init__ = _init_without_udp  # type: ignore[method-assign]
