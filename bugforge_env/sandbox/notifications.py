"""The protocol of seccomp user notifications, described in seccomp_unotify(2). Needs 64-bit Linux.

It calls libc directly: importing `socket`, `fcntl` or the seccomp bindings in a worker would slow every fork.
"""

import ctypes
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from bugforge_env.sandbox.kernel import call_libc, confine_process, drop_capabilities

NEW_LISTENER_FLAG = 8  # SECCOMP_FILTER_FLAG_NEW_LISTENER

_AF_UNIX, _SOCK_SEQPACKET, _SOL_SOCKET, _SCM_RIGHTS = 1, 5, 1, 1
_MSG_CMSG_CLOEXEC = 0x40000000
_IOCTL_RECEIVE, _IOCTL_SEND, _IOCTL_ID_VALID = 0xC0502100, 0xC0182101, 0x40082102
_NOTIFICATION_FORMAT = "QI4xi12x6Q"  # struct seccomp_notif
_RESPONSE_FORMAT = "QqiI"  # struct seccomp_notif_resp
_MESSAGE_FORMAT = "PIPNPNi4x"  # struct msghdr
_CONTROL_FORMAT = "Niii"  # struct cmsghdr, then one file descriptor


class Notification(NamedTuple):
    """A system call that is blocked until the supervisor responds."""

    id: int
    thread_id: int
    syscall_number: int
    arguments: tuple[int, ...]


NotificationHandler = Callable[[int, Notification], None]
"""Takes the listener's descriptor and a notification, and must send the response."""


def create_socket_pair() -> tuple[int, int]:
    """Return two connected sockets, for `enter_sandbox` and `receive_listener`."""
    descriptors = (ctypes.c_int * 2)()
    call_libc("socketpair", _AF_UNIX, _SOCK_SEQPACKET | os.O_CLOEXEC, 0, ctypes.addressof(descriptors))
    return descriptors[0], descriptors[1]


def enter_sandbox(ruleset: int, seccomp_filter: bytes, sender: int | None) -> None:
    """Call `kernel.confine_process`. If `sender` is a socket, send the filter's listener descriptor through it."""
    if sender is None:
        confine_process(ruleset, seccomp_filter)
        return
    listener = confine_process(ruleset, seccomp_filter, NEW_LISTENER_FLAG)
    _transfer_descriptor("sendmsg", sender, listener)
    os.close(listener)  # with it, the process could approve its own system calls


def receive_listener(receiver: int) -> int | None:
    """Return the next descriptor sent to `receiver`, or None once every copy of the other socket is closed."""
    return _transfer_descriptor("recvmsg", receiver, -1)


def _transfer_descriptor(function: str, socket: int, descriptor: int) -> int | None:
    control_size = struct.calcsize(_CONTROL_FORMAT)
    control = ctypes.create_string_buffer(
        struct.pack(_CONTROL_FORMAT, control_size, _SOL_SOCKET, _SCM_RIGHTS, descriptor), control_size + 4
    )
    data = ctypes.create_string_buffer(1)
    vector = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(data), 1))
    header = struct.pack(_MESSAGE_FORMAT, 0, 0, ctypes.addressof(vector), 1, ctypes.addressof(control), len(control), 0)
    message = ctypes.create_string_buffer(header)
    if not call_libc(function, socket, ctypes.addressof(message), _MSG_CMSG_CLOEXEC):
        return None
    return int(struct.unpack_from(_CONTROL_FORMAT, control)[-1])


def _receive_notification(listener: int) -> Notification | None:
    """Call this when `listener` is readable. Return None if the system call was interrupted in the meantime."""
    buffer = ctypes.create_string_buffer(struct.calcsize(_NOTIFICATION_FORMAT))
    try:
        call_libc("ioctl", listener, _IOCTL_RECEIVE, ctypes.addressof(buffer))
    except (FileNotFoundError, InterruptedError):
        return None
    identifier, thread_id, syscall_number, *arguments = struct.unpack(_NOTIFICATION_FORMAT, buffer)
    return Notification(identifier, thread_id, syscall_number, tuple(arguments))


def check_pending(listener: int, notification: Notification) -> None:
    """Raise FileNotFoundError if the call is no longer blocked: what was read from its thread may then be stale."""
    call_libc("ioctl", listener, _IOCTL_ID_VALID, struct.pack("Q", notification.id))


def send_response(listener: int, notification: Notification, *, result: int = 0, error_number: int = 0) -> None:
    with suppress(FileNotFoundError):  # the call was interrupted, or its thread has exited
        call_libc(
            "ioctl", listener, _IOCTL_SEND, struct.pack(_RESPONSE_FORMAT, notification.id, result, -error_number, 0)
        )


def serve_listeners(listeners: list[int], handler: NotificationHandler, stop_descriptor: int) -> None:
    """Call `handler` for each notification on `listeners`, until `stop_descriptor` is readable.

    The calling thread loses its capabilities.
    """
    import select

    drop_capabilities()
    poller = select.poll()
    for descriptor in (*listeners, stop_descriptor):
        poller.register(descriptor, select.POLLIN)
    while stop_descriptor not in (events := dict(poller.poll())):
        for listener, event in events.items():
            if event & select.POLLHUP:  # no process is left under this listener's filter
                poller.unregister(listener)
            elif event & select.POLLIN and (notification := _receive_notification(listener)):
                handler(listener, notification)
