"""Infers a function's input domain from example inputs: the ranges of their numbers, and their likely invariants."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Sized
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from string import ascii_lowercase, ascii_uppercase
from string import digits as ascii_digits
from typing import Any

from bugforge_env.analysis.input_mutation.arguments import (
    Argument,
    ArgumentPath,
    is_record,
    list_children,
    walk_argument,
)
from bugforge_env.analysis.input_mutation.example_values import ExampleValues

_MAX_RELATED_ARGUMENTS = 8
_RANGE_MARGIN = 5
_ALPHABETS = (ascii_lowercase, ascii_uppercase, ascii_digits)
_RARE_INVARIANTS = (
    "binary digits",
    "even length",
    "odd length",
    "has a majority",
    "one unpaired item",
    "indexes",
    "at most the length",
    "nearly consecutive",
)

_Violation = tuple[object, ...]
"""The paths of one or two arguments, then the name of an invariant that they violate."""


class Strictness(Enum):
    """How closely a mutated input must resemble the examples."""

    EXACT_RANGES = auto()
    WIDER_RANGES = auto()
    """Numbers and lengths may exceed the examples' ranges by a small margin."""
    COMMON_INVARIANTS = auto()
    """As `WIDER_RANGES`, and without the invariants that a few examples often satisfy by chance."""
    NO_INVARIANTS = auto()
    """No invariant applies, and all ranges are widened in both directions. Some inputs will be invalid."""


class InputDomain:
    def __init__(self, examples: Sequence[Sequence[Argument]], strictness: Strictness) -> None:
        self.margin = 0 if strictness is Strictness.EXACT_RANGES else _RANGE_MARGIN
        self._examples, self._has_invariants = examples, strictness is not Strictness.NO_INVARIANTS
        self._ignored_invariants = _RARE_INVARIANTS if strictness is Strictness.COMMON_INVARIANTS else ()
        self._example_values: dict[tuple[ArgumentPath, type], ExampleValues] = defaultdict(ExampleValues)
        for example in examples:
            for path, value in _walk_arguments(example):
                self._example_values[path, type(value)].values.append(value)

    @cached_property
    def _allowed_violations(self) -> set[_Violation]:
        return {violation for example in self._examples for violation in _find_violations(example)}

    def get_example_values(self, argument: Argument) -> ExampleValues:
        """Return the examples' values that have the path and the type of `argument`."""
        return self._example_values.get((argument.path, type(argument.value))) or ExampleValues([argument.value])

    def get_range(self, number: Argument) -> tuple[Any, Any]:
        """Return the inclusive bounds for `number`.

        The margin never extends to zero, since zero and the opposite sign are often invalid.
        """
        low, high = self.get_example_values(number).bounds
        if low > 1 and not self._has_invariants:
            low = max(1, low - self.margin)
        return (low - self.margin, high) if high < 0 else (low, high + self.margin)

    def get_length_range(self, example_values: Sequence[Sized]) -> tuple[int, int]:
        """Return the inclusive bounds for the length of a sequence that has these `example_values`."""
        lengths = list(map(len, example_values))
        return max(1, min(lengths)) if self._has_invariants else 1, max(lengths) + self.margin

    def get_digits_range(self, digits: str) -> tuple[int, int]:
        """Return the inclusive bounds for a number of the same width that replaces `digits` in a string."""
        low, value = 1 if digits.startswith("0") else 10 ** (len(digits) - 1), int(digits)
        # A number that does not increase remains a valid month, hour or octet.
        return min(low, value), value if self._has_invariants else min(value + self.margin, 10 ** len(digits) - 1)

    def list_replacement_characters(self, character: str, string: Argument) -> list[str]:
        """Return `character`, and the characters of the same class in the example values of `string`."""
        characters = [*self.get_example_values(string).get_similar_characters(character), character]
        if self._has_invariants or len(set(characters)) > 1:
            return characters
        return list(next((alphabet for alphabet in _ALPHABETS if character in alphabet), character))

    def __contains__(self, arguments: Sequence[Argument]) -> bool:
        """Return whether `arguments` are in range, and satisfy every invariant that all the examples satisfy."""
        for argument in _walk_arguments(arguments):
            if type(argument.value) is int:
                low, high = self.get_range(argument)
                if not low <= argument.value <= high:
                    return False
        return not self._has_invariants or all(
            violation in self._allowed_violations or violation[-1] in self._ignored_invariants
            for violation in _find_violations(arguments)
        )


