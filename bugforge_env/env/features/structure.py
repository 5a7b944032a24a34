"""The static features of an edit: its position, its data flow, and the n-gram familiarity of its result."""

from collections import Counter
from itertools import chain, starmap

import libcst as cst
import numpy as np
from numpy.typing import NDArray

from bugforge_env.env.features.words import KNOWN_NAMES, WordChange, WordSequence, split_words
from bugforge_env.fix_actions import Proposal, Role, Site, Variable

_POSITION_COLUMNS = (
    *("loop_depth", "in_return", "in_condition", "in_loop_header", "in_index", "in_assignment"),
    *("place_in_function", "rivals_at_site", "function_has_unread", "returns_constant", "site_text_repeats"),
)
_ADDED_VARIABLE_COLUMNS = (
    *("gains_variable", "gained_is_unread", "gained_is_unread_here", "gained_reads", "gained_is_on_line"),
    *("gained_is_near", "gained_is_rewritten", "gained_is_parameter"),
)
_REMOVED_VARIABLE_COLUMNS = (
    "loses_variable",
    "lost_was_last_read",
    "lost_reads",
    "lost_stays_on_line",
    "lost_is_unbound",
)
STRUCTURE_COLUMNS = (
    *("weight", "log_weight", "words_removed", "words_added", "old_is_familiar", "new_is_familiar"),
    *("old_fits_left", "old_fits_right", "new_fits_left", "new_fits_right"),
    *("old_in_function_name", "new_in_function_name"),
    *_POSITION_COLUMNS,
    *_ADDED_VARIABLE_COLUMNS,
    *_REMOVED_VARIABLE_COLUMNS,
)
# A set of exact types, since `isinstance` is slow on LibCST's abstract classes.
_STATEMENT_TYPES = frozenset(
    kind
    for kind in vars(cst).values()
    if isinstance(kind, type) and issubclass(kind, cst.BaseSmallStatement | cst.BaseCompoundStatement)
)
_MAX_CHANGE_WORDS = 12


def find_statement(site: Site) -> Site:
    """Return the innermost statement that is or contains `site`, or the root if there is none."""
    while site.parent and type(site.node) not in _STATEMENT_TYPES:
        site = site.parent
    return site


def _get_function_name(site: Site) -> str:
    owner = site.scope.function.owner
    return owner.node.name.value.lower() if owner and type(owner.node) is cst.FunctionDef else ""


def _scale_count(count: float, half_count: float) -> float:
    """Map `count` to [0, 1), with 0.5 at `half_count`."""
    return count / (count + half_count)


class StructureFeatures:
    """Computes the values of `STRUCTURE_COLUMNS` for the edits of one program.

    Most values depend only on the site, the replaced words or one variable. Each of those has one row in a table, and
    an edit has only the index of that row.
    """

    def __init__(self, proposals: list[Proposal], words: WordSequence) -> None:
        self._proposals, self._words = proposals, words
        self._edit_counts = Counter(proposal.site for proposal in proposals)
        self._text_counts = Counter(site.text for site in self._edit_counts if site.is_value)
        self._has_unread_variable: dict[object, bool] = {}
        self._added_variables, self._removed_variables = _VariableTable(is_added=True), _VariableTable(is_added=False)

    def describe_edits(self, changes: list[WordChange]) -> NDArray[np.float32]:
        """Return a row for each proposal, whose edit makes the corresponding one of `changes`."""
        words, bigrams, trigrams = self._words.words, self._words.bigram_counts, self._words.trigram_counts
        sites = {site: (index, _get_function_name(site)) for index, site in enumerate(self._edit_counts)}
        spans: dict[tuple[int, int], int] = {}
        find_added, find_removed = self._added_variables.find_row, self._removed_variables.find_row
        values: list[int] = []
        for (_, site, _), (start, stop, new_words) in zip(self._proposals, changes, strict=True):
            site_index, function_name = sites[site]
            old_words = words[start:stop]
            context = words[start - 2 : start] + new_words[:_MAX_CHANGE_WORDS] + words[stop : stop + 2]
            if len(new_words) == 1:  # the usual case
                familiar_count = (context[:3] in trigrams) + (context[1:4] in trigrams) + (context[2:] in trigrams)
                new_is_in_name = len(new_words[0]) > 2 and new_words[0].lower() in function_name
            else:
                familiar_count = sum(map(trigrams.__contains__, zip(context, context[1:], context[2:], strict=False)))
                new_is_in_name = False
            values += (
                site_index,
                spans.setdefault((start, stop), len(spans)),
                find_added(site, new_words, old_words),
                find_removed(site, old_words, new_words),
                len(new_words),
                familiar_count,
                len(context) - 2,
                context[1:3] in bigrams,
                context[-3:-1] in bigrams,
                stop - start == 1 and len(old_words[0]) > 2 and old_words[0].lower() in function_name,
                new_is_in_name,
            )
        columns = np.fromiter(values, np.intp, len(values)).reshape(len(changes), 11).T
        site_rows, span_rows, added_rows, removed_rows, added_counts, familiar_counts, trigram_counts = columns[:7]
        weights = np.array([proposal.weight for proposal in self._proposals])
        span_table = _make_table(list(starmap(self._describe_span, spans)), 4)
        removed_fraction, old_familiarity, *old_fits = span_table[span_rows].T
        edit_columns = (
            *(
                weights,
                (1 + np.log(weights + 1e-9) / 7).clip(min=0),
                removed_fraction,
                added_counts / (added_counts + 3),
            ),
            *(old_familiarity, familiar_counts / trigram_counts, *old_fits, *columns[7:]),
        )
        parts = (
            np.array(edit_columns, np.float32).T,
            _make_table(list(map(self._describe_position, sites)), len(_POSITION_COLUMNS))[site_rows],
            _make_table(self._added_variables.rows, len(_ADDED_VARIABLE_COLUMNS))[added_rows],
            _make_table(self._removed_variables.rows, len(_REMOVED_VARIABLE_COLUMNS))[removed_rows],
        )
        return np.concatenate(parts, axis=1)

    def _describe_span(self, start: int, stop: int) -> tuple[float, ...]:
        """Return "words_removed", "old_is_familiar", "old_fits_left" and "old_fits_right"."""
        words, bigrams, trigrams = self._words.words, self._words.bigram_counts, self._words.trigram_counts
        context = words[start - 2 : min(stop, start + _MAX_CHANGE_WORDS) + 2]
        is_repeated = [trigrams[trigram] > 1 for trigram in zip(context, context[1:], context[2:], strict=False)]
        return (
            _scale_count(stop - start, 3),
            sum(is_repeated) / len(is_repeated),
            bigrams.get((words[start - 1], words[start]), 0) > 1,
            bigrams.get((words[stop - 1], words[stop]), 0) > 1,
        )

    def _describe_position(self, site: Site) -> tuple[float, ...]:
        statement, function = find_statement(site), site.scope.function
        statement_type, fields, ancestor = type(statement.node), {site.field}, site
        while ancestor is not statement and ancestor.parent:
            ancestor = ancestor.parent
            fields.add(ancestor.field)
        start, end = (function.owner.start, function.owner.end) if function.owner else (0, len(site.code))
        if function not in self._has_unread_variable:
            self._has_unread_variable[function] = any(
                not variable.reads and variable.name not in ("_", "self") for variable in function.own.values()
            )
        return_value = statement.get("value") if statement_type is cst.Return else None
        return (
            _scale_count(site.loop_depth, 1),
            statement_type is cst.Return,
            "test" in fields,
            statement_type is cst.While or "iter" in fields,
            "slice" in fields,
            statement_type in (cst.Assign, cst.AugAssign, cst.AnnAssign),
            min(1.0, max(0.0, (site.start - start) / (end - start + 1))),
            _scale_count(self._edit_counts[site] - 1, 8),
            self._has_unread_variable[function],
            return_value is not None and not return_value.children and return_value.variable is None,
            _scale_count(max(0, self._text_counts[site.text] - 1), 2) if site.is_value else 0.0,
        )


