"""Formatting of text for terminals and logs."""

import re

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters (except tab and LF) and lone surrogates replaced by escape sequences.

    The result cannot send commands to a terminal, and can be encoded as UTF-8.
    """
    return _CONTROL_CHARACTER.sub(lambda match: f"\\{'x' if match[0] <= '\xff' else 'u'}{ord(match[0]):02x}", text)


def format_count(number: int, noun: str) -> str:
    """Return `number` with thousands separators, followed by `noun` in the singular or the plural: "1,200 tests"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
