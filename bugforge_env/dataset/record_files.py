"""Reads records from the file formats that benchmarks are published in: JSON, JSONL and Parquet."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bugforge_env.dataset.records import JSON_SUFFIXES, FileRecord, list_data_files, read_records
from bugforge_env.errors import InputError
from bugforge_env.files import write_file_atomically

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def list_paths(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def list_record_files(paths: Paths) -> list[Path]:
    """Return the files in `paths` and the record files under its directories, without duplicates."""
    suffixes = (*JSON_SUFFIXES, ".parquet")
    return list(dict.fromkeys(file for path in list_paths(paths) for file in list_data_files(path, suffixes)))


def read_record_files(paths: Paths) -> Iterator[FileRecord]:
    for file in list_record_files(paths):
        yield from _read_parquet_records(file) if file.suffix.lower() == ".parquet" else read_records(file)


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomically(path, f"{json.dumps(value, indent=2)}\n".encode())


def _read_parquet_records(file: Path) -> list[FileRecord]:
    import pyarrow.parquet  # type: ignore[import-untyped]

    try:
        rows = pyarrow.parquet.read_table(file).to_pylist()
    except pyarrow.ArrowException, OSError:
        raise InputError(f"{file}: not a Parquet file, or a corrupt or truncated one") from None
    return [FileRecord(f"{file}, row {number}", row) for number, row in enumerate(rows, 1)]
