"""Checks and locks that keep a command's outputs from overlapping its inputs or another command's outputs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bugforge_env.errors import InputError

LOCK_NAME = ".lock"
_LOCK_TIMEOUT_SECONDS = 0.5  # `is_directory_locked` holds the lock briefly


def check_outputs(output_paths: Iterable[Path], input_paths: Iterable[str | os.PathLike[str]]) -> None:
    """Raise InputError if one of `output_paths` is in `input_paths` or inside one of them, also through a link."""
    outputs = list(output_paths)
    for input_path in filter(Path.exists, map(Path, input_paths)):
        for output in outputs:
            if any(_is_same_file(parent, input_path) for parent in _list_parents(output)):
                raise InputError(f"the output {output} is inside the input {input_path}: choose a path outside it")
            # A file in an input directory may be a link to the output.
            members = input_path.rglob("*") if output.is_file() else ()
            if any(_is_same_file(output, path) for path in (input_path, *members)):
                raise InputError(f"the output {output} would overwrite the input {input_path}: choose another path")


def _list_parents(path: Path) -> list[Path]:
    """Return the directories that contain `path`, and those that contain its target if it is a symbolic link."""
    return [*(path.parent.resolve() / path.name).parents, *path.resolve().parents]


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its write lock. Raise InputError if another command holds it."""
    with _hold_lock(directory / LOCK_NAME, directory):
        yield


@contextmanager
def lock_files(paths: Iterable[Path]) -> Iterator[None]:
    """Hold a write lock for each of `paths`. Raise InputError if another command is writing one, or its directory."""
    with ExitStack() as locks:
        for path in paths:
            if path.is_file() or not path.exists():  # a pipe or a device is never replaced
                target = path.resolve()
                if is_directory_locked(target.parent):
                    raise InputError(f"another process is writing {target.parent}")
                locks.enter_context(_hold_lock(target.with_name(f".{target.name}{LOCK_NAME}"), path))
        yield


def is_directory_locked(directory: Path) -> bool:
    if not (directory / LOCK_NAME).exists():
        return False
    try:
        with FileLock(directory / LOCK_NAME, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only directory
        return False


def is_directory_empty(directory: Path) -> bool:
    """Return True if `directory` does not exist or contains only its lock file. Raise InputError if it is a file."""
    try:
        return not directory.exists() or all(path.name == LOCK_NAME for path in directory.iterdir())
    except OSError as error:
        raise InputError(f"{directory} cannot be written: {error.strerror}") from None


@contextmanager
def _hold_lock(lock_path: Path, output_path: Path) -> Iterator[None]:
    lock = FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not lock_path.exists()
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {output_path}") from None
    except OSError as error:
        raise InputError(f"{output_path} cannot be written: {error.strerror}") from None
    try:
        yield
    finally:
        if is_new:  # a waiting FileLock detects the unlinked inode, and opens the path again
            with suppress(OSError):
                lock_path.unlink()
        lock.release()
