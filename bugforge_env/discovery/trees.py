"""An app's source as an in-memory mapping from paths to bytes.

Agents edit only this mapping, so a path from an agent never reaches the file system. The error messages are part of
the agent's observation.
"""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from bugforge_env import source
from bugforge_env.analysis.diffs import restore_layout
from bugforge_env.errors import InputError
from bugforge_env.patches import PatchError

FileTree = dict[str, bytes]
MAX_FILE_COUNT, MAX_TOTAL_BYTES = 5_000, 50_000_000
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 1_000
_IGNORED_NAME = re.compile(r"\.(git|hg|svn|venv|\w+_cache)|__pycache__|node_modules", re.IGNORECASE)
_RUNTIME_ARTIFACT = re.compile(r".*\.(pyc|log|(db|sqlite3?)(-\w+)?)", re.IGNORECASE)
_FORBIDDEN_PATH_CHARACTER = re.compile('[\\x00-\\x1f\\x7f"\\\\\ud800-\udfff]')
_BINARY_MARKER = re.compile(r"\0|\r(?!\n)")


def read_tree(directory: Path) -> FileTree:
    """Read the regular files under `directory`. No symlink is followed, even one created during the walk."""
    tree, remaining_bytes = FileTree(), MAX_TOTAL_BYTES
    for parent, subdirectories, file_names, directory_fd in os.fwalk(directory):
        if "pyvenv.cfg" in file_names and Path(parent) != directory:
            subdirectories.clear()
            continue
        subdirectories[:] = [name for name in subdirectories if not _IGNORED_NAME.fullmatch(name)]
        for name in file_names:
            if (
                not _IGNORED_NAME.fullmatch(name)
                and (data := _read_regular_file(name, directory_fd, remaining_bytes + 1)) is not None
            ):
                tree[Path(parent, name).relative_to(directory).as_posix()] = data
                remaining_bytes -= len(data)
            if remaining_bytes < 0 or len(tree) > MAX_FILE_COUNT:
                raise InputError(
                    f"the app is over the limit of {MAX_FILE_COUNT:,} files or {MAX_TOTAL_BYTES // 10**6} MB"
                )
    return dict(sorted(tree.items()))


def _read_regular_file(name: str, directory_fd: int, max_bytes: int) -> bytes | None:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory_fd)
        with os.fdopen(descriptor, "rb") as file:
            return file.read(max_bytes) if stat.S_ISREG(os.fstat(descriptor).st_mode) else None
    except OSError:
        return None


def decode_text(data: bytes) -> str | None:
    """Decode `data` as UTF-8, or return None if a unified diff cannot represent it."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return None if _BINARY_MARKER.search(text) else text


def normalize_path(path: str) -> str:
    """Return the canonical form of an agent's `path`. Raise PatchError unless it is a valid source path in the app."""
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts or _FORBIDDEN_PATH_CHARACTER.search(path):
        raise PatchError(f"{path[:80]!r} is no path inside the app's folder")
    if len(path.encode()) > _MAX_PATH_BYTES or any(len(part.encode()) > _MAX_NAME_BYTES for part in parts):
        raise PatchError(f"the path {path[:80]!r}... is too long")
    if any(map(_IGNORED_NAME.fullmatch, parts)):
        raise PatchError(f"{path} is no part of the app's source")
    return "/".join(parts)


def read_text(tree: Mapping[str, bytes], path: str) -> str:
    """Return the text at `path`, with LF line endings and no byte order mark."""
    if (path := normalize_path(path)) not in tree:
        raise PatchError(f"the app has no file {path}")
    if (text := decode_text(tree[path])) is None:
        raise PatchError(f"{path} is not UTF-8 text")
    return source.normalize_source(text)


def write_text(tree: FileTree, path: str, text: str) -> None:
    """Store `text` at `path` in `tree`. An existing file keeps its line endings and byte order mark."""
    path, text = normalize_path(path), source.normalize_source(text)
    if path in tree:
        read_text(tree, path)  # raises if the existing file is binary
        text = restore_layout(tree[path].decode(), text)
    elif any(path.startswith(f"{other}/") or other.startswith(f"{path}/") for other in tree):
        raise PatchError(f"{path} would make one name both a file and a folder")
    if decode_text(data := text.encode(errors="surrogatepass")) is None:
        raise PatchError(f"the new {path} is not text")
    if len(tree) + (path not in tree) > MAX_FILE_COUNT or sum(map(len, tree.values())) + len(data) > MAX_TOTAL_BYTES:
        raise PatchError(
            f"the app would be over the limit of {MAX_FILE_COUNT:,} files or {MAX_TOTAL_BYTES // 10**6} MB"
        )
    tree[path] = data


def merge_source_changes(original: FileTree, modified: FileTree) -> FileTree:
    """Return `original` with the source changes in `modified`. Ignore changes to databases, logs and binary files."""
    tree = {path: data for path, data in original.items() if path in modified or not _is_source(path, data)}
    for path, data in modified.items():
        if data != original.get(path) and _is_source(path, data) and _is_source(path, original.get(path, b"")):
            write_text(tree, path, data.decode())
    return tree


def _is_source(path: str, data: bytes) -> bool:
    return (
        not (_RUNTIME_ARTIFACT.fullmatch(path) or _FORBIDDEN_PATH_CHARACTER.search(path))
        and decode_text(data) is not None
    )
