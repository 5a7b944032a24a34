"""Draws candidate mutants for one file of a project. This module does not execute them."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from random import Random

from bugforge_env import source
from bugforge_env.analysis.diffs import diff_lines
from bugforge_env.analysis.functions import get_first_line, list_functions
from bugforge_env.dataset.generation.injection import draw_mutation_on_lines
from bugforge_env.dataset.generation.mutants import LabeledMutation, Mutation, apply_mutations, get_line_indexes

MAX_PROJECT_BUG_LINES = 30
_MAX_MUTATIONS_PER_BUG = 4
_MAX_STATEMENT_BOUNDARIES = 12


def count_bug_lines(correct_code: str, buggy_code: str) -> int:
    """Return the number of lines from the first changed line to the last, in whichever version spans more."""
    changes = diff_lines(correct_code, buggy_code)
    if not changes:
        return 0
    return max(changes[-1].old_stop - changes[0].old_start, changes[-1].new_stop - changes[0].new_start)


def draw_project_bug(code: str, covered_lines: frozenset[int], sizes: range, rng: Random) -> list[LabeledMutation]:
    """Return the mutations of one bug on the `covered_lines` of `code`, or an empty list if the draw fails.

    The bug spans a number of lines in `sizes`. If `sizes` allows both, half of the draws are a single mutation and
    half are multi-line changes.
    """
    single_line_strategies = [_draw_single_mutation] * 3 * (1 in sizes)
    multi_line_strategies = [_draw_multiple_mutations, _draw_statement_swap, _draw_statement_deletion] * (sizes[-1] > 1)
    parts = rng.choice(single_line_strategies + multi_line_strategies)(code, covered_lines, rng)
    buggy_code = apply_mutations(code, [part.mutation for part in parts])
    return parts if parts and count_bug_lines(code, buggy_code) in sizes else []


def _draw_single_mutation(code: str, covered_lines: frozenset[int], rng: Random) -> list[LabeledMutation]:
    part = draw_mutation_on_lines(code, covered_lines, rng)
    return [part] if part else []


def _draw_multiple_mutations(code: str, covered_lines: frozenset[int], rng: Random) -> list[LabeledMutation]:
    """Draw two or more mutations on different lines of one function."""
    bodies = [
        lines for function in list_functions(code) if len(lines := covered_lines.intersection(function.body_lines)) > 1
    ]
    if not bodies:
        return []
    [body] = rng.choices(bodies, list(map(len, bodies)))
    first_line = rng.choice(sorted(body)[:-1])
    available_lines = {line for line in body if first_line <= line < first_line + MAX_PROJECT_BUG_LINES}
    parts = []
    for _ in range(rng.randint(2, _MAX_MUTATIONS_PER_BUG)):
        if part := draw_mutation_on_lines(code, available_lines, rng):
            parts.append(part)
            available_lines -= {index + 1 for index in get_line_indexes(code, part.mutation)}
    return parts if len(parts) > 1 else []


def _draw_statement_swap(code: str, covered_lines: frozenset[int], rng: Random) -> list[LabeledMutation]:
    """Swap two adjacent sequences of statements."""
    if not (offsets := _draw_boundary_offsets(code, covered_lines, 3, rng)):
        return []
    start, middle, end = offsets
    return [LabeledMutation("misplaced_logic", Mutation(start, end, code[middle:end] + code[start:middle]))]


def _draw_statement_deletion(code: str, covered_lines: frozenset[int], rng: Random) -> list[LabeledMutation]:
    if not (offsets := _draw_boundary_offsets(code, covered_lines, 2, rng)):
        return []
    start, end = offsets
    return [LabeledMutation("missing_logic", Mutation(start, end, ""))]


def _draw_boundary_offsets(code: str, covered_lines: frozenset[int], count: int, rng: Random) -> list[int]:
    """Return the character offsets of `count` statement boundaries in one covered block, or an empty list."""
    blocks = [boundaries for boundaries in _find_statement_boundaries(code) if boundaries[0] in covered_lines]
    if not blocks:
        return []
    boundaries = rng.choice(blocks)
    boundaries = boundaries[rng.randrange(len(boundaries) - 2) :][:_MAX_STATEMENT_BOUNDARIES]
    spans = [span for span in combinations(boundaries, count) if span[-1] - span[0] <= MAX_PROJECT_BUG_LINES]
    lines = source.split_lines(code)
    return [sum(map(len, lines[: line_number - 1])) for line_number in rng.choice(spans)] if spans else []


@lru_cache(maxsize=64)
def _find_statement_boundaries(code: str) -> list[list[int]]:
    """Return, for each block inside a function, the first line of each statement and the line after the last one."""
    blocks = []
    for statements in _iter_function_blocks(source.parse_source(code, "code"), is_in_function=False):
        starts = [get_first_line(statement) for statement in statements]
        ends = [statement.end_lineno or 0 for statement in statements]
        if len(statements) > 1 and all(end < start for end, start in zip(ends, starts[1:], strict=False)):
            blocks.append([*starts, ends[-1] + 1])
    return blocks


def _iter_function_blocks(node: ast.AST, *, is_in_function: bool) -> Iterator[list[ast.stmt]]:
    """Yield each statement list under `node` that is inside a function, without the function's docstring."""
    is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for field in ("body", "orelse", "finalbody"):
        if (is_in_function or is_function) and isinstance(block := getattr(node, field, None), list):
            yield block[1:] if is_function and ast.get_docstring(node) is not None else block  # type: ignore[arg-type]
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _iter_function_blocks(child, is_in_function=is_in_function or is_function)
