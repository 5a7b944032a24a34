"""The sandbox profile of a web app: that of code under test, plus one loopback socket that the supervisor provides.

Neither Landlock nor seccomp can check the address in a `bind`, and many systems deny users a network namespace. So the
app never binds: the supervisor receives the call as a notification, and replaces the app's socket with its own.
"""

import errno
import os
import re
import socket
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bugforge_env.sandbox import candidate_profile, filters
from bugforge_env.sandbox.broker import FileBroker
from bugforge_env.sandbox.notifications import Notification, send_response
from bugforge_env.sandbox.profile import SandboxProfile
from bugforge_env.sandbox.support import KernelFeatures, get_kernel_features

if TYPE_CHECKING:
    from seccompy.notify import Listener

SCRIPTS_DIRECTORY = str(Path(sys.executable).parent)
"""Contains the `flask` and `uvicorn` commands."""
_RESOLVER_FILES = ("/etc/hosts", "/etc/nsswitch.conf")


def build_profile(directory: Path, site_directory: Path, hidden_paths: Sequence[str]) -> SandboxProfile:
    """Return a profile that can write `directory`, and read Python and `site_directory` except `hidden_paths`."""
    readable = [*candidate_profile.get_python_paths(), SCRIPTS_DIRECTORY, site_directory, *_RESOLVER_FILES]
    ruleset = candidate_profile.build_ruleset(directory, readable, [Path(path).resolve() for path in hidden_paths])
    return SandboxProfile(ruleset, _build_filter(get_kernel_features()), [directory])


@cache
def _build_filter(features: KernelFeatures) -> bytes:
    from seccompy import Action, CmpOp, Filter

    rules = Filter(Action.ERRNO | errno.ENOSYS)
    for protocol in (0, socket.IPPROTO_TCP):
        rules.allow("socket", args=[*_match_ipv4_socket(socket.SOCK_STREAM), (2, CmpOp.EQ, protocol)])
    rules.errno("socket", errno.EAFNOSUPPORT, args={0: socket.AF_INET6})
    if features.has_notifications:
        rules.notify("bind")
        rules.notify("socket", args=_match_ipv4_socket(socket.SOCK_DGRAM))
    else:
        filters.ignore_attribute_changes(rules)
    for name in ("accept", "accept4"):
        rules.allow(name)
    rules.errno("listen", 0)  # the server socket already listens, and an unbound socket would listen on every address
    for name, flags_index in (("sendto", 3), ("sendmsg", 2)):  # with MSG_FASTOPEN, these calls connect
        rules.errno(name, errno.EPERM, args=[(flags_index, CmpOp.MASKED_EQ, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN)])
    filters.add_candidate_rules(rules, features)
    return rules.program


def _match_ipv4_socket(socket_type: int) -> list[Any]:
    from seccompy import CmpOp

    return [(0, CmpOp.EQ, socket.AF_INET), (1, CmpOp.MASKED_EQ, socket_type, 0xF)]


class AppBroker:
    """Handles the `bind` and UDP `socket` calls of one app, and passes its other notifications to `file_broker`."""

    def __init__(self, listener: Listener, server_socket: socket.socket, file_broker: FileBroker) -> None:
        from seccompy import syscall_nr

        self._listener, self._server_socket, self._file_broker = listener, server_socket, file_broker
        self._handlers = {syscall_nr("bind"): self._replace_socket, syscall_nr("socket"): self._create_inert_socket}

    def handle_notification(self, listener: int, notification: Notification) -> None:
        if not (handler := self._handlers.get(notification.syscall_number)):
            self._file_broker.handle_notification(listener, notification)
            return
        try:
            result = handler(notification)
        except OSError:
            send_response(listener, notification, error_number=errno.EBADF)
        else:
            send_response(listener, notification, result=result)

    def _replace_socket(self, notification: Notification) -> int:
        """Replace the socket being bound with the server socket, whatever the address, and keep its flags."""
        from seccompy.notify import AddFdFlag

        descriptor = notification.arguments[0] & 0x7FFFFFFF
        match = re.search(r"flags:\s*(\d+)", Path(f"/proc/{notification.thread_id}/fdinfo/{descriptor}").read_text())
        flags = int(match[1], 8) if match else 0
        self._server_socket.setblocking(not flags & os.O_NONBLOCK)
        self._listener.addfd(
            notification.id,
            self._server_socket.fileno(),
            newfd=descriptor,
            flags=AddFdFlag.SETFD,
            newfd_flags=flags & os.O_CLOEXEC,
        )
        return 0

    def _create_inert_socket(self, notification: Notification) -> int:
        """Return a TCP socket, which cannot connect, for a UDP one. Flask on 0.0.0.0 crashes if `socket` fails."""
        with socket.socket() as inert_socket:
            return self._listener.addfd(notification.id, inert_socket.fileno(), newfd_flags=os.O_CLOEXEC)
