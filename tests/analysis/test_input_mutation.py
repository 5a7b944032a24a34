"""Mutated inputs are new, deterministic and in the domain of the examples."""

import ast
from random import Random

import pytest

from bugforge_env.analysis.input_mutation import (
    Argument,
    Strictness,
    find_keywords,
    format_literal,
    generate_substitutions,
    mutate_inputs,
)

SEARCH_INPUTS = [([1, 4, 9], 3, 4), ([2, 3, 5, 8], 4, 8)]


def mutate_values(inputs, strictness, keywords=(), max_attempts=300):
    examples = [[Argument(("f", index), value) for index, value in enumerate(values)] for values in inputs]
    mutated = mutate_inputs(examples, keywords, strictness, max_attempts)
    return [tuple(argument.value for argument in arguments) for _, arguments in mutated]


@pytest.mark.parametrize("strictness", Strictness)
def test_mutated_inputs_are_new_distinct_and_deterministic(strictness):
    inputs = mutate_values(SEARCH_INPUTS, strictness)
    assert inputs and inputs == mutate_values(SEARCH_INPUTS, strictness)
    assert len(set(map(repr, inputs + SEARCH_INPUTS))) == len(inputs) + len(SEARCH_INPUTS)


def test_invariants_of_the_examples_hold_unless_they_are_disabled():
    def is_valid(values):
        items, length, target = values
        return items == sorted(items) and length == len(items) and target in items

    assert {is_valid(values) for values in mutate_values(SEARCH_INPUTS, Strictness.WIDER_RANGES)} == {True}
    assert {is_valid(values) for values in mutate_values(SEARCH_INPUTS, Strictness.NO_INVARIANTS)} == {True, False}


@pytest.mark.parametrize(
    ("strictness", "expected"),
    [(Strictness.EXACT_RANGES, (4, 7)), (Strictness.WIDER_RANGES, (4, 13)), (Strictness.NO_INVARIANTS, (1, 13))],
)
def test_strictness_sets_the_range_of_numbers(strictness, expected):
    numbers = [number for (number,) in mutate_values([(3,), (8,)], strictness)]
    assert (min(numbers), max(numbers)) == expected


def test_strings_keep_the_keywords_of_the_code():
    keywords = find_keywords(ast.parse("def f(mode, text):\n    return mode == 'first' and text.index('x')"))
    inputs = mutate_values([("first", "abxc")], Strictness.NO_INVARIANTS, keywords)
    assert {(mode, "x" in text) for mode, text in inputs} == {("first", True)}


def test_examples_without_arguments_give_no_inputs():
    assert mutate_values([(), ()], Strictness.NO_INVARIANTS) == mutate_values([], Strictness.EXACT_RANGES) == []


@pytest.mark.parametrize("strictness", [Strictness.WIDER_RANGES, Strictness.NO_INVARIANTS])
@pytest.mark.parametrize(
    "value",
    [10**400, -1e999, f"id {'7' * 5000}", "² ٣", "", b"ab", 2j, None, [], {(1, "a"), 2}, {1: [None, ()]}, [1, "a"]],
    ids=lambda value: ascii(value)[:20],
)
def test_unusual_literal_keeps_its_type(value, strictness):
    inputs = mutate_values([(value, 3), (value, 9)], strictness, max_attempts=60)
    assert {type(mutated) for mutated, _ in inputs} == {type(value)}


def test_substitutions_preserve_the_relations_between_literals():
    literals = ("1.0-alpha", "1.0-alpha.7", 2, 30)
    results = [tuple(map(substitution, literals)) for substitution in generate_substitutions(literals, Random(0))]
    assert results[0] == literals and len(set(results)) == len(results) > 1
    assert all(longer.startswith(shorter) and low < high for shorter, longer, low, high in results)


def test_format_literal_sorts_sets():
    assert format_literal([{"b", "a"}, (1,), {2: set()}]) == "[{'a', 'b'}, (1,), {2: set()}]"
