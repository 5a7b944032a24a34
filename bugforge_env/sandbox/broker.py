"""Performs the file system calls that Landlock cannot restrict to a directory, on behalf of a sandboxed process.

The broker resolves each path once, to an O_PATH descriptor. It checks the location of that descriptor and then
operates on it, so a symbolic link or argument that changes during the call cannot redirect the operation. The kernel is
never told to continue the original call. Landlock denies hard links to files outside the writable paths.
"""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from bugforge_env.sandbox.kernel import call_libc
from bugforge_env.sandbox.notifications import Notification, check_pending, send_response

# For each system call: the operation, then the names of its parameters in order.
ATTRIBUTE_SYSCALLS = {
    "chmod": "chmod path mode",
    "fchmod": "chmod fd mode",
    "fchmodat": "chmod fd path mode",
    "fchmodat2": "chmod fd path mode at_flags",
    "chown": "chown path uid gid",
    "lchown": "chown path uid gid",
    "fchown": "chown fd uid gid",
    "fchownat": "chown fd path uid gid at_flags",
    "utime": "utime path utimbuf",
    "utimes": "utime path timeval",
    "futimesat": "utime fd path timeval",
    "utimensat": "utime fd path timespec at_flags",
    "setxattr": "setxattr path name value size flags",
    "lsetxattr": "setxattr path name value size flags",
    "fsetxattr": "setxattr fd name value size flags",
    "removexattr": "removexattr path name",
    "lremovexattr": "removexattr path name",
    "fremovexattr": "removexattr fd name",
}
# Landlock ABI 1 denies these between any two directories.
REPARENTING_SYSCALLS = {
    "rename": "rename path new_path",
    "renameat": "rename fd path new_fd new_path",
    "renameat2": "rename fd path new_fd new_path flags",
    "link": "link path new_path",
    "linkat": "link fd path new_fd new_path at_flags",
}
_SIGNATURES = {**ATTRIBUTE_SYSCALLS, **REPARENTING_SYSCALLS}
_NO_FOLLOW_SYSCALLS = ("lchown", "lsetxattr", "lremovexattr", "link", "linkat")

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000
_RENAME_FLAGS = 0b11  # RENAME_NOREPLACE and RENAME_EXCHANGE, but not RENAME_WHITEOUT, which creates a device
_PATH_MAX, _XATTR_SIZE_MAX = 4096, 65536
_OWN_PROCESS_PREFIXES = {b"/proc/self/": b"", b"/proc/thread-self/": b"", b"/dev/fd/": b"fd/"}


class FileBroker:
    """A handler for `serve_listeners`, which drops capabilities, so the kernel checks the caller's own rights."""

    def __init__(self, writable_paths: list[str], syscall_names: dict[int, str]) -> None:
        self._prefixes = tuple(os.path.join(os.path.realpath(path), "") for path in writable_paths)
        self._syscall_names = syscall_names

    def handle_notification(self, listener: int, notification: Notification) -> None:
        """Perform the call if its files are in `writable_paths`, and fail it with EPERM otherwise."""
        name, error_number = self._syscall_names[notification.syscall_number], 0
        try:
            with ExitStack() as descriptors:
                operation = _SyscallRequest(name, notification, self._prefixes, descriptors).prepare_operation()
                check_pending(listener, notification)
                operation()
        except OSError as error:
            error_number = error.errno or errno.EPERM
        send_response(listener, notification, error_number=error_number)


