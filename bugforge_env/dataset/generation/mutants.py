"""Mutations as text replacements, and the mutants that they produce. This module does not import LibCST."""

from collections.abc import Iterable
from typing import NamedTuple


class Mutation(NamedTuple):
    """The replacement of `code[start:end]` by `new`."""

    start: int
    end: int
    new: str
    weight: float = 1.0
    """The sampling weight, relative to the other mutations of the same bug type."""


class LabeledMutation(NamedTuple):
    bug_type: str
    mutation: Mutation


def get_line_indexes(code: str, mutation: Mutation) -> range:
    """Return the zero-based indexes of the lines of `code` that `mutation` changes."""
    first_index = code.count("\n", 0, mutation.start)
    line_count = code[mutation.start : mutation.end].removesuffix("\n").count("\n") + 1
    return range(first_index, first_index + line_count)


def apply_mutations(code: str, mutations: Iterable[Mutation]) -> str:
    """Return `code` with all `mutations` applied. They must not overlap."""
    for mutation in sorted(mutations, reverse=True):
        code = code[: mutation.start] + mutation.new + code[mutation.end :]
    return code
