"""Python source text: normalization, size and nesting limits, parsing and encoding."""

import ast
import gc
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bugforge_env.errors import InvalidSourceError

MAX_CODE_CHARS = 500_000
MAX_TESTS_CHARS = 5_000_000
MAX_NESTING = 150

_BOM = "\ufeff"
_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PARSER_FILENAME = "<bugforge>"
_PLAIN_FIELDS = frozenset({"ctx", "id", "attr", "kind", "type_comment"})

CHILD_FIELDS: dict[type, tuple[str, ...]] = {
    kind: () if kind is ast.Constant else tuple(field for field in kind._fields if field not in _PLAIN_FIELDS)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}
"""The fields of each node type that may hold other nodes."""

# Suppress warnings about the code under test, such as those for invalid escape sequences, in the calling program.
warnings.filterwarnings("ignore", module=r"<bugforge")


def normalize_source(text: str) -> str:
    """Return `text` with no byte order mark and with LF line endings, as the interpreter reads it."""
    return text.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str) -> list[str]:
    """Split `text` at LF, CRLF and CR and keep the endings. `str.splitlines` also splits at form feeds and others."""
    return _LINE_PATTERN.findall(text)


def check_text(text: str, source_name: str, max_chars: int) -> None:
    """Raise InvalidSourceError if `text` is longer than `max_chars` or contains NUL."""
    if len(text) > max_chars:
        raise InvalidSourceError(source_name, f"{len(text):,} characters is over the limit of {max_chars:,}")
    if "\0" in text:
        raise InvalidSourceError(source_name, "binary data, not Python source")


def parse_unchecked(text: str | bytes, mode: str = "exec") -> Any:
    """Return `ast.parse(text)` with its warnings suppressed, and without checking `MAX_NESTING`."""
    return ast.parse(text, _PARSER_FILENAME, mode)


def parse_expression(text: str) -> ast.expr:
    expression: ast.expr = parse_unchecked(text.lstrip(" \t"), "eval").body
    return expression


def parse_source(text: str, source_name: str) -> ast.Module:
    """Return the syntax tree of the module `text`.

    Raises:
        SyntaxError: `text` does not parse.
        InvalidSourceError: `text` is nested deeper than `MAX_NESTING` or contains surrogates.
    """
    nesting_error = InvalidSourceError(source_name, f"nested more than the limit of {MAX_NESTING} levels deep")
    try:
        tree: ast.Module = parse_unchecked(text)
    except RecursionError, MemoryError:  # the parser's stack overflowed
        raise nesting_error from None
    except UnicodeEncodeError:
        raise InvalidSourceError(source_name, "binary data, not Python source") from None
    except SyntaxError as error:
        # The tokenizer's limits on brackets and indentation have no exception type or error code of their own.
        if error.msg.startswith(("too many nested", "too many levels")):
            raise nesting_error from None
        raise
    # Each level of nesting takes at least one character, so shorter text cannot exceed the limit.
    if len(text) > MAX_NESTING and _measure_depth(tree) > MAX_NESTING:
        raise nesting_error
    return tree


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector while a short-lived syntax tree is in use, which it would traverse again and again."""
    was_enabled = gc.isenabled()
    if was_enabled:  # otherwise this call could permanently undo another thread's `gc.enable()`
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def check_nesting(code: str) -> None:
    """Raise InvalidSourceError if `code` is nested deeper than `MAX_NESTING`. Ignore syntax errors."""
    with suppress(SyntaxError):
        parse_source(code, "code")


def list_nodes(tree: ast.AST) -> list[ast.AST]:
    """Return the nodes of `ast.walk(tree)` in the same order, except those of `ctx`. It is three times as fast."""
    return [node for level_nodes in _iter_levels(tree) for node in level_nodes]


def _iter_levels(tree: ast.AST) -> Iterator[list[ast.AST]]:
    level_nodes = [tree]
    while level_nodes:
        yield level_nodes
        values = []
        for node in level_nodes:
            for field in CHILD_FIELDS[type(node)]:
                if type(value := getattr(node, field, None)) is list:
                    values += value
                else:
                    values.append(value)
        level_nodes = [value for value in values if type(value) in CHILD_FIELDS]


def _measure_depth(tree: ast.AST) -> int:
    return sum(1 for _ in _iter_levels(tree))


def encode_source(code: str) -> bytes:
    """Return the bytes of a file that Python decodes as `code`, in the encoding that its coding line declares."""
    utf8_bytes = code.encode(errors="replace")
    try:
        return code.encode(tokenize.detect_encoding(io.BytesIO(utf8_bytes).readline)[0], "backslashreplace")
    except SyntaxError, LookupError:
        return utf8_bytes
