"""Records the correct program's result for each case, and formats the tests that expect these results."""

import ast
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from bugforge_env.dataset.definitions import (
    collect_names,
    find_required_definitions,
    get_defined_name,
    unparse_statements,
)
from bugforge_env.dataset.hidden_tests.cases import EqualityCase, list_bound_names
from bugforge_env.harness import Harness, Limits
from bugforge_env.source import parse_expression, parse_unchecked
from bugforge_env.task import Program

_MIN_TOLERANCE = 1e-6
_RESULT_MARKER = "bugforge-result:"
_MAX_RESULT_CHARS = 1000
# This runs in the harness, where `_format_value` raises TypeError for a value that has no literal.
_REPORTING_SOURCE = f"""
import json as _json

def _format_value(value, floats):
    if isinstance(value, float) and value - value == 0:
        floats.append(value)
        return repr(float(value))
    if value is None or type(value) in (bool, int, str, bytes):
        return repr(value)
    if isinstance(value, dict):
        pairs = (_format_value(key, floats) + ": " + _format_value(item, floats) for key, item in value.items())
        return "{{" + ", ".join(sorted(pairs)) + "}}"
    if not isinstance(value, (list, tuple, set, frozenset)):
        raise TypeError
    items = [_format_value(item, floats) for item in value]
    if isinstance(value, list):
        return "[" + ", ".join(items) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(items) + "," * (len(items) == 1) + ")"
    return "{{" + ", ".join(sorted(items)) + "}}" if items else "set()"

def _describe_result(value):
    kind, attributes, floats = type(value).__name__, [], []
    if not isinstance(value, (dict, list, tuple, set)) and hasattr(value, "__dict__"):
        attributes = sorted(name for name in vars(value) if not name.startswith("_"))
        if not attributes:
            raise TypeError
        value = [getattr(value, name) for name in attributes]
    if type(value) in (int, float):
        kind = "negative number" if value < 0 else "number"
    elif type(value) is not bool and not value:
        kind = "empty " + kind
    return _format_value(value, floats), kind, bool(floats), attributes

def _report_result(index, run_case):
    result = _describe_result(run_case())
    if len(result[0]) <= {_MAX_RESULT_CHARS} and result == _describe_result(run_case()):
        print("\\n{_RESULT_MARKER}" + _json.dumps([index, result]))
    return True
"""
_IS_CLOSE_SOURCE = """\
def is_close_to(actual, expected, tolerance):
    if isinstance(expected, float):
        return abs(actual - expected) <= tolerance * max(1, abs(expected))
    if isinstance(expected, dict):
        has_keys = actual.keys() == expected.keys()
        return has_keys and all(is_close_to(actual[key], expected[key], tolerance) for key in expected)
    if isinstance(expected, (list, tuple)):
        return len(actual) == len(expected) and all(is_close_to(*pair, tolerance) for pair in zip(actual, expected))
    return actual == expected
"""
_READ_ATTRIBUTES_SOURCE = "def read_attributes(value, names):\n    return [getattr(value, name) for name in names]\n"


class ReferenceResult(NamedTuple):
    case: EqualityCase
    literal: str
    kind: str
    """The value's type, and whether it is negative or empty, which often signals an invalid input."""
    has_floats: bool
    attributes: list[str]
    """If the value is an object, the names of its public attributes. `literal` is then the list of their values."""


def compute_results(
    code: str, tests: ast.Module, cases: Sequence[EqualityCase], harness: Harness, limits: Limits
) -> list[ReferenceResult]:
    """Run `cases` on `code`, with the imports and helpers of `tests`, and return their results.

    A case is omitted if it raises, exceeds `limits`, has a result with no literal, or is not deterministic.
    """
    if not cases:
        return []
    checks = (
        f"{_format_case_function(index, case)}assert _report_result({index}, case_{index})\n"
        for index, case in enumerate(cases)
    )
    report = harness.run(
        Program(code), _format_preamble(tests, cases) + _REPORTING_SOURCE + "".join(checks), limits=limits
    )
    records = map(json.loads, re.findall(rf"(?m)^{_RESULT_MARKER}(.*)\n", report.output))
    return [ReferenceResult(cases[index], *fields) for index, fields in records]


def format_tests(tests: ast.Module, results: Sequence[ReferenceResult]) -> str:
    """Return a suite with one top-level assert for each of `results`, and the imports and helpers from `tests`."""
    helpers, checks = {}, []
    for index, (case, literal, _, has_floats, attributes) in enumerate(results):
        actual = f"case_{index}()" if case.setup else ast.unparse(case.expression)
        if case.setup:
            checks.append(_format_case_function(index, case))
        if attributes:
            actual, helpers[_READ_ATTRIBUTES_SOURCE] = f"read_attributes({actual}, {attributes})", True
        if has_floats:
            helpers[_IS_CLOSE_SOURCE] = True
            checks.append(f"assert is_close_to({actual}, {literal}, {max(case.tolerance, _MIN_TOLERANCE)})\n")
        else:
            checks.append(
                f"assert {ast.unparse(ast.Compare(parse_expression(actual), [ast.Eq()], [ast.Name(literal)]))}\n"
            )
    return "".join([_format_preamble(tests, [result.case for result in results]), *helpers, *checks])


def _format_case_function(index: int, case: EqualityCase) -> str:
    function = parse_unchecked(f"def case_{index}(): pass").body[0]
    function.body = [*case.setup, ast.Return(case.expression)]
    return unparse_statements([function])


def _format_preamble(tests: ast.Module, cases: Sequence[EqualityCase]) -> str:
    """Return the source of the directives in `tests`, and of the imports and definitions that `cases` use."""
    free_names = {
        name
        for case in cases
        for name in set().union(*map(collect_names, case.nodes)).difference(*map(list_bound_names, case.setup))
    }
    definitions = find_required_definitions(ast.Tuple([ast.Name(name) for name in free_names]), tests.body)
    used_names = free_names.union({"*"}, *map(collect_names, definitions))
    imports = [
        node
        for node in tests.body
        if isinstance(node, ast.Import | ast.ImportFrom) and list_bound_names(node) & used_names
    ]
    directives = [node for node in tests.body if get_defined_name(node) in ("__script__", "__prelude__")]
    return unparse_statements([*directives, *imports, *definitions])
