"""Rejection sampling of mutated inputs that are new and in the domain of the examples."""

import ast
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from bugforge_env.analysis.input_mutation.arguments import Argument, format_literal
from bugforge_env.analysis.input_mutation.domain import InputDomain, Strictness
from bugforge_env.analysis.input_mutation.mutator import InputMutator


class MutatedInput(NamedTuple):
    example_index: int
    """The index of the example that was mutated."""
    arguments: list[Argument]


def mutate_inputs(
    examples: Sequence[Sequence[Argument]], keywords: Collection[str], strictness: Strictness, max_attempts: int
) -> Iterator[MutatedInput]:
    """Yield distinct inputs that differ from all `examples` and are in their domain. The result is deterministic.

    Args:
        examples: The arguments of each known input. They are mutated in round-robin order, and empty ones are skipped.
        keywords: The strings that the code under test treats specially. See `find_keywords`.
        strictness: How closely an input must resemble `examples`.
        max_attempts: The number of mutations to sample, including those that are rejected.
    """
    domain = InputDomain(examples, strictness)
    mutator = InputMutator(domain, keywords, Random(0))
    seen = {format_literal(list(example)) for example in examples}
    for index in islice(cycle(index for index, example in enumerate(examples) if example), max_attempts):
        arguments = mutator.mutate_arguments(examples[index])
        if (literal := format_literal(arguments)) not in seen:
            seen.add(literal)
            if arguments in domain and _preserves_keywords(arguments, domain, keywords):
                yield MutatedInput(index, arguments)


def find_keywords(code: ast.AST) -> set[str]:
    """Return the string literals in `code`."""
    return {node.value for node in ast.walk(code) if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _preserves_keywords(arguments: Sequence[Argument], domain: InputDomain, keywords: Collection[str]) -> bool:
    """Return whether each string in `arguments` contains the `keywords` that all of its example values contain."""
    return all(
        keyword in argument.value or not all(keyword in text for text in domain.get_example_values(argument).values)
        for argument in arguments
        if isinstance(argument.value, str)
        for keyword in keywords
    )
