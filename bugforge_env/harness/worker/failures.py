"""Describes an exception, without trusting the objects that it holds."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import islice
from operator import itemgetter
from os.path import dirname
from re import compile as compile_pattern
from types import CodeType, TracebackType
from typing import Any

from bugforge_env.harness.worker.protocol import TESTS_FILE, escape_separators

_MAX_VALUE_CHARS = 2000
_MAX_SHORT_INT = 10**18
_ADDRESS = compile_pattern(r"(?<= at )0x[0-9a-fA-F]+|(?<= id=')\d+")
_SKIP_EXCEPTION_NAMES = {"SkipTest", "Skipped", "XFailed"}
_get_traceback = vars(BaseException)["__traceback__"].__get__
_MIN_INDEXED_OFFSET = 4096
_line_table: tuple[CodeType, list[tuple[int, int, int | None]]] | None = None
"""The last long code object that failed, and its `co_lines`."""

Comparison = tuple[int, int, str, object, object]
"""The first and last line of an assertion, the template of its expected value, and its actual and expected values."""


class FrameworkSkip(BaseException):
    """Stands for a test that its framework skipped, or that failed as expected."""


def is_skip(error: BaseException) -> bool:
    """Return whether `error` is a `FrameworkSkip`, or the skip or xfail exception of unittest or pytest."""
    if type(error) is AssertionError:
        return False
    if type(error) is FrameworkSkip:
        return True
    return any(kind.__name__ in _SKIP_EXCEPTION_NAMES and kind.__module__ != "__main__" for kind in type(error).__mro__)


def select_primary_error(errors: Iterable[BaseException]) -> BaseException:
    """Return the first of a test's `errors` that is not a skip, or else the first skip."""
    return min(errors, key=is_skip)


def omit_traceback(*_: Any, **__: Any) -> str:
    """Return "", in place of pytest's formatting of a failure, which takes ten times as long as most tests."""
    return ""


def find_innermost_line(error: BaseException, filename: str) -> int:
    """Return the innermost line of `filename` in the traceback of `error`, or 0."""
    traceback, line = _get_traceback(error), 0
    while traceback:
        if traceback.tb_frame.f_code.co_filename == filename:
            line = traceback.tb_lineno or 0
        traceback = traceback.tb_next
    return line


def _passes_through_tests(error: BaseException, first_line: int, last_line: int) -> bool:
    """Return whether the traceback of `error` has a line of the tests from `first_line` to `last_line`."""
    traceback = _get_traceback(error)
    while traceback:
        code = traceback.tb_frame.f_code
        if code.co_filename == TESTS_FILE and first_line <= _get_line(traceback, code) <= last_line:
            return True
        traceback = traceback.tb_next
    return False


def _get_line(traceback: TracebackType, code: CodeType) -> int:
    """Return `tb_lineno`, whose own time is linear in the length of a function such as a `check` of many tests."""
    global _line_table
    if traceback.tb_lasti < _MIN_INDEXED_OFFSET:
        return traceback.tb_lineno or 0
    if not _line_table or _line_table[0] is not code:
        _line_table = code, list(code.co_lines())
    ranges = _line_table[1]
    return ranges[bisect_right(ranges, traceback.tb_lasti, key=itemgetter(0)) - 1][2] or 0


def format_value(value: Any, convert: Callable[[Any], str] = repr) -> str:
    """Return `convert(value)`, truncated and without memory addresses. It never raises."""
    try:
        kind = type(value)
        if kind is bool or (kind is int and -_MAX_SHORT_INT < value < _MAX_SHORT_INT):
            return str(value)
        if kind in (list, tuple, set, dict) and len(value) > _MAX_VALUE_CHARS:
            value = kind(islice(value.items() if kind is dict else value, _MAX_VALUE_CHARS))
        text = str.__str__(convert(value))
    except BaseException:
        return "<cannot be shown>"
    if len(text) > _MAX_VALUE_CHARS:
        text = text[:_MAX_VALUE_CHARS] + "..."
    return escape_separators(_ADDRESS.sub("...", text) if "<" in text else text)


def _format_with_notes(error: BaseException) -> str:
    return "\n".join([str(error), *vars(error).get("__notes__", ())])


def describe_failure(error: BaseException, filename: str, line: int, comparison: Comparison | None) -> tuple[str, ...]:
    """Return the status, message, expected value, actual value, line and limit of the failure `error`.

    `line` is the line of `filename` that raised it, or 0. `comparison` is the last comparison that was recorded.
    """
    kind = type(error)
    text = "" if kind is AssertionError and not error.args else format_value(error, _format_with_notes)
    if isinstance(error, SyntaxError) and error.filename == filename and type(error.lineno) is int:
        text, line = format_value(error.msg, str), error.lineno
    if "/" in text and (directory := dirname(filename)):
        text = text.replace(directory, ".")
    message = f"{kind.__name__}: {text}" if text else kind.__name__
    if not (issubclass(kind, AssertionError) or kind.__name__ == "Failed" or (kind is SystemExit and not line)):
        return "error", message, "", "", str(line or ""), "memory" * issubclass(kind, MemoryError)
    expected = actual = ""
    if comparison and not line:
        first_line, last_line, template, actual_value, expected_value = comparison
        if _passes_through_tests(error, first_line, last_line):
            actual, expected = format_value(actual_value), template.format(format_value(expected_value))
            message = message if text else f"expected {expected}, got {actual}"
    return "failed", message, expected, actual, str(line or ""), ""
