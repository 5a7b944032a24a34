"""All edits of one program, with the features that do not depend on the tests."""

from collections.abc import Iterator
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

import libcst as cst
import numpy as np
from cachetools import LRUCache, cached
from cachetools.keys import hashkey
from numpy.typing import NDArray

from bugforge_env.env.features.focus import remove_blank_proposals
from bugforge_env.env.features.structure import StructureFeatures, find_statement
from bugforge_env.env.features.syntax import SYNTAX_COLUMNS, SyntaxFeatures
from bugforge_env.env.features.words import WordSequence
from bugforge_env.fix_actions import Edit, Proposal, Site, propose
from bugforge_env.source import pause_garbage_collection

EDIT_GROUPS = ("same_edit", "same_site", "same_line", "same_operator")
_MAX_CACHED_EDITS = 200_000
_MAX_CONSTANT_CHARS = 40


class StatementLines(NamedTuple):
    """The lines of a simple statement, or of the header of a compound one."""

    first_line: int
    last_line: int
    body_line: int
    """The first line that a condition or loop guards, or 0."""


class ProgramEdits(NamedTuple):
    edits: tuple[Edit, ...]
    structure: NDArray[np.float32]
    """For each edit, the values of `STRUCTURE_COLUMNS`."""
    syntax: NDArray[np.int16] | None
    """For each edit, the ids of `SYNTAX_COLUMNS`, or None if they were not requested."""
    statements: tuple[StatementLines, ...]
    statement_indices: NDArray[np.intp]
    """For each edit, an index into `statements`."""
    group_keys: NDArray[np.int64]
    """For each edit and each of `EDIT_GROUPS`, a key that related edits share, also across variants."""
    indices_by_text: dict[str, list[int]]
    """The indices of the edits that insert each short text."""


_cache: LRUCache[object, ProgramEdits] = LRUCache(_MAX_CACHED_EDITS, lambda result: len(result.edits) + 10)


@cached(_cache, lock=Lock())
@pause_garbage_collection()
def get_program_edits(code: str, operators: tuple[str, ...], *, tokens: bool) -> ProgramEdits:
    """Return the edits that `operators` propose for `code`, with their syntax ids if `tokens` is true."""
    proposals = _list_proposals(code, operators)
    words = WordSequence(code)
    edits = tuple(proposal.edit for proposal in proposals)
    changes = list(map(words.find_change, edits))
    syntax_rows = list(map(SyntaxFeatures(words).describe_edit, proposals, changes, strict=True)) if tokens else None
    statement_indices: dict[StatementLines, int] = {}
    statement_index_by_site: dict[Site, int] = {}
    site_keys: dict[Site, int] = {}
    for _, site, _ in proposals:
        if site not in site_keys:
            site_keys[site] = hash((site.line, site.field, site.text[:80], site.parent and site.parent.field))
            lines = _get_statement_lines(site)
            statement_index_by_site[site] = statement_indices.setdefault(lines, len(statement_indices))
    indices_by_text: dict[str, list[int]] = {}
    for index, edit in enumerate(edits):
        if len(edit.new) < _MAX_CONSTANT_CHARS:
            indices_by_text.setdefault(edit.new.replace('"', "'"), []).append(index)
    group_keys = [
        (hash((site_keys[site], edit.old, edit.new)), site_keys[site], site.lines[0], hash(edit.operator))
        for edit, site, _ in proposals
    ]
    return ProgramEdits(
        edits,
        StructureFeatures(proposals, words).describe_edits(changes),
        None if syntax_rows is None else np.array(syntax_rows, np.int16).reshape(len(edits), len(SYNTAX_COLUMNS)),
        tuple(statement_indices),
        np.array([statement_index_by_site[proposal.site] for proposal in proposals], np.intp),
        np.array(group_keys, np.int64).reshape(len(edits), len(EDIT_GROUPS)),
        indices_by_text,
    )


@lru_cache(maxsize=2)
@pause_garbage_collection()
def _list_proposals(code: str, operators: tuple[str, ...]) -> list[Proposal]:
    return remove_blank_proposals(code, propose(code, operators))


def prepare_program_edits(code: str, operators: tuple[str, ...], *, tokens: bool) -> Iterator[None]:
    """Put the result of `get_program_edits` in its cache, in three parts of similar cost. Yield before each part."""
    if hashkey(code, operators, tokens=tokens) not in _cache:
        yield
        propose(code, ())  # it caches the analysis
        yield
        _list_proposals(code, operators)
        yield
        get_program_edits(code, operators, tokens=tokens)


def _get_statement_lines(site: Site) -> StatementLines:
    statement = find_statement(site)
    block = statement.get("body") if type(statement.node) in (cst.If, cst.While, cst.For) else None
    body_line = block.children[0].line if block and block.children else 0
    return StatementLines(*site.lines, body_line if body_line > site.lines[1] else 0)
