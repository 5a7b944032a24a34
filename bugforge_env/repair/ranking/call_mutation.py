"""Applies input mutation to the literal arguments of the tests' calls."""

import ast
from collections.abc import Collection, Mapping, Sequence

from bugforge_env.analysis.input_mutation import Argument, Strictness, format_literal, mutate_inputs
from bugforge_env.repair.ranking.literals import find_literal_arguments

_ATTEMPTS_PER_CALL = 4
_MAX_SEED_CALLS = 12


def mutate_calls(calls: Sequence[ast.Call], keywords: Collection[str], max_count: int) -> list[str]:
    """Return the source of up to `max_count` calls that are not in `calls`, the shortest first.

    The result is deterministic. `keywords` are as for `mutate_inputs`.
    """
    seeds = [(call, literals) for call in calls if (literals := list(find_literal_arguments(call)))][:_MAX_SEED_CALLS]
    examples = [
        [Argument((ast.unparse(call.func), index), literal.value) for index, literal in enumerate(literals)]
        for call, literals in seeds
    ]
    tested_calls, mutated_calls = set(map(ast.unparse, calls)), dict[str, None]()
    # Invariants that are inferred from a few tests would exclude the inputs on which patches differ.
    for index, arguments in mutate_inputs(examples, keywords, Strictness.NO_INVARIANTS, _ATTEMPTS_PER_CALL * max_count):
        call, literals = seeds[index]
        pairs = zip(literals, arguments, strict=True)
        replacements = {literal.node: format_literal(argument.value) for literal, argument in pairs}
        if (text := ast.unparse(_replace_literals(call, replacements))) not in tested_calls:
            mutated_calls[text] = None
        if len(mutated_calls) == max_count:
            break
    return sorted(mutated_calls, key=len)


def _replace_literals(node: ast.expr, replacements: Mapping[ast.expr, str]) -> ast.expr:
    """Return a copy of `node` for `ast.unparse` only: each replacement is a `Name` whose id is source text."""
    if node in replacements:
        return ast.Name(replacements[node])
    if not isinstance(node, ast.Call):
        return node
    keywords = [ast.keyword(keyword.arg, _replace_literals(keyword.value, replacements)) for keyword in node.keywords]
    return ast.Call(node.func, [_replace_literals(argument, replacements) for argument in node.args], keywords)
