"""Adapts `os` and `shutil` to how the sandbox handles changes of file modes, owners and times."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import update_wrapper
from time import sleep
from typing import Any

ATTRIBUTE_FUNCTIONS = ("chmod", "fchmod", "chown", "fchown", "lchown", "utime", "setxattr", "removexattr")
REPARENTING_FUNCTIONS = ("rename", "replace", "link")
_SUPERVISOR_LOST_SECONDS = 1


class _OsFunction:
    """Replaces a function of `os`. Like a builtin, and unlike a Python function, it is not bound as a method."""

    def __init__(self, original: Callable[..., None], wrapper: Callable[..., None]) -> None:
        update_wrapper(self, original)
        self.__module__, self._original, self._wrapper = "os", original, wrapper

    def __call__(self, *arguments: Any, **options: Any) -> None:
        self._wrapper(self._original, *arguments, **options)

    def __reduce__(self) -> str:
        return self._original.__name__


def _wrap_os_function(name: str, wrapper: Callable[..., None]) -> None:
    original = getattr(os, name)
    replacement = vars(os)[name] = _OsFunction(original, wrapper)
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in functions:
            functions.add(replacement)


def retry_interrupted_calls(names: Iterable[str]) -> None:
    """Retry the functions `names` of `os` on EINTR. A signal interrupts a call that waits for the broker."""
    for name in names:
        _wrap_os_function(name, _call_with_retry)


def _call_with_retry(function: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
    while True:
        try:
            return function(*arguments, **options)
        except InterruptedError:
            continue
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
        # The supervisor was killed, so the kernel is killing the fork server and the caller will repeat the run.
        # Wait for that, instead of reporting ENOSYS as the result of a test.
        sleep(_SUPERVISOR_LOST_SECONDS)
        os._exit(1)


def tolerate_missing_broker() -> None:
    """Without a broker, every change of a mode or time fails with EPERM. Keep copying and touching files working."""
    import shutil

    _wrap_os_function("chmod", _chmod_if_unchanged)
    _wrap_os_function("utime", _touch_by_truncating)
    for name in ("copymode", "copystat"):
        vars(shutil)[name] = _suppress_permission_error(getattr(shutil, name))


def _suppress_permission_error(function: Callable[..., None]) -> Callable[..., None]:
    def call_ignoring_error(*arguments: Any, **options: Any) -> None:
        with suppress(PermissionError):
            function(*arguments, **options)

    return update_wrapper(call_ignoring_error, function)


def _chmod_if_unchanged(chmod: Callable[..., None], /, path: Any, mode: int, **options: Any) -> None:
    if stat.S_IMODE(os.stat(path, **options).st_mode) != stat.S_IMODE(mode):
        chmod(path, mode, **options)


def _touch_by_truncating(utime: Callable[..., None], /, path: Any, times: Any = None, **options: Any) -> None:
    """Truncating a file to its own size sets its modification time to now, and Landlock checks the access."""
    status = os.stat(path, **{name: value for name, value in options.items() if name != "ns"})
    if times is not None or options or isinstance(path, int) or not stat.S_ISREG(status.st_mode):
        return utime(path, times, **options)
    with open(path, "ab") as file:
        file.truncate(status.st_size)
    return None
