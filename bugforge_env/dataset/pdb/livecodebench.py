"""Converts LiveCodeBench's test cases to Python tests that compare results as its own evaluator does."""

import json
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, model_validator

from bugforge_env.dataset.pdb.packed_text import unpack_text
from bugforge_env.dataset.records import Name
from bugforge_env.logs import get_logger
from bugforge_env.source import MAX_TESTS_CHARS

_log = get_logger(__name__)

_MAX_SHORT_CASE_CHARS = 1000
_PRELUDE_MODULES = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json"
)
# A later import shadows an earlier one: `builtins` restores `pow` after `math`, and `typing` overrides all others.
_STAR_IMPORTS = "; ".join(f"from {name} import *" for name in (*_PRELUDE_MODULES.split(), "builtins", "typing"))
_PRELUDE = f'''\
__prelude__ = """
{_STAR_IMPORTS}
import {", ".join(_PRELUDE_MODULES.split())}
sys.setrecursionlimit(50000)
"""
'''
_FUNCTIONAL_HELPERS = """\
from json import loads as from_json

def answer(*arguments):
    result = Solution().{method}(*arguments)
    return list(result) if isinstance(result, tuple) else result

"""
_STDIN_HELPERS = """\
__script__ = True
from decimal import Decimal

def comparable(line):
    try:
        numbers = [Decimal(word) for word in line.split()]
    except ArithmeticError:
        return line.strip()
    return numbers if all(number.is_finite() for number in numbers) else line.strip()

def assert_prints(stdin, expected):
    printed = run_script(stdin)
    ours, theirs = ([comparable(line) for line in text.strip().split("\\n")] for text in (printed, expected))
    if ours != theirs:
        assert printed == expected

"""
_MAX_TOTAL_CASE_CHARS = MAX_TESTS_CHARS - len(_PRELUDE + _FUNCTIONAL_HELPERS + _STDIN_HELPERS) - _MAX_SHORT_CASE_CHARS


class _CaseRecord(BaseModel):
    input: str
    output: str
    testtype: Literal["functional", "stdin"]

    def to_test(self) -> str:
        if self.testtype == "stdin":
            return f"assert_prints({self.input!r}, {self.output!r})\n"
        arguments = ", ".join(_convert_to_expression(line) for line in self.input.split("\n") if line.strip())
        return f"assert answer({arguments}) == {_convert_to_expression(self.output)}\n"


def _convert_to_expression(text: str) -> str:
    """Return a Python expression for the JSON `text`.

    It is a `from_json` call if the value has no literal or is long: JSON parses much faster than Python compiles.
    """
    if len(text) > _MAX_SHORT_CASE_CHARS or "NaN" in text or "Infinity" in text:
        return f"from_json({text!r})"
    return repr(_parse_json(text))


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise ValueError(f"{text[:40]!r} is not JSON, or is truncated") from None


def _decode_field(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _parse_json(value if value.lstrip().startswith(("[", "{")) else unpack_text(value))


class _MetadataRecord(BaseModel):
    func_name: str | None = None


class LiveCodeBenchRecord(BaseModel):
    question_id: Name
    public_test_cases: Annotated[list[_CaseRecord], BeforeValidator(_decode_field)]
    private_test_cases: Annotated[list[_CaseRecord], BeforeValidator(lambda value: _decode_field(value or []))] = []
    metadata: Annotated[_MetadataRecord, BeforeValidator(lambda value: _decode_field(value or {}))] = _MetadataRecord()

    @model_validator(mode="after")
    def _check_test_types(self) -> LiveCodeBenchRecord:
        test_types = {case.testtype for case in (*self.public_test_cases, *self.private_test_cases)}
        if len(test_types) > 1:
            raise ValueError("functional and stdin cases are mixed")
        if "functional" in test_types and not (self.metadata.func_name or "").isidentifier():
            raise ValueError("functional cases require a method name in metadata.func_name")
        return self

    def to_tests(self, *, hide_private: bool) -> tuple[str, str | None]:
        """Return the visible and hidden test suites, with one test for each case.

        Long private cases are hidden; if `hide_private`, all private cases are.

        Raises:
            ValueError: If the input or output of a functional case is not JSON.
        """
        visible, hidden = [case.to_test() for case in self.public_test_cases], list[str]()
        for test in map(_CaseRecord.to_test, self.private_test_cases):
            (hidden if hide_private or len(test) > _MAX_SHORT_CASE_CHARS else visible).append(test)
        if not visible:
            visible, hidden = hidden, []
        return self._build_suite(visible) if visible else "", self._build_suite(hidden) if hidden else None

    def _build_suite(self, tests: list[str]) -> str:
        is_script = [*self.public_test_cases, *self.private_test_cases][0].testtype == "stdin"
        kept = _drop_longest_tests(tests)
        if omitted_count := len(tests) - len(kept):
            _log.warning(
                "%s: omitted the %d longest cases, which exceed the size limit of a suite",
                self.question_id,
                omitted_count,
            )
        return (
            _PRELUDE
            + (_STDIN_HELPERS if is_script else _FUNCTIONAL_HELPERS.format(method=self.metadata.func_name))
            + "".join(kept)
        )


def _drop_longest_tests(tests: Iterable[str]) -> list[str]:
    """Return `tests` in order, without the longest ones if their total length exceeds `_MAX_TOTAL_CASE_CHARS`."""
    kept = list(tests)
    while sum(map(len, kept)) > _MAX_TOTAL_CASE_CHARS:
        kept.remove(max(kept, key=len))
    return kept
