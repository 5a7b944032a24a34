"""The lifecycle that evaluation and training directories share: creating, locking, validating and reopening."""

import json
import platform
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import ClassVar

from bugforge_env.errors import InputError
from bugforge_env.files import write_file_atomically
from bugforge_env.outputs import is_directory_empty, is_directory_locked, lock_directory
from bugforge_env.stored_model import StoredModel, describe_parse_error

DEFAULT_RUNS_ROOT = Path("runs")
_FORMAT_VERSION_KEY = "format"


class RunDirectory[Manifest: StoredModel]:
    """A directory that is identified by a JSON manifest, and that one process at a time may write.

    A subclass defines one kind of run by setting the four class attributes.
    """

    run_kind: ClassVar[str]
    """The name of this kind of run in error messages."""
    manifest_name: ClassVar[str]
    manifest_type: type[Manifest]
    format_version: ClassVar[int]
    """The newest value of the manifest's "format" key that this release can read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / self.manifest_name

    def has_manifest(self) -> bool:
        return self.manifest_path.is_file()

    def is_locked(self) -> bool:
        return is_directory_locked(self.path)

    def check_unused(self) -> None:
        """Raise InputError unless the directory is empty or does not exist."""
        if self.has_manifest():
            raise InputError(f"{self.path} is not empty: resume the {self.run_kind} in it, or choose another directory")
        if not is_directory_empty(self.path):
            raise InputError(f"{self.path} is not empty: choose another directory")

    def read_manifest(self) -> Manifest:
        """Return the manifest. This needs no lock.

        Raises:
            InputError: The manifest is missing, is invalid, or has a format newer than `format_version`.
        """
        if not self.has_manifest():
            raise InputError(f"{self.path} holds no {self.run_kind}: {self.manifest_name} is missing")
        try:
            fields = json.loads(self.manifest_path.read_bytes())
            version = fields.get(_FORMAT_VERSION_KEY) if isinstance(fields, dict) else None
            if not isinstance(version, int) or version <= self.format_version:
                return self.manifest_type.model_validate(fields)
        except ValueError as error:
            raise InputError(f"{self.manifest_path} is damaged ({describe_parse_error(error)})") from None
        raise InputError(f"the {self.run_kind} in {self.path} has format {version}, and needs a newer BugForge")

    @contextmanager
    def create_run(self, manifest: Manifest) -> Iterator[None]:
        """Create the directory, write `manifest`, and hold the write lock for the duration of the block.

        Raises:
            InputError: The directory is not empty, cannot be written, or is locked by another process.
        """
        self.check_unused()  # before locking, which would add a lock file to a directory that is in use
        with lock_directory(self.path):
            self.check_unused()  # another process may have created a run before the lock was acquired
            write_file_atomically(self.manifest_path, manifest.to_json(indent=1).encode())
            yield

    @contextmanager
    def reopen_run(self) -> Iterator[Manifest]:
        """Hold the write lock of an existing run for the duration of the block, and yield its manifest.

        Raises:
            InputError: The manifest cannot be read, or another process holds the lock.
        """
        manifest = self.read_manifest()  # before locking, which would create a missing directory
        with lock_directory(self.path):
            yield manifest


def check_unchanged(input_name: str, recorded_digest: str, current_digest: str) -> None:
    """Raise InputError if the digest of a run's input differs from the digest in its manifest."""
    if current_digest != recorded_digest:
        raise InputError(f"{input_name} has changed since this run began: restore it, or start a new run")


def make_run_path(prefix: str, label: str = "") -> Path:
    """Return a unique path of the form runs/PREFIX-TIMESTAMP[-LABEL]-RANDOM. The directory is not created."""
    parts = (prefix, f"{datetime.now():%Y%m%d-%H%M%S}", label, secrets.token_hex(2))
    return DEFAULT_RUNS_ROOT / "-".join(filter(None, parts))


def get_package_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the versions of Python and of those `packages` that are installed."""
    versions = {"python": platform.python_version()}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
