"""Reads a Python file, and writes it back in its original encoding."""

import codecs
import io
import os
import stat
import tokenize
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.errors import InputError
from bugforge_env.files import write_files_atomically
from bugforge_env.source import MAX_CODE_CHARS, check_text

_MAX_BYTES_PER_CHAR = 4


class DecodedSource(NamedTuple):
    text: str
    """Includes any byte order mark, and has the original line endings."""
    encoding: str


def decode_user_source(data: bytes, name: str, max_chars: int = MAX_CODE_CHARS) -> DecodedSource:
    """Decode `data` with the encoding that Python would detect. Error messages start with `name`.

    Raises:
        InputError: If `data` is binary, cannot be decoded, or exceeds `max_chars` characters.
    """
    if len(data) > max_chars * _MAX_BYTES_PER_CHAR:
        raise InputError(f"{name}: over the limit of {max_chars:,} characters")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise InputError(f"{name}: UTF-16 or UTF-32 text, which Python cannot run; save it as UTF-8")
    if b"\0" in data:
        raise InputError(f"{name}: binary data or UTF-16 text, not Python source")
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")
        text = data.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise InputError(f"{name}: Python cannot decode it ({error}); save it as UTF-8") from None
    check_text(text, name, max_chars)
    return DecodedSource(text, encoding)


def read_file_prefix(path: Path, max_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(max_bytes)


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A snapshot of a Python file: its bytes, and their decoded text."""

    path: Path
    data: bytes
    text: str
    encoding: str

    @classmethod
    def read(cls, path: Path, max_chars: int = MAX_CODE_CHARS) -> SourceFile:
        """Read the file `path`. Raise InputError unless it is Python text of at most `max_chars` characters."""
        if path.is_dir():
            raise InputError(f"{path}: a directory, not a file")
        data = read_file_prefix(path, max_chars * _MAX_BYTES_PER_CHAR + 1)
        return cls(path, data, *decode_user_source(data, str(path), max_chars))

    def get_relative_path(self, root: Path | None) -> str:
        """Return the path relative to `root` (default: the working directory), or the file name if it is outside."""
        path, root = self.path.resolve(), (root or Path.cwd()).resolve()
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name

    def diff(self, text: str, root: Path | None = None) -> str:
        """Return the unified diff from the file to `text`.

        The diff applies in `root` (default: the working directory), or in the file's directory if that is outside.
        """
        name = self.get_relative_path(root)
        # Without a terminating tab, `patch` truncates the name at its first space.
        return unified_diff(self.text, text, name + "\t" * (" " in name))

    def encode_patch(self, text: str, root: Path | None = None) -> bytes:
        """Return `diff(text, root)` in the file's encoding, since `patch` and `git apply` compare bytes."""
        header, separator, hunks = self.diff(text, root).partition("\n@@")
        return os.fsencode(header) + self._encode_text(separator + hunks)

    def write(self, text: str) -> None:
        """Replace the file's content with `text`, as `write_source_files` does."""
        write_source_files({self: text})

    def encode_replacement(self, text: str) -> bytes:
        """Return `text` in the file's encoding. Raise InputError if overwriting the file could lose data."""
        data = self._encode_text(text)
        mode = self.path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise InputError(f"{self.path}: not written, since it is not a regular file")
        if not (mode & stat.S_IWUSR and os.access(self.path, os.W_OK)):
            raise InputError(f"{self.path}: not written, since it is read-only")
        if read_file_prefix(self.path, len(self.data) + 1) != self.data:
            raise InputError(f"{self.path}: not written, since it changed on disk during the search")
        return data

    def _encode_text(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeError:
            raise InputError(f"{self.path}: the fix cannot be encoded as {self.encoding}") from None


def write_source_files(texts: Mapping[SourceFile, str]) -> None:
    """Atomically replace each file in `texts` with its new text. If one cannot be written, none is.

    Raises:
        InputError: If a file is read-only, is not a regular file, changed since it was read, or cannot encode its text.
    """
    contents = {file.path: file.encode_replacement(text) for file, text in texts.items()}
    try:
        write_files_atomically(contents)
    except OSError as error:
        raise InputError(f"{error.filename}: not written ({error.strerror})") from None
