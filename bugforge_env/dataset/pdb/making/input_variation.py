"""Generates new test calls by varying the literal arguments of the calls in a program's tests."""

import ast
from contextlib import suppress
from random import Random
from typing import Any

from bugforge_env.analysis.input_mutation import format_literal
from bugforge_env.dataset.entry_points import ENTRY_POINT_ALIAS, find_entry_point, make_tests_portable
from bugforge_env.source import parse_source


def generate_varied_calls(code: str, tests: str, rng: Random, count: int) -> list[str]:
    """Return the source of up to `count` distinct variations of the calls in `tests` whose arguments are literals."""
    try:
        code_tree, tests_tree = parse_source(code, "code"), parse_source(tests, "tests")
    except SyntaxError:  # doctests
        return []
    entry_point = find_entry_point(code_tree, tests_tree)
    if entry_point is None or not (
        examples := _collect_literal_arguments(make_tests_portable(tests_tree, code_tree, entry_point))
    ):
        return []
    argument_lists = ([_vary_value(value, rng) for value in rng.choice(examples)] for _ in range(count))
    calls = (
        f"{entry_point.callee}({', '.join(map(format_literal, arguments))})"
        for arguments in argument_lists
        if arguments not in examples
    )
    return list(dict.fromkeys(calls))


def _collect_literal_arguments(tests: ast.Module) -> list[list[Any]]:
    argument_lists = []
    for node in ast.walk(tests):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == ENTRY_POINT_ALIAS:
            with suppress(ValueError, TypeError):
                argument_lists.append([ast.literal_eval(argument) for argument in node.args])
    return argument_lists


def _vary_value(value: Any, rng: Random) -> Any:
    """Return a value with the type, sign and alphabet of `value`, which makes it likely to be a valid input."""
    match value:
        case bool():
            return rng.random() < 0.5
        case int() if value:
            return max(1, abs(value) + rng.randint(-3, 3)) * (1 if value > 0 else -1)
        case str() if value:
            return "".join(rng.choices(value, k=_vary_length(len(value), rng)))
        case list() if value:
            return [_vary_value(item, rng) for item in rng.choices(value, k=_vary_length(len(value), rng))]
        case tuple():
            return tuple(_vary_value(item, rng) for item in value)
        case dict():
            return {key: _vary_value(item, rng) for key, item in value.items()}
    return value


def _vary_length(length: int, rng: Random) -> int:
    return max(1, length + rng.randint(-1, 2))
