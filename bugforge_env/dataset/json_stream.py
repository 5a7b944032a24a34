"""Reads JSON objects from a stream of text chunks, with memory proportional to the largest object.

`json` decodes each object. ijson cannot: its C backend replaces lone surrogates, rejects `NaN` and byte order marks,
and reports no line numbers, and its Python backend does not bound its buffer.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from bugforge_env.errors import InputError

_DECODER = json.JSONDecoder()
_WHITESPACE = re.compile(r"[\s\ufeff]*")  # each of several concatenated files may start with a byte order mark
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_MAX_TOKEN_CHARS = len(r"\ud83d\ude00")
_NOT_AN_OBJECT = "a record must be a JSON object"
_TRUNCATED = "the file ends in the middle of a record"


class JsonObject(NamedTuple):
    line_number: int
    fields: dict[str, Any]


def iter_json_objects(chunks: Iterable[str], file_name: str) -> Iterator[JsonObject]:
    """Yield each object in `chunks` that is at the top level or is an item of a top-level array.

    Raises:
        InputError: If the text is not JSON or holds another value there. The message has `file_name`, line and column.
    """
    buffer = _TextBuffer(iter(chunks), file_name)
    while first_character := buffer.peek_character():
        if first_character != "[":
            yield buffer.decode_object()
            continue
        buffer.consume_delimiter("[")
        if buffer.peek_character() != "]":
            yield buffer.decode_object()
        while buffer.peek_character() != "]":
            buffer.consume_delimiter(",")
            yield buffer.decode_object()
        buffer.consume_delimiter("]")


class _TextBuffer:
    """The text that has been read and not yet decoded, with the line and column of its start."""

    def __init__(self, chunks: Iterator[str], file_name: str) -> None:
        self._chunks, self._file_name = chunks, file_name
        self._text, self._offset = "", 0
        self._line_number, self._line_offset = 1, 0

    def peek_character(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the input."""
        while True:
            if whitespace := _WHITESPACE.match(self._text, self._offset):
                self._advance_to(whitespace.end())
            if self._offset < len(self._text) or not self._read_chunks():
                return self._text[self._offset : self._offset + 1]

    def consume_delimiter(self, delimiter: str) -> None:
        if (character := self.peek_character()) != delimiter:
            self._raise_at(self._offset, f"not JSON (Expecting {delimiter!r} delimiter)" if character else _TRUNCATED)
        self._offset += 1

    def decode_object(self) -> JsonObject:
        """Decode and consume the next value, which must be an object."""
        if self.peek_character() in ("[", '"'):  # refused before it is buffered, since it may be large
            self._raise_at(self._offset, _NOT_AN_OBJECT)
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._offset)
                break
            except json.JSONDecodeError as error:
                is_in_string = self._text.startswith('"', error.pos) and not _STRING.match(self._text, error.pos)
                if (is_in_string or error.pos >= len(self._text) - _MAX_TOKEN_CHARS) and self._read_chunks():
                    continue
                is_truncated = is_in_string or error.pos >= len(self._text.rstrip())
                self._raise_at(error.pos, _TRUNCATED if is_truncated else f"not JSON ({error.msg.removesuffix(' at')})")
            except RecursionError, ValueError:
                self._raise_at(self._offset, "not JSON (nested too deeply, or a number too long)")
        if not isinstance(value, dict):
            self._raise_at(self._offset, _NOT_AN_OBJECT)
        decoded = JsonObject(self._line_number, value)
        self._advance_to(end)
        return decoded

    def _read_chunks(self) -> bool:
        """At least double the undecoded text, so that a long record takes linear time. Return False at the end."""
        new_chunks, missing_chars = [], len(self._text) - self._offset
        for chunk in filter(None, self._chunks):
            new_chunks.append(chunk)
            if (missing_chars := missing_chars - len(chunk)) <= 0:
                break
        if new_chunks:
            self._text = "".join([self._text[self._offset :], *new_chunks])
            self._offset, self._line_offset = 0, self._line_offset - self._offset
        return bool(new_chunks)

    def _advance_to(self, offset: int) -> None:
        if newline_count := self._text.count("\n", self._offset, offset):
            self._line_number += newline_count
            self._line_offset = self._text.rfind("\n", self._offset, offset) + 1
        self._offset = offset

    def _raise_at(self, offset: int, reason: str) -> NoReturn:
        self._advance_to(offset)
        column = offset - self._line_offset + 1
        raise InputError(f"{self._file_name}, line {self._line_number}, column {column}: {reason}") from None
