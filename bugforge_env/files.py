"""Atomic file writes: after a kill, Ctrl-C or a full disk, a file has either its old or its new contents."""

import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

type FileContents = bytes | Iterable[bytes]

_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")


def write_file_atomically(path: Path, contents: FileContents) -> None:
    """Replace the file at `path`, or its target if it is a symbolic link, and keep its permissions and owner."""
    write_files_atomically({path: contents})


def write_files_atomically(files: Mapping[Path, FileContents]) -> None:
    """Replace each path in `files` atomically, but none until the new contents of all are on disk.

    Raises:
        OSError: A file cannot be written. Its `filename` is that file's key in `files`.
    """
    temporary_paths: dict[Path, Path] = {}
    try:
        with ExitStack() as staged_files:
            for path, contents in files.items():
                chunks = [contents] if isinstance(contents, bytes) else contents
                if path.exists() and not path.is_file():  # a pipe or a device must not be replaced by a regular file
                    with _attribute_errors_to(path), path.open("wb") as stream:
                        stream.writelines(chunks)
                else:
                    temporary_paths[path] = path.resolve().with_name(f".bugforge-{secrets.token_hex(4)}")
                    staged_files.enter_context(_stage_file(temporary_paths[path], chunks, path))
        for path, temporary_path in temporary_paths.items():
            with _attribute_errors_to(path):
                temporary_path.replace(path.resolve())
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):  # the file was renamed to its target, or was never created
                temporary_path.unlink()


@contextmanager
def _attribute_errors_to(path: Path) -> Iterator[None]:
    """Re-raise an OSError with `path` as its filename, which would otherwise be the temporary file's or None."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def _stage_file(temporary_path: Path, chunks: Iterable[bytes], target_path: Path) -> Iterator[None]:
    """Write `chunks` to disk on entry, and ensure on a normal exit that the file is named `temporary_path`."""
    with _attribute_errors_to(target_path):
        anonymous_file = _open_anonymous_file(temporary_path.parent)
        file = anonymous_file or temporary_path.open("xb")
    try:
        with _attribute_errors_to(target_path):
            _copy_owner_and_mode(target_path, file.fileno())
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        yield
        if anonymous_file:
            with _attribute_errors_to(target_path):
                # Both paths are absolute: `src_dir_fd` only makes Python follow the symbolic link in /proc.
                os.link(_DESCRIPTOR_DIRECTORY / str(file.fileno()), temporary_path, src_dir_fd=file.fileno())
    finally:
        with suppress(OSError):  # `close` retries a flush that failed
            file.close()


def _copy_owner_and_mode(source_path: Path, descriptor: int) -> None:
    if sys.platform != "win32" and source_path.exists():
        source_status = source_path.stat()
        with suppress(OSError):  # set the group first, since only root may change the user
            os.fchown(descriptor, -1, source_status.st_gid)
            os.fchown(descriptor, source_status.st_uid, -1)
        os.fchmod(descriptor, stat.S_IMODE(source_status.st_mode))


def _open_anonymous_file(directory: Path) -> BinaryIO | None:
    """Open an O_TMPFILE file in `directory`, which a kill cannot leave behind. Return None if that is unsupported."""
    if sys.platform == "linux" and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