def _make_table(rows: list[tuple[float, ...]], column_count: int) -> NDArray[np.float32]:
    return np.fromiter(chain.from_iterable(rows), np.float32).reshape(len(rows), column_count)


class _VariableTable:
    """The rows of `_ADDED_VARIABLE_COLUMNS` or of `_REMOVED_VARIABLE_COLUMNS`. Row 0 is for no variable."""

    def __init__(self, *, is_added: bool) -> None:
        self._is_added = is_added
        self.rows = [(0.0,) * len(_ADDED_VARIABLE_COLUMNS if is_added else _REMOVED_VARIABLE_COLUMNS)]
        self._row_indices: dict[tuple[Site, str], int] = {}

    def find_row(self, site: Site, changed_words: tuple[str, ...], other_words: tuple[str, ...]) -> int:
        """Return the row for the variables in `changed_words` and not in `other_words`: each column's maximum."""
        result = 0
        for word in changed_words[:_MAX_CHANGE_WORDS]:
            if word.isidentifier() and word not in other_words:
                if (index := self._row_indices.get((site, word))) is None:
                    row = _describe_variable(site, word, is_added=self._is_added)
                    index = self._row_indices[site, word] = self._add_row(row) if row else 0
                if index and index != result:
                    result = (
                        self._add_row(tuple(map(max, self.rows[result], self.rows[index], strict=True)))
                        if result
                        else index
                    )
        return result

    def _add_row(self, row: tuple[float, ...]) -> int:
        self.rows.append(row)
        return len(self.rows) - 1


def _describe_variable(site: Site, name: str, *, is_added: bool) -> tuple[float, ...] | None:
    """Return `_ADDED_VARIABLE_COLUMNS` or `_REMOVED_VARIABLE_COLUMNS` for `name`, or None if it is not a variable."""
    variable = site.variable if site.variable and site.variable.name == name else site.scope.lookup(name)
    if variable is None:
        is_attribute = site.code[site.start - 1 : site.start] == "." or f".{name}" in site.text
        return None if is_added or name in KNOWN_NAMES or is_attribute else (1.0, 0.0, 0.0, 0.0, 1.0)
    code, reads = site.code, variable.reads
    line = code[code.rfind("\n", 0, site.start) + 1 : code.find("\n", site.start) % (len(code) + 1)]
    count_on_line = split_words(line[:400]).count(name)
    if not is_added:
        return (
            1.0,
            len(reads) == 1,
            _scale_count(len(reads), 3),
            count_on_line > 1,
            site.start < variable.binding_offset,
        )
    write_offset = max((offset for offset in variable.writes[:50] if offset < site.start), default=None)
    return (
        1.0,
        not reads,
        write_offset is not None and not _is_read_after(variable, write_offset),
        _scale_count(len(reads), 3),
        count_on_line > 0,
        0.0 if write_offset is None else 1 / (1 + code.count("\n", max(write_offset, site.start - 2000), site.start)),
        len(variable.writes) > 1,
        variable.role is Role.PARAMETER,
    )


def _is_read_after(variable: Variable, write_offset: int) -> bool:
    """Return whether `variable` is read after `write_offset`, other than by an augmented assignment."""
    return any(offset > write_offset and offset not in variable.writes[:50] for offset in variable.reads[-50:])
