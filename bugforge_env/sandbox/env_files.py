"""Recognizes `.env` files, which hold credentials."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_ENV_FILE_NAME = re.compile(
    r".*\.env|\.env[._-](?!(.*\.)?(example|sample|template|dist)$).*|\.envrc|\.flaskenv", re.IGNORECASE
)


def is_env_file(name: str) -> bool:
    """Return whether the file name is like `.env`, `.env.local`, `prod.env` or `.envrc`, but not `.env.example`."""
    return _ENV_FILE_NAME.fullmatch(name) is not None


def find_env_files(directory: str | Path) -> Iterator[Path]:
    """Yield the resolved paths of the `.env` files under `directory`."""
    for parent, _, names in os.walk(directory):
        yield from (Path(parent, name).resolve() for name in filter(is_env_file, names))
