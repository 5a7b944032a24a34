"""Draws candidate mutants from the mutation operators or from a language model. This module does not run them."""

import io
import tokenize
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from bugforge_env.dataset.generation.injection import draw_mutation_on_lines
from bugforge_env.dataset.generation.mutants import apply_mutations, get_line_indexes
from bugforge_env.dataset.pdb.making.recipe import CompletionFunction, Recipe
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.patches import PatchError, apply_reply, format_code_block
from bugforge_env.source import split_lines

# The defect types of Orthogonal Defect Classification, which are PDB's bug labels.
_DEFECT_TYPES = {
    "Assignment": "a wrong value, a wrong variable or a wrong start",
    "Checking": "a wrong, missing or off-by-one condition",
    "Algorithm": "a wrong formula or a wrong step",
    "Build/Package/Merge": "a wrong use of a library or builtin",
    "Timing/Serialization": "steps in the wrong order, or state that is stale",
}
_PROMPT = """\
Put one bug into this correct Python program: a slip that a skilled programmer could make and overlook.
Kind of bug: {defect}.
{location_instruction} Leave every other line exactly as it is, and add no comment.

{description}

{code}

Reply with the whole program in one Python code block.
"""


class CandidateMutant(NamedTuple):
    code: str
    bug_type: str


def draw_candidate_mutants(
    program: CorrectProgram, line_numbers: frozenset[int], recipe: Recipe, rng: Random
) -> Iterator[CandidateMutant]:
    """Yield up to `recipe.drafts` mutants of `program`, drawn for the one-based `line_numbers`."""
    for _ in range(recipe.drafts if line_numbers else 0):
        size = rng.choice(recipe.sizes)
        if recipe.drafter is None:
            candidate = _draw_from_operators(program.code, line_numbers, size, rng)
        else:
            candidate = _draw_from_model(recipe.drafter, program, line_numbers, size, rng)
        if candidate:
            yield candidate


def _draw_from_operators(code: str, line_numbers: frozenset[int], size: int, rng: Random) -> CandidateMutant | None:
    """Apply one mutation, then more on the adjacent lines, until `size` lines are changed."""
    available_lines, changed_lines, parts = line_numbers, set[int](), []
    end_of_file_line = len(split_lines(code)) + 1  # a statement may always be appended there
    while len(changed_lines) < size:
        if not (part := draw_mutation_on_lines(code, available_lines | {end_of_file_line}, rng)):
            return None
        parts.append(part)
        changed_lines.update(index + 1 for index in get_line_indexes(code, part.mutation))
        available_lines = line_numbers & {min(changed_lines) - 1, max(changed_lines) + 1}
    return CandidateMutant(apply_mutations(code, [part.mutation for part in parts]), parts[0].bug_type)


def _draw_from_model(
    model: CompletionFunction, program: CorrectProgram, line_numbers: frozenset[int], size: int, rng: Random
) -> CandidateMutant | None:
    """Prompt `model` for a mutant. Return None if the reply is unusable or adds a comment, which could reveal the bug.

    The defect type and the line are random, so that even greedy decoding produces different mutants.
    """
    defect_type, line_number = rng.choice(list(_DEFECT_TYPES)), rng.choice(sorted(line_numbers))
    anchor = f"line {line_number}, `{split_lines(program.code)[line_number - 1].strip()}`"
    location_instruction = f"Change only {anchor}."
    if size > 1:
        location_instruction = f"Change {size} consecutive lines around {anchor}, so that each of them must be mended."
    prompt = _PROMPT.format(
        defect=_DEFECT_TYPES[defect_type],
        location_instruction=location_instruction,
        description=program.description,
        code=format_code_block(program.code),
    )
    try:
        code = apply_reply(program.code, model(prompt)).code
        adds_comment = not _collect_comments(code) <= _collect_comments(program.code)
    except PatchError, SyntaxError, tokenize.TokenError:
        return None
    return None if adds_comment else CandidateMutant(code, defect_type)


def _collect_comments(code: str) -> set[str]:
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    return {token.string.rstrip() for token in tokens if token.type == tokenize.COMMENT}
