"""Converts an EvalPlus suite, which loops over a list of inputs, to one test for each input."""

import ast
import json
import marshal
import re
from base64 import b64encode
from dataclasses import dataclass
from math import inf
from typing import Any, Self

from bugforge_env.dataset.definitions import find_required_definitions, get_defined_name, unparse_statements
from bugforge_env.dataset.entry_points import ENTRY_POINT_ALIAS
from bugforge_env.dataset.tdd.suites import find_required_imports
from bugforge_env.harness import run_tests
from bugforge_env.source import parse_expression, parse_source
from bugforge_env.validation.hidden_tests import SCREEN_SECONDS

# EvalPlus's comparison, without NumPy, whose import would make every run slower.
_IS_CLOSE_SOURCE = """\
def is_close(actual, expected, tolerance):
    if isinstance(expected, (list, tuple)):
        return len(actual) == len(expected) and all(is_close(*pair, tolerance) for pair in zip(actual, expected))
    return actual == expected or abs(actual - expected) <= tolerance + 1e-7 * abs(expected) < float("inf")
"""
_TOLERANCE_COMPARISON = """\
    if actual == expected:
        return
    items = expected if isinstance(expected, (list, tuple)) and expected else [expected]
    tolerance = {tolerance!r} or 1e-6 * all(isinstance(item, float) for item in items)
    assert tolerance and type(actual) is type(expected) and is_close(actual, expected, tolerance), "a wrong result"
"""
_SET_COMPARISON = "    assert set(actual) == set(expected)\n"
_NOT_NONE_COMPARISON = "    assert (actual if isinstance(actual, bool) else actual is not None) == expected\n"
_SCREEN_SOURCE = f"""\
from time import monotonic
waiting, deadline = list(reversed(range(len(inputs)))), monotonic() + {SCREEN_SECONDS}
while waiting and monotonic() < deadline:
    assert_case(waiting.pop())
assert not waiting
"""
_LIST_ASSIGNMENT = re.compile(r"^( *)(inputs|results) = (\[.*)$", re.MULTILINE)
_MARSHAL_VERSION = 2  # in later versions, the output depends on reference counts
_MAX_VISIBLE_TEST_CHARS = 200
_MAX_VISIBLE_CASES = 20
_MAX_COMPUTED_CASES = 5


@dataclass(frozen=True, slots=True)
class EvalPlusSuite:
    inputs: list[Any]
    results: list[Any] | None
    """None if the published suite omits the results, and `oracle` computes them."""
    oracle: str
    tolerance: float
    comparison: str
    """The source of the statements that compare `actual` with `expected`."""

    @classmethod
    def parse(cls, suite: str) -> Self | None:
        """Parse the source text `suite`. Return None if it is not in EvalPlus's format."""
        skeleton = parse_source(_LIST_ASSIGNMENT.sub(r"\1pass", suite), "test")
        try:
            lists = {name: _parse_value(text) for _, name, text in _LIST_ASSIGNMENT.findall(suite)}
        except ValueError:
            return None
        for node in ast.walk(skeleton):
            match node:
                case ast.Call(
                    ast.Name("assertion"), [_, expected, ast.Constant(int(tolerance) | float(tolerance))]
                ) if "inputs" in lists:
                    oracle = find_required_definitions(
                        expected, (node for node in skeleton.body if get_defined_name(node) != "check")
                    )
                    oracle_code = unparse_statements([*find_required_imports(oracle, skeleton.body), *oracle])
                    if "results" in lists or oracle:
                        comparison = _select_comparison(suite, tolerance)
                        return cls(lists["inputs"], lists.get("results"), oracle_code, tolerance, comparison)
        return None

    def format_hidden_tests(self, function: str) -> tuple[str, str]:
        """Return the tests of `function` for `Task.hidden_tests` (one for each input) and `Task.hidden_screen`."""
        setup_code = self._format_setup(function)
        assertions = "".join(f"assert_case({index})\n" for index in range(len(self.inputs)))
        return setup_code + assertions, setup_code + _SCREEN_SOURCE

    def _format_setup(self, function: str) -> str:
        """Return the code that loads the cases. They are marshalled, since parsing literals would dominate the run."""
        expected = "ref_func(*results[number])" if self.results is None else "results[number]"
        values = (self.inputs, self.inputs if self.results is None else self.results)
        packed = b64encode(marshal.dumps(values, _MARSHAL_VERSION)).decode()
        return (
            f"{ENTRY_POINT_ALIAS} = {function}\n"  # first, since a helper below may shadow `function`
            f"from binascii import a2b_base64\nfrom marshal import loads\n{self.oracle}{_IS_CLOSE_SOURCE}"
            f"inputs, results = loads(a2b_base64('{packed}'))\n"
            "def assert_case(number):\n"
            f"    actual, expected = {ENTRY_POINT_ALIAS}(*inputs[number]), {expected}\n{self.comparison}"
        )

    def format_visible_tests(self, function: str) -> str:
        """Return the first short cases, which are those of the original benchmark, as plain asserts on `function`."""
        arguments = [", ".join(map(repr, case_arguments)) for case_arguments in self.inputs[:_MAX_VISIBLE_CASES]]
        results = self._compute_results(arguments) if self.results is None else self.results
        lines = [
            self._format_assert(f"{function}({case_arguments})", result)
            for case_arguments, result in zip(arguments, results, strict=False)
        ]
        lines = [line for line in lines if len(line) <= _MAX_VISIBLE_TEST_CHARS] or lines[:1]
        return (_IS_CLOSE_SOURCE if any("is_close(" in line for line in lines) else "") + "".join(lines)

    def _format_assert(self, call: str, result: object) -> str:
        if self.tolerance or isinstance(result, float):
            return f"assert is_close({call}, {result!r}, {self.tolerance or 1e-6})\n"
        return f"assert {call} == {result!r}\n"

    def _compute_results(self, arguments: list[str]) -> list[Any]:
        """Run `oracle` in the harness on the first `arguments`, since visible tests must not contain it.

        Results after the output limit are omitted.
        """
        prints = "".join(
            f"print(repr(ref_func({case_arguments})))\n" for case_arguments in arguments[:_MAX_COMPUTED_CASES]
        )
        lines = run_tests(self.oracle, f"{prints}assert True\n").output.split("\n")[:-1]
        return [_parse_value(line) for line in lines]


def _select_comparison(suite: str, tolerance: float) -> str:
    if "out = set(out)" in suite:
        return _SET_COMPARISON
    return _NOT_NONE_COMPARISON if "out is not None" in suite else _TOLERANCE_COMPARISON.format(tolerance=tolerance)


def _parse_value(text: str) -> Any:
    """Parse the literal `text`. Most are lists of numbers, which the JSON parser reads much faster than `ast`."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        tree = parse_expression(text)
        return ast.literal_eval(_InfinityResolver().visit(tree) if "inf" in text else tree)


class _InfinityResolver(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(inf) if node.id == "inf" else node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node
