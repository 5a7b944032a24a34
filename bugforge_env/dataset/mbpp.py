"""Converts MBPP and MBPP+ records to correct programs."""

import ast

from pydantic import AliasChoices, BaseModel, Field

from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.dataset.records import Code, Name, Tests
from bugforge_env.source import parse_source

# MBPP+ compares floats with NumPy, whose import would take longer than all the tests of a run.
_CLOSE_TO_SOURCE = """\
def close_to(actual, expected, tolerance):
    if isinstance(expected, (list, tuple)):
        return len(actual) == len(expected) and all(close_to(*pair, tolerance) for pair in zip(actual, expected))
    return actual == expected or abs(actual - expected) <= tolerance + 1e-7 * abs(expected)
"""
_FLOAT_TOLERANCE = 1e-6
_MAX_INTEGER_ARGUMENT = 1000
_MAX_CASE_CHARS = 2000


class MbppRecord(BaseModel):
    task_id: Name
    description: str = Field("", validation_alias=AliasChoices("text", "prompt"))
    code: Code
    test_imports: list[Code] = []
    test_setup_code: Code = ""
    test_list: list[Tests] = Field(min_length=1)
    challenge_test_list: list[Tests] = []

    def to_program(self, category: str) -> CorrectProgram:
        code, tests = self.code.strip("\n") + "\n", self._build_suite(self.test_list)
        return CorrectProgram(f"mbpp/{self.task_id}", code, tests, self._build_hidden_tests(), self.description, "mbpp")

    def _build_hidden_tests(self) -> str | None:
        return self._build_suite(self.challenge_test_list) if self.challenge_test_list else None

    def _build_suite(self, lines: list[str]) -> str:
        return "".join(f"{line.strip()}\n" for line in (*self.test_imports, self.test_setup_code, *lines) if line)


class MbppPlusRecord(MbppRecord):
    """An MBPP problem with a corrected solution and a much larger test suite."""

    test: Tests

    def _build_hidden_tests(self) -> str | None:
        """Unroll the loop over `inputs` and `results` in `test` into asserts. Return None if it has no such loop."""
        suite = parse_source(self.test, self.task_id).body
        list_literals = {
            ast.unparse(node.targets[0]): node.value.elts
            for node in suite
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.List)
        }
        match suite[-1:], list_literals:
            case (
                [ast.For(body=[ast.Expr(ast.Call(args=[ast.Call(ast.Name(function)), _, ast.Constant(tolerance)]))])],
                {"inputs": inputs, "results": results},
            ) if "assert out == exp" in self.test:
                asserts = [
                    self._build_assert(f"{function}({_unparse_arguments(arguments)})", expected, tolerance)
                    for arguments, expected in zip(inputs, results, strict=False)
                    if not _is_stress_test(arguments, expected)
                ]
                helpers = [_CLOSE_TO_SOURCE] if any(line.startswith("assert close_to(") for line in asserts) else []
                return self._build_suite(["from math import inf", *helpers, *asserts]) if asserts else None
        return None

    def _build_assert(self, call: str, expected: ast.expr, tolerance: object) -> str:
        expected_source = ast.unparse(expected)
        if "out = set(out)" in self.test:
            return f"assert set({call}) == set({expected_source})"
        if tolerance or _has_only_floats(expected):
            return f"assert close_to({call}, {expected_source}, {tolerance or _FLOAT_TOLERANCE!r})"
        return f"assert {call} == {expected_source}"


def _is_stress_test(arguments: ast.expr, expected: ast.expr) -> bool:
    """Return whether the case is large. Some large cases take seconds, so their verdict would depend on a timeout."""
    numbers = [node.value for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.Constant)]
    is_long = sum((node.end_col_offset or 0) - node.col_offset for node in (arguments, expected)) > _MAX_CASE_CHARS
    return is_long or any(isinstance(number, int) and number > _MAX_INTEGER_ARGUMENT for number in numbers)


def _unparse_arguments(arguments: ast.expr) -> str:
    if isinstance(arguments, ast.List | ast.Tuple):
        return ", ".join(map(ast.unparse, arguments.elts))
    return f"*{ast.unparse(arguments)}"


def _has_only_floats(value: ast.expr) -> bool:
    match value:
        case ast.List(items) | ast.Tuple(items):
            return bool(items) and all(map(_has_only_floats, items))
        case ast.UnaryOp(operand=operand):
            return _has_only_floats(operand)
    return isinstance(value, ast.Constant) and isinstance(value.value, float)
