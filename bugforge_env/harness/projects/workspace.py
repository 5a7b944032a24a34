"""The copy of a project that its tests run in."""

import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bugforge_env.errors import InputError
from bugforge_env.harness.projects.layout import is_secret_file, list_project_files
from bugforge_env.sandbox.cleanup import remove_path, reset_directory_mode

_BYTECODE_DIRECTORY = "__pycache__"
_Fingerprint = tuple[int, ...]


class Workspace:
    """Maintains `copy_directory` as a copy of the project at `root`."""

    def __init__(self, root: Path, copy_directory: Path) -> None:
        self._root, self.copy_directory = root, copy_directory
        self.original_statuses = list_project_files(root)
        self.secret_files = [
            path
            for path, status in self.original_statuses.items()
            if not stat.S_ISDIR(status.st_mode) and is_secret_file(path)
        ]
        """These are empty in the copy, not missing: libraries test for a file first, and only `open` is audited."""
        self._fingerprints: dict[str, _Fingerprint] = {}
        """The fingerprint of every path that belongs in the copy, to detect modifications."""
        self._changes: Mapping[str, bytes] = {}

    def restore_files(self, changes: Mapping[str, bytes], *, keep_bytecode: bool) -> None:
        """Revert what earlier runs did to the copy, and write `changes` over the project's own files.

        Set `keep_bytecode` only if the earlier runs were of trusted code, which does not forge bytecode.
        """
        stale_bytecode: tuple[str, ...] = ()
        for path in {*self._changes, *changes}:
            if self._changes.get(path) != changes.get(path):
                self._fingerprints.pop(path, None)
                stem = Path(path).with_name(_BYTECODE_DIRECTORY) / f"{Path(path).stem}."
                stale_bytecode += (str(stem),)  # it could be loaded for the new file, or reveal the old file
        if self.copy_directory.is_symlink() or not self.copy_directory.is_dir():
            self.copy_directory.unlink(missing_ok=True)
            self.copy_directory.mkdir()
        self._changes = changes
        self._fingerprints = self._remove_modified_paths(stale_bytecode, keep_bytecode=keep_bytecode)
        for path in {**self.original_statuses, **changes}:
            if path not in self._fingerprints:
                with suppress(FileNotFoundError, PermissionError):  # pytest could not read it either
                    self._create_path(path)
                    self._fingerprints[path] = _make_fingerprint((self.copy_directory / path).lstat())

    def _remove_modified_paths(
        self, stale_bytecode: tuple[str, ...], *, keep_bytecode: bool
    ) -> dict[str, _Fingerprint]:
        """Remove the new and modified paths, and return the fingerprints of the others.

        No link is followed, since a run may have left one that points outside the copy.
        """
        unchanged, pending = {}, [""]
        while pending:
            prefix = pending.pop()
            reset_directory_mode(self.copy_directory / prefix)
            for entry in list(os.scandir(self.copy_directory / prefix)):
                path, fingerprint = prefix + entry.name, _make_fingerprint(entry.stat(follow_symlinks=False))
                is_directory = entry.is_dir(follow_symlinks=False)
                is_bytecode = (
                    entry.name == _BYTECODE_DIRECTORY if is_directory else prefix.endswith(f"{_BYTECODE_DIRECTORY}/")
                )
                is_kept = self._fingerprints.get(path) == fingerprint or (keep_bytecode and is_bytecode)
                if is_kept and not path.startswith(stale_bytecode):
                    unchanged[path] = fingerprint
                    pending += [f"{path}/"] * is_directory
                else:
                    remove_path(Path(entry))
        return unchanged

    def _create_path(self, path: str) -> None:
        target, source = self.copy_directory / path, self._root / path
        cache = target.with_name(_BYTECODE_DIRECTORY)
        if (
            target.suffix == ".py"
            and str(cache.relative_to(self.copy_directory)) in self._fingerprints
            and not cache.is_symlink()
        ):
            for bytecode in cache.glob("*"):  # it could be loaded for the new file, or reveal the old one
                if bytecode.name.startswith(f"{target.stem}."):
                    remove_path(bytecode)
        if path in self._changes:
            if not target.parent.resolve().is_relative_to(self.copy_directory):
                raise InputError(f"{path}: a symbolic link leads this path outside the project")
            with target.open("xb") as file:
                file.write(self._changes[path])
        elif path in self.secret_files:
            target.touch(exist_ok=False)
        elif stat.S_ISDIR(self.original_statuses[path].st_mode):
            target.mkdir()
        elif stat.S_ISLNK(self.original_statuses[path].st_mode):
            link_target = source.resolve()
            target.symlink_to(
                self.copy_directory / link_target.relative_to(self._root)
                if link_target.is_relative_to(self._root)
                else link_target
            )
        else:
            shutil.copy2(source, target)


def _make_fingerprint(status: os.stat_result) -> _Fingerprint:
    if stat.S_ISDIR(status.st_mode):
        return stat.S_IFDIR, status.st_ino
    return status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns
