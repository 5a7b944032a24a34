"""The supervisor of a test worker. It runs outside the sandbox, brokers file operations, and cleans up at the end."""

import os
import signal
import sys
from contextlib import suppress
from typing import Any

from bugforge_env.sandbox import attributes, kernel, notifications
from bugforge_env.sandbox.broker import FileBroker
from bugforge_env.sandbox.cleanup import discard_path
from bugforge_env.sandbox.semaphores import use_unnamed_semaphores

_brokered_syscalls: list[str] = []  # in a sandboxed child: the names of the calls that its supervisor performs


def fork_sandboxed(directory: str, settings: dict[str, Any], process_count: int) -> int:
    """Fork `process_count` children in one process group, each in a Landlock domain of its own.

    Return the child's zero-based index in each child. The parent becomes the supervisor and never returns: at the end
    of its standard input, it kills the children's process group and removes `directory`.

    `settings` has the keys of `SandboxProfile.to_settings`, or a "ruleset" of None to run without a sandbox. Its
    "pipes" are the descriptors that only the children keep open.
    """
    kernel.adopt_orphans()
    sockets = notifications.create_socket_pair() if settings.get("brokered_syscalls") else None
    process_group = 0
    for index in range(process_count):
        if not (child_pid := os.fork()):
            os.setpgid(0, process_group)
            _enter_sandbox(settings, sockets)
            return index
        process_group = process_group or child_pid
        with suppress(OSError):
            os.setpgid(child_pid, process_group)  # also here, so that the group exists whichever process runs first
    try:
        for pipe in settings["pipes"]:
            os.close(pipe)
        if sockets:
            _run_broker(FileBroker(settings["writable_paths"], settings["brokered_syscalls"]), *sockets)
        else:
            os.read(0, 1)
    finally:
        _kill_process_group(process_group)
        discard_path(directory)
    os._exit(0)


def adapt_standard_library() -> None:
    """Replace the functions that the sandbox would break. Call this in a sandboxed child, after its imports."""
    if _brokered_syscalls:
        attributes.retry_interrupted_calls(attributes.ATTRIBUTE_FUNCTIONS)
    else:
        attributes.tolerate_missing_broker()
    if "renameat" in _brokered_syscalls:
        attributes.retry_interrupted_calls(attributes.REPARENTING_FUNCTIONS)
    if "multiprocessing" in sys.modules:
        use_unnamed_semaphores()


def _enter_sandbox(settings: dict[str, Any], sockets: tuple[int, int] | None) -> None:
    kernel.adopt_orphans()
    kernel.limit_files()
    if sockets:
        receiver, sender = sockets
        kernel.exit_with_parent()  # so that the worker is replaced, and no brokered call fails with ENOSYS
        notifications.enter_sandbox(settings["ruleset"], settings["filter"], sender)
        os.close(receiver)
        os.close(sender)
        _brokered_syscalls.extend(settings["brokered_syscalls"].values())
    elif settings["ruleset"] is not None:
        notifications.enter_sandbox(settings["ruleset"], settings["filter"], None)


def _run_broker(broker: FileBroker, receiver: int, sender: int) -> None:
    """Handle the children's notifications until standard input is readable."""
    os.close(sender)
    listeners = []
    while (listener := notifications.receive_listener(receiver)) is not None:
        listeners.append(listener)
    notifications.serve_listeners(listeners, broker.handle_notification, stop_descriptor=0)


def _kill_process_group(process_group: int) -> None:
    with suppress(OSError):
        os.killpg(process_group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, kernel.ANY_CHILD)
