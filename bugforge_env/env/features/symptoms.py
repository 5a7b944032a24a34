"""Classifies how the actual values of failed tests differ from the expected ones.

The category names are hashed into the embedding ids of trained policies, so they must not change.
"""

import ast
from collections import Counter
from functools import lru_cache
from operator import ne
from typing import Any

from bugforge_env.harness import Outcome, TestReport
from bugforge_env.source import parse_expression

SYMPTOM_COLUMNS = ("relation", "direction", "value_kind", "pattern")
# The harness reports these expected values for `assert x` and `assert not x`.
_TRUTH_VALUES = {"a true value": "True", "a false value": "False"}
_MAX_SAMPLED_TESTS = 20
_SIZED_TYPES = (str, list, tuple, set, dict)


def classify_symptoms(report: TestReport) -> tuple[str, ...]:
    """Return a category for each of `SYMPTOM_COLUMNS`, from the tests of `report` that did not pass."""
    failures = [outcome for outcome in report.outcomes if outcome.status != "passed"][:_MAX_SAMPLED_TESTS]
    relations, directions, kinds = zip(*map(_classify_failure, failures), strict=True)
    actual_values = {outcome.actual for outcome in failures}
    is_constant = len(failures) > 1 and len(actual_values) == 1 and None not in actual_values
    pattern = f"{'none pass' if not report.passed else min(2, len(failures))} {is_constant} {len(set(relations)) == 1}"
    direction = directions[0] if len(set(directions)) == 1 else "mixed"
    return Counter(relations).most_common(1)[0][0], direction, Counter(kinds).most_common(1)[0][0], pattern


def _classify_failure(outcome: Outcome) -> tuple[str, str, str]:
    """Return the relation, the direction and the value kind of `outcome`."""
    if outcome.status != "failed":
        return "timeout" if outcome.status == "timeout" else outcome.message.partition(":")[0], "raised", "raised"
    if outcome.expected is None or outcome.actual is None:
        return "unknown", "unknown", "unknown"
    return _compare_reprs(_TRUTH_VALUES.get(outcome.expected, outcome.expected), outcome.actual)


@lru_cache(maxsize=4096)
def _compare_reprs(expected_text: str, actual_text: str) -> tuple[str, str, str]:
    try:
        expected, actual = (ast.literal_eval(parse_expression(text)) for text in (expected_text, actual_text))
        return *_compare_values(expected, actual), f"{type(expected).__name__} {type(actual).__name__}"
    except ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError, MemoryError:
        return "unknown", "unknown", "unknown"


def _compare_values(expected: Any, actual: Any) -> tuple[str, str]:
    if isinstance(expected, bool) and isinstance(actual, bool):
        return "flipped", f"is {actual}"
    if isinstance(expected, int | float) and isinstance(actual, int | float):
        return _compare_numbers(expected, actual), "high" if actual > expected else "low"
    if type(expected) is not type(actual) or not isinstance(actual, _SIZED_TYPES):
        return "none" if actual is None else "other type", "other type"
    direction = "long" if len(actual) > len(expected) else "short" if len(actual) < len(expected) else "same length"
    return _compare_sequences(list(map(repr, _list_items(expected))), list(map(repr, _list_items(actual)))), direction


def _list_items(value: Any) -> Any:
    return value.items() if isinstance(value, dict) else sorted(value, key=repr) if isinstance(value, set) else value


def _compare_numbers(expected: float, actual: float) -> str:
    ratio = actual / expected if expected else 0
    checks = {
        "negated": actual == -expected,
        "off by one": abs(actual - expected) == 1,
        "zero": actual == 0,
        "rounded": abs(actual - expected) < 1,
        "wrong sign": ratio < 0,
        "doubled or halved": ratio in (2, 0.5),
        "should be zero": expected == 0,
        "near": 0.5 < ratio < 2,
    }
    return next((name for name, is_true in checks.items() if is_true), "far")


def _compare_sequences(expected: list[str], actual: list[str]) -> str:
    shorter, longer = sorted((expected, actual), key=len)
    checks = {
        "empty": not actual,
        "should be empty": not expected,
        "reversed": actual == expected[::-1],
        "reordered": sorted(actual) == sorted(expected),
        "other case": str(actual).lower() == str(expected).lower(),
        "last item": longer[:-1] == shorter,
        "first item": longer[1:] == shorter,
        "end": longer[: len(shorter)] == shorter,
        "start": longer[-len(shorter) :] == shorter,
        "some items": len(shorter) < len(longer) and set(shorter) <= set(longer),
        "few differ": len(shorter) == len(longer) and 2 * sum(map(ne, shorter, longer, strict=True)) <= len(shorter),
    }
    return next((name for name, is_true in checks.items() if is_true), "different")


def measure_distance(outcome: Outcome) -> float:
    """Return how far `outcome` is from passing. The value is comparable only between runs of the same test."""
    if outcome.status != "failed":
        return 0.0 if outcome.status == "passed" else float("inf")
    expected, actual = outcome.expected or "", outcome.actual or ""
    if expected[-1:].isdigit() and actual[-1:].isdigit():
        try:
            return abs(float(expected) - float(actual))
        except ValueError:
            pass
    return (
        1e9
        + abs(len(expected) - len(actual))
        + min(sum(map(ne, expected, actual, strict=False)), sum(map(ne, expected[::-1], actual[::-1], strict=False)))
    )
