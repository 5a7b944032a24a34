"""Injects randomly drawn bugs into a correct program."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random

from bugforge_env.dataset.generation.mutant_validation import MutantValidator
from bugforge_env.dataset.generation.mutants import LabeledMutation, Mutation, apply_mutations, get_line_indexes
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness
from bugforge_env.task import Program, Task

_MAX_DRAWS_PER_BUG_TYPE = 3
_MAX_DRAWS_PER_BUG = 16


def inject(program: CorrectProgram, rng: Random, harness: Harness, bugs: int = 1, typos: float = 0.0) -> Task | None:
    """Return a task with bugs on different lines of `program`, each of which fails a visible test by itself.

    Args:
        program: The correct program.
        rng: The only source of randomness: equal states give equal results.
        harness: Runs the mutants.
        bugs: The number of bugs to inject.
        typos: The probability that one of the bugs is a syntax error or an undefined name.

    Returns:
        The task, or None if this draw found no valid set of bugs.

    Raises:
        InputError: If `bugs` is less than 1, or `typos` is not between 0 and 1.
    """
    if bugs < 1:
        raise InputError(f"bugs must be at least 1, not {bugs}")
    if not 0 <= typos <= 1:
        raise InputError(f"typos must be from 0 to 1, not {typos}")
    has_typo = typos > 0 and rng.random() < typos
    reference = Program(program.code)
    validator = MutantValidator(reference, program.tests, rng, harness)
    bug_types: dict[Mutation, str] = {}
    for draw_bug in [_draw_logic_bug] * (bugs - has_typo) + [_draw_typo] * has_typo:
        if (bug := draw_bug(reference.code, list(bug_types), rng, validator)) is None:
            return None
        bug_types[bug.mutation] = bug.bug_type
    buggy_code = apply_mutations(reference.code, bug_types)
    digest = hashlib.sha256(buggy_code.encode()).hexdigest()[:8]
    labels = tuple(bug_types[mutation] for mutation in sorted(bug_types))
    return program.to_task(f"{program.name}/{digest}", buggy_code, labels)


def _draw_logic_bug(
    code: str, previous: list[Mutation], rng: Random, validator: MutantValidator
) -> LabeledMutation | None:
    for bug in islice(draw_mutations(code, _collect_line_indexes(code, previous), rng), _MAX_DRAWS_PER_BUG):
        # Two bugs can cancel each other, so the mutant with all of them is validated too.
        if validator.is_valid_bug([bug.mutation]) and (
            not previous or validator.is_valid_bug([*previous, bug.mutation])
        ):
            return bug
    return None


def _draw_typo(code: str, previous: list[Mutation], rng: Random, validator: MutantValidator) -> LabeledMutation | None:
    from bugforge_env.dataset.generation.typos import draw_typos  # LibCST is slow to import

    used_indexes = _collect_line_indexes(code, previous)
    typos = (typo for typo in draw_typos(code, rng) if used_indexes.isdisjoint(get_line_indexes(code, typo.mutation)))
    return next((typo for typo in islice(typos, _MAX_DRAWS_PER_BUG) if validator.is_valid_typo(typo.mutation)), None)


def _collect_line_indexes(code: str, mutations: Iterable[Mutation]) -> set[int]:
    return {index for mutation in mutations for index in get_line_indexes(code, mutation)}


def draw_mutations(code: str, excluded_indexes: set[int], rng: Random) -> Iterator[LabeledMutation]:
    """Yield random mutations of `code` that change no line whose zero-based index is in `excluded_indexes`.

    The bug type is drawn before the location, so that types with many locations do not dominate the sample.
    """
    from bugforge_env.dataset.generation.bug_types import BUG_WEIGHTS  # LibCST is slow to import
    from bugforge_env.dataset.generation.mutations import find_mutations

    mutations_by_type = find_mutations(code)
    remaining_types = list(mutations_by_type)
    while remaining_types:
        [bug_type] = rng.choices(remaining_types, [BUG_WEIGHTS[name] for name in remaining_types])
        remaining_types.remove(bug_type)
        allowed = [
            mutation
            for mutation in mutations_by_type[bug_type]
            if not excluded_indexes or excluded_indexes.isdisjoint(get_line_indexes(code, mutation))
        ]
        for _ in range(min(_MAX_DRAWS_PER_BUG_TYPE, len(allowed))):
            [drawn] = rng.choices(allowed, [mutation.weight for mutation in allowed])
            allowed.remove(drawn)
            yield LabeledMutation(bug_type, drawn)


def draw_mutation_on_lines(code: str, line_numbers: Iterable[int], rng: Random) -> LabeledMutation | None:
    """Return a random mutation of `code` that changes only the one-based `line_numbers`, or None if none exists."""
    excluded_indexes = set(range(code.count("\n") + 1)) - {number - 1 for number in line_numbers}
    return next(draw_mutations(code, excluded_indexes, rng), None)
