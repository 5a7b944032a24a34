"""Reads records from JSON and JSONL files with their locations, so that errors name the file, line and field."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from bugforge_env.dataset.json_stream import iter_json_objects
from bugforge_env.errors import InputError
from bugforge_env.source import MAX_CODE_CHARS, MAX_TESTS_CHARS, check_text, normalize_source

JSON_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
INDEX_SUFFIX = ".index.json"

_CHUNK_BYTES = 1 << 16


def _make_source_validator(max_chars: int) -> AfterValidator:
    def validate_source(text: str) -> str:
        check_text(text, "unusable", max_chars)
        return normalize_source(text)

    return AfterValidator(validate_source)


def _convert_blank_to_none(text: str | None) -> str | None:
    return text if text and not text.isspace() else None


def _check_not_blank(text: str) -> str:
    if _convert_blank_to_none(text) is None:
        raise ValueError("is empty")
    return text


Name = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_check_not_blank)]
Code = Annotated[str, _make_source_validator(MAX_CODE_CHARS)]
_PossiblyBlankTests = Annotated[str, _make_source_validator(MAX_TESTS_CHARS)]
Tests = Annotated[_PossiblyBlankTests, AfterValidator(_check_not_blank)]
OptionalCode = Annotated[Code | None, AfterValidator(_convert_blank_to_none)]
OptionalTests = Annotated[_PossiblyBlankTests | None, AfterValidator(_convert_blank_to_none)]


@dataclass(frozen=True, slots=True)
class FileRecord:
    location: str
    """The file and the line or row, for error messages."""
    fields: dict[str, Any]

    def parse_as[Model: BaseModel](self, model: type[Model]) -> Model:
        """Validate `fields` as `model`. Raise InputError with the location of the first invalid field."""
        try:
            return model.model_validate(self.fields)
        except ValidationError as error:
            detail = error.errors()[0]
            field = f", field {'.'.join(map(str, detail['loc']))}" if detail["loc"] else ""
            reason = "is missing" if detail["type"] == "missing" else detail["msg"].removeprefix("Value error, ")
            raise InputError(f"{self.location}{field}: {reason}") from None


def list_data_files(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return `path` if it is a file, or else the files under it that end in one of `suffixes`.

    Hidden files and indexes are skipped, and the order is the same on every platform.

    Raises:
        InputError: If `path` does not exist or contains no such file.
    """
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"), key=Path.as_posix)
        if file.name.lower().endswith(suffixes)
        and not f".{file.name.lower()}".endswith(INDEX_SUFFIX)
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    ]
    if not files:
        raise InputError(f"{path}: the directory holds no file that ends in {', '.join(suffixes)}")
    return files


def get_stem(path: Path) -> str:
    """Return the file name of `path` without its suffix. `.jsonl.gz` counts as one suffix."""
    return Path(path.stem).stem if is_compressed(path) else path.stem


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_text(path: Path) -> str:
    return "".join(_read_text_chunks(path))


def _read_text_chunks(path: Path) -> Iterator[str]:
    """Yield the decompressed, decoded text of `path`, without a byte order mark and with LF line endings."""
    line_number = 1
    try:
        with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
            data = file.read(_CHUNK_BYTES)
            byte_decoder = codecs.getincrementaldecoder(json.detect_encoding(data))()
            decoder = io.IncrementalNewlineDecoder(byte_decoder, translate=True)
            while data:
                yield (chunk := decoder.decode(data))
                line_number, data = line_number + chunk.count("\n"), file.read(_CHUNK_BYTES)
            yield decoder.decode(b"", final=True)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: a corrupt or truncated gzip file ({error})") from None
    except UnicodeDecodeError as error:
        line_number += error.object.count(b"\n", 0, error.start)
        raise InputError(f"{path}, line {line_number}: not UTF-8 text") from None


def read_records(path: Path) -> Iterator[FileRecord]:
    """Lazily yield the objects in `path`, which holds one object, an array of objects, or one object per line.

    Raises:
        InputError: If the file is malformed or holds no object.
    """
    is_empty = True
    for line_number, fields in iter_json_objects(_read_text_chunks(path), str(path)):
        is_empty = False
        yield FileRecord(f"{path}, line {line_number}", fields)
    if is_empty:
        raise InputError(f"{path}: the file holds no record")


def check_unique(field: str, values_with_locations: Iterable[tuple[str, str]]) -> None:
    """Raise InputError, with both locations, if a value of `field` occurs twice."""
    first_locations: dict[str, str] = {}
    for value, location in values_with_locations:
        if value in first_locations:
            raise InputError(f"{location}, field {field}: {value!r} is already used at {first_locations[value]}")
        first_locations[value] = location