def _walk_arguments(arguments: Sequence[Argument]) -> Iterator[Argument]:
    for argument in arguments:
        yield from walk_argument(argument)


def _find_violations(arguments: Sequence[Argument]) -> Iterator[_Violation]:
    yield from _find_pair_violations(arguments[-_MAX_RELATED_ARGUMENTS:])
    values = [argument.value for argument in arguments]
    yield from ((path, "equals another argument") for path, value in arguments if values.count(value) == 1)
    for argument in _walk_arguments(arguments):
        yield from ((argument.path, name) for name, holds in _evaluate_value_invariants(argument.value) if not holds)
        if isinstance(argument.value, list | tuple) and is_record(argument):
            yield from _find_pair_violations(list_children(argument))


def _find_pair_violations(arguments: Sequence[Argument]) -> Iterator[_Violation]:
    for first, second in combinations(arguments, 2):
        invariants = _evaluate_pair_invariants(first.value, second.value)
        yield from ((first.path, second.path, name) for name, holds in invariants if not holds)


def _evaluate_value_invariants(value: Any) -> Iterator[tuple[str, bool]]:
    """Yield the name of each invariant that applies to `value`, and whether it holds."""
    if isinstance(value, int | float):
        yield from {"not zero": value != 0, "not negative": value >= 0, "not positive": value <= 0}.items()
    if isinstance(value, int):
        yield "binary digits", set(str(value)) <= set("01")
    if not isinstance(value, str | list | tuple):
        return
    yield from {"even length": len(value) % 2 == 0, "odd length": len(value) % 2 == 1}.items()
    if isinstance(value, str):
        depths = list(accumulate(((character in "([{") - (character in ")]}") for character in value), initial=0))
        yield "balanced", min(depths) >= 0 and depths[-1] == 0
        return
    counts = Counter(map(repr, value)).values()
    yield from {"distinct": len(counts) == len(value), "has duplicates": len(counts) < len(value)}.items()
    yield "has a majority", 2 * max(counts, default=0) > len(value)
    yield "one unpaired item", sum(count % 2 for count in counts) == 1
    with suppress(TypeError):
        descent_count = sum(first > second for first, second in pairwise(value))
        is_rotated = descent_count + (list(value[-1:]) > list(value[:1])) <= 1
        yield from {"ascending": descent_count == 0, "rotated": is_rotated}.items()
        yield "descending", all(first >= second for first, second in pairwise(value))
    if value and all(isinstance(item, int) for item in value):
        yield from {"indexes": max(value) < len(value), "at most the length": max(value) <= len(value)}.items()
        yield "nearly consecutive", max(value) - min(value) <= len(value)
    if value and all(isinstance(item, str | list | tuple) for item in value):
        yield "rectangular", len(set(map(len, value))) == 1
        yield "square", all(len(row) == len(value) for row in value)


def _evaluate_pair_invariants(first: Any, second: Any) -> Iterator[tuple[object, bool]]:
    """Yield the name of each relation that applies to `first` and `second`, and whether it holds."""
    second_measures = list(_compute_measures(second))
    for first_name, left in _compute_measures(first):
        for second_name, right in second_measures:
            relations = {"<": left < right, "<=": left <= right, ">": left > right, ">=": left >= right}
            relations |= {"!=": left != right, "one less": left + 1 == right, "one more": left - 1 == right}
            yield from (((first_name, symbol, second_name), holds) for symbol, holds in relations.items())
    for name, item, container in (("in", first, second), ("contains", second, first)):
        with suppress(TypeError):
            yield name, item in container


def _compute_measures(value: Any) -> Iterator[tuple[str, float]]:
    """Yield the named numbers by which `value` is compared with another argument."""
    if isinstance(value, int | float):
        yield "value", value
    elif isinstance(value, str | list | tuple | set | dict):
        yield "length", len(value)
        descendants = [argument.value for argument in walk_argument(Argument(("",), value))][1:]
        if numbers := [item for item in descendants if isinstance(item, int | float)]:
            yield "maximum", max(numbers)
        sequences = [item for item in descendants if isinstance(item, str | list | tuple)]
        yield from zip(("first nested length", "second nested length"), map(len, sequences), strict=False)