class _SyscallRequest:
    """Decodes the arguments of one system call. Every descriptor that it opens is closed with `descriptors`."""

    def __init__(
        self, name: str, notification: Notification, prefixes: tuple[str, ...], descriptors: ExitStack
    ) -> None:
        self._name, self._prefixes, self._descriptors = name, prefixes, descriptors
        self._operation, *parameters = _SIGNATURES[name].split()
        self._arguments = dict(zip(parameters, notification.arguments, strict=False))
        self._process_directory = b"/proc/%d/" % notification.thread_id

    def prepare_operation(self) -> Callable[[], object]:
        operation, arguments = self._operation, self._arguments
        if operation == "rename":
            if (flags := arguments.get("flags", 0)) & ~_RENAME_FLAGS:
                raise OSError(errno.EINVAL, "unsupported flags")
            source, destination = self._open_parent("fd", "path"), self._open_parent("new_fd", "new_path")
            return partial(call_libc, "renameat2", *source, *destination, flags)
        target = self._open_target()
        if operation == "link":
            destination = self._open_parent("new_fd", "new_path")
            return partial(call_libc, "linkat", _AT_FDCWD, target, *destination, _AT_SYMLINK_FOLLOW)
        if operation == "chmod":
            return partial(call_libc, "chmod", target, arguments["mode"])
        if operation == "chown":
            return partial(call_libc, "chown", target, arguments["uid"], arguments["gid"])
        if operation == "utime":
            return partial(call_libc, "utimensat", _AT_FDCWD, target, self._read_times(), 0)
        name = self._read_string(arguments["name"])
        if not name.startswith(b"user."):  # `cp -p` then falls back from an ACL to chmod
            raise OSError(errno.EOPNOTSUPP, "only user attributes are supported")
        if stat.S_ISDIR(os.stat(target).st_mode):  # a directory that is reused between runs would keep them
            raise OSError(errno.EPERM, "attributes of directories cannot be changed")
        if operation == "removexattr":
            return partial(call_libc, "removexattr", target, name)
        if (size := arguments["size"]) > _XATTR_SIZE_MAX:
            raise OSError(errno.E2BIG, "size exceeds XATTR_SIZE_MAX")
        value = self._read_bytes(arguments["value"], size)
        return partial(call_libc, "setxattr", target, name, value, size, arguments["flags"])

    def _open_target(self) -> bytes:
        """Return a path in /proc/self/fd for the file that the call names."""
        arguments = self._arguments
        at_flags = arguments.get("at_flags", 0)
        is_descriptor_only = "fd" in arguments and not arguments.get("path")
        path = b"" if is_descriptor_only else self._read_string(arguments["path"])
        if is_descriptor_only or (not path and at_flags & _AT_EMPTY_PATH):
            descriptor = self._open_descriptor("fd")
        else:
            no_follow = at_flags & _AT_SYMLINK_NOFOLLOW or self._name in _NO_FOLLOW_SYSCALLS
            descriptor = self._open_path(
                "fd", path, os.O_NOFOLLOW if no_follow and not at_flags & _AT_SYMLINK_FOLLOW else 0
            )
        return self._check_writable(descriptor)

    def _open_parent(self, descriptor_parameter: str, path_parameter: str) -> tuple[int, bytes]:
        """Return a descriptor of the path's directory, and the path's last component with any trailing slashes."""
        path = self._read_string(self._arguments[path_parameter])
        name_index = path.rstrip(b"/").rfind(b"/") + 1
        if path and not path.strip(b"/"):
            raise OSError(errno.EBUSY, "the path is the root directory")
        parent = self._open_path(descriptor_parameter, path[:name_index] or b".", os.O_DIRECTORY)
        self._check_writable(parent)
        return parent, path[name_index:]

    def _check_writable(self, descriptor: int) -> bytes:
        link = f"/proc/self/fd/{descriptor}"
        if not f"{os.readlink(link)}/".startswith(self._prefixes):
            raise OSError(errno.EPERM, "the file is outside the writable paths")
        return link.encode()

    def _open_path(self, descriptor_parameter: str, path: bytes, flags: int) -> int:
        for prefix, replacement in _OWN_PROCESS_PREFIXES.items():  # glibc implements lchmod through /proc/self/fd
            if path.startswith(prefix):
                path = self._process_directory + replacement + path[len(prefix) :]
        parent = None if path.startswith(b"/") else self._open_descriptor(descriptor_parameter)
        return self._open_and_register(path, os.O_PATH | flags, parent)

    def _open_descriptor(self, parameter: str) -> int:
        """Open the file behind one of the calling thread's descriptors, by default its working directory."""
        number = ctypes.c_int(self._arguments.get(parameter, _AT_FDCWD)).value
        try:
            return self._open_and_register(
                self._process_directory + (b"cwd" if number == _AT_FDCWD else b"fd/%d" % number), os.O_PATH
            )
        except FileNotFoundError:
            raise OSError(errno.EBADF, f"descriptor {number} is not open") from None

    def _open_and_register(self, path: bytes, flags: int, parent: int | None = None) -> int:
        descriptor = os.open(path, flags, dir_fd=parent)
        self._descriptors.callback(os.close, descriptor)
        return descriptor

    def _read_times(self) -> bytes | int:
        """Return the access and modification times as two `struct timespec`, or NULL for the current time."""
        layout = next(name for name in ("timespec", "timeval", "utimbuf") if name in self._arguments)
        if not (address := self._arguments[layout]):
            return 0
        if layout == "utimbuf":
            return struct.pack("q8xq8x", *struct.unpack("2q", self._read_bytes(address, 16)))
        times = list(struct.unpack("4q", self._read_bytes(address, 32)))
        if layout == "timeval":
            if not all(0 <= microseconds < 1_000_000 for microseconds in times[1::2]):
                raise OSError(errno.EINVAL, "tv_usec is out of range")
            times[1::2] = [microseconds * 1000 for microseconds in times[1::2]]
        return struct.pack("4q", *times)

    def _read_string(self, address: int) -> bytes:
        string, terminator, _ = self._read_bytes(address, _PATH_MAX, min_size=1).partition(b"\0")
        if not terminator:
            raise OSError(errno.ENAMETOOLONG, "the string exceeds PATH_MAX")
        return string

    def _read_bytes(self, address: int, size: int, min_size: int | None = None) -> bytes:
        memory = self._open_and_register(self._process_directory + b"mem", os.O_RDONLY)
        try:
            data = os.pread(memory, size, address)
        except (OSError, OverflowError):
            data = b""
        if len(data) < (size if min_size is None else min_size):
            raise OSError(errno.EFAULT, f"address {address:#x} is not mapped")
        return data
