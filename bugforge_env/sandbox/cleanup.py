"""Removes the files that sandboxed code has left, whatever modes it has set. No symbolic link is followed."""

import os
import stat
import sys
from contextlib import suppress

_SCRATCH_MODE = 0o755


def remove_path(path: "str | os.PathLike[str]") -> None:
    """Remove the file, symbolic link or directory tree at `path`."""
    import shutil

    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        if sys.platform == "win32":
            raise
        _set_directory_mode(path, stat.S_IRWXU)
        for _, subdirectories, _, descriptor in os.fwalk(path):
            for name in subdirectories:
                with suppress(NotADirectoryError):  # a symbolic link to a directory
                    _set_directory_mode(name, stat.S_IRWXU, descriptor)
        shutil.rmtree(path)


def discard_path(path: "str | os.PathLike[str]") -> None:
    """Call `remove_path`, ignoring errors. For final clean-up, where no caller can handle them."""
    with suppress(OSError, RecursionError):
        remove_path(path)


def reset_directory_mode(path: "str | os.PathLike[str]") -> None:
    """Undo a `chmod` of a directory that is reused between runs. Do nothing if `path` is missing or no directory."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if sys.platform != "win32" and stat.S_IMODE(os.lstat(path).st_mode) != _SCRATCH_MODE:
            _set_directory_mode(path, _SCRATCH_MODE)


def _set_directory_mode(path: "str | os.PathLike[str]", mode: int, parent: int | None = None) -> None:
    """Raise NotADirectoryError for a symbolic link, even one that a running process swaps in during the call."""
    if sys.platform == "linux":
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=parent)
        try:
            os.chmod(f"/proc/self/fd/{descriptor}", mode)
        finally:
            os.close(descriptor)
    else:
        os.chmod(path, mode, dir_fd=parent, follow_symlinks=False)
