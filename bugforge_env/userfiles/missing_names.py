"""Detects tests that use a name that the code does not define. No small edit can make such tests pass."""

import ast
import re
from difflib import get_close_matches

from bugforge_env import source
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import TestReport
from bugforge_env.userfiles.statement_queries import Definition

_MISSING_NAME_PATTERN = re.compile(
    r"NameError: name '(\w+)' is not defined|ImportError: cannot import name '(\w+)'"
    r"|AttributeError: module '[\w.]+' has no attribute '(\w+)'"
)
_MAX_LISTED_NAMES = 5


def reject_missing_names(code: str, report: TestReport) -> None:
    """Raise InvalidTestsError if `report` shows that the tests use a name that `code` does not define."""
    if not report.loaded:
        return
    for outcome in report.outcomes:
        # An error with a line number was raised inside the code, so it may be the bug.
        match = (
            _MISSING_NAME_PATTERN.search(outcome.message) if outcome.status == "error" and not outcome.line else None
        )
        if match and (name := match[match.lastindex or 0]) not in (defined_names := _list_defined_names(code)):
            hint = _format_hint(name, defined_names)
            raise InvalidTestsError(f"the tests use `{name}`, which the code does not define{hint}")


def _list_defined_names(code: str) -> list[str]:
    return [node.name for node in ast.walk(source.parse_source(code, "code")) if isinstance(node, Definition)]


def _format_hint(missing_name: str, defined_names: list[str]) -> str:
    if close_matches := get_close_matches(missing_name, defined_names, n=1):
        return f". Did you mean `{close_matches[0]}`?"
    name_list = ", ".join(f"`{name}`" for name in defined_names[:_MAX_LISTED_NAMES])
    return f". It defines {name_list}" if defined_names else ""
