"""Differential testing: runs each plausible patch on the docstring examples and on mutations of the tests' inputs."""

import ast
import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol

from bugforge_env.analysis.input_mutation import find_keywords
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.repair.ranking.call_extraction import ExtractedCalls
from bugforge_env.repair.ranking.call_mutation import mutate_calls
from bugforge_env.repair.ranking.specifications import DocstringExample, extract_examples, extract_return_types
from bugforge_env.source import parse_expression
from bugforge_env.task import Program

_MAX_MUTATED_CALLS = 32
_MIN_CONSTANT_RESULT_CALLS = 6
_CALLEE = re.compile(r"(?:\w+(?:\(\))?\.)*(\w*)")
_REPORTED_VALUE = re.compile(r"AssertionError: =(\w+) (.*)", re.DOTALL)
# Runs in the harness. Each value is reported as the message of a failed assertion.
_HELPER_SOURCE = """
def _normalize(value, depth=0):
    value_type = type(value)
    if depth > 30 or value_type in (int, str, bool, bytes) or value is None:
        return value if depth <= 30 else "..."
    if value_type is float:
        return round(value, 9)
    if isinstance(value, dict):
        return {key: _normalize(item, depth + 1) for key, item in value.items()}
    if value_type in (list, tuple):
        return value_type([_normalize(item, depth + 1) for item in value[:200]])
    if hasattr(value_type, "__next__"):
        return [_normalize(item, depth + 1) for _, item in zip(range(200), value)]
    if value_type.__repr__ is object.__repr__ and hasattr(value, "__dict__"):
        return _normalize(value.__dict__, depth + 1)
    return value

def _wrap_function(function):
    def describe_call(*arguments, **keywords):
        values = [*arguments, *keywords.values()]
        before = repr(_normalize(values))
        result = function(*arguments, **keywords)
        if result is None and (after := repr(_normalize(values))) != before:
            return "=NoneType None, and leaves its arguments as " + after[1:-1]
        return "=" + type(result).__name__ + " " + repr(_normalize(result))
    return describe_call
"""


class GeneratedTestRunner(Protocol):
    def run_generated_tests(self, program: Program, tests: str, /) -> TestReport | None:
        """Run `tests` on `program`. Return None if the search budget is exhausted."""


class CallResult(NamedTuple):
    text: str
    """The value's `repr`, or a description of the exception or timeout."""
    type_name: str | None
    """The name of the value's type. None if the call raised an exception or timed out."""

    def is_equivalent_to(self, other: CallResult) -> bool:
        """Return whether `other` has the same value. All exceptions and timeouts are equivalent."""
        return self.text == other.text or not (self.type_name or other.type_name)


class ExecutionProfile(NamedTuple):
    """The results of one patched program on the generated tests. The default is the profile for no tests."""

    results: Mapping[str, CallResult] = MappingProxyType({})
    """The result for the source text of each mutated call."""
    missed_examples: Sequence[DocstringExample] = ()
    violates_type_hints: bool = False
    """Whether most results violate a return type hint. A minority may be due to invalid inputs."""

    @property
    def has_constant_result(self) -> bool:
        """Whether all inputs give the same value, as when a patch passes by bypassing the computation."""
        distinct_values = {result.text for result in self.results.values() if result.type_name}
        return len(self.results) >= _MIN_CONSTANT_RESULT_CALLS and len(distinct_values) == 1

    @property
    def crash_count(self) -> int:
        """The number of calls that raised an exception or timed out."""
        return sum(result.type_name is None for result in self.results.values())


class DifferentialTester:
    """Generates one test suite, and runs it on each plausible patch."""

    def __init__(self, code: ast.Module, test_calls: ExtractedCalls) -> None:
        self._examples, self._return_types = extract_examples(code), extract_return_types(code)
        self._calls = mutate_calls(test_calls.calls, find_keywords(code), _MAX_MUTATED_CALLS)
        lines = [f"assert _normalize({call}) == _normalize({result})\n" for call, result in self._examples]
        lines += [f"assert False, {_wrap_call(call)}\n" for call in self._calls]
        self._tests = test_calls.setup_code + _HELPER_SOURCE + "".join(lines) if lines else ""

    def compute_profile(self, program: Program, runner: GeneratedTestRunner) -> ExecutionProfile | None:
        """Run the generated tests on `program`. Return None if `runner` does not run all of them."""
        if not self._tests:
            return ExecutionProfile()
        report = runner.run_generated_tests(program, self._tests)
        if report is None or not report.loaded or report.total != len(self._examples) + len(self._calls):
            return None
        pairs = zip(self._examples, report.outcomes, strict=False)
        missed_examples = [example for example, outcome in pairs if outcome.status != "passed"]
        results = dict(zip(self._calls, map(_parse_result, report.outcomes[len(self._examples) :]), strict=True))
        type_pairs = [
            (self._get_return_types(call), result.type_name) for call, result in results.items() if result.type_name
        ]
        conforms = [actual in expected for expected, actual in type_pairs if expected]
        return ExecutionProfile(
            results, missed_examples, violates_type_hints=conforms.count(False) > conforms.count(True)
        )

    def _get_return_types(self, call: str) -> set[str] | None:
        callee = _CALLEE.match(call)
        return self._return_types.get(callee[1]) if callee else None


def _wrap_call(call: str) -> str:
    node = parse_expression(call)
    assert isinstance(node, ast.Call)
    node.func = ast.Call(ast.Name("_wrap_function", ast.Load()), [node.func], [])
    return ast.unparse(node)


def _parse_result(outcome: Outcome) -> CallResult:
    if outcome.status == "timeout":
        return CallResult("does not end in time", None)
    if not outcome.line and (value := _REPORTED_VALUE.fullmatch(outcome.message)):
        return CallResult(value[2], value[1])
    return CallResult(f"raises {outcome.message}", None)
