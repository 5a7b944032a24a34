"""Hashed ids of an edit's syntax, from which an agent's embedding table learns which code patterns are common."""

import re
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from bugforge_env.env.features.structure import find_statement
from bugforge_env.env.features.words import WordChange, WordSequence
from bugforge_env.fix_actions import Proposal, Site

VOCABULARY = 1 << 15
"""The number of distinct token ids."""
_EDIT_COLUMNS = (
    "operator",
    "change",
    "typed_change",
    "parent",
    "statement",
    "change_in_context",
    "change_for_purpose",
    "operator_on_old",
)
_CONTEXT_COLUMNS = ("left", "right", "narrow", "wide")
SYNTAX_COLUMNS = (
    *_EDIT_COLUMNS,
    *(f"{name}_after" for name in _CONTEXT_COLUMNS),
    *(f"{name}_before" for name in _CONTEXT_COLUMNS),
)
_SMALL_NUMBERS = {"0", "1", "2", "10", "0.0", "1.0"}
_MAX_HASHED_WORDS = 5
_VARIABLE_USE_PATTERN = re.compile(r"(?:self\.)?\w+ *(\.\w+|[-+*/%<>=!|&^]+|\W?)")


def hash_token(text: str) -> int:
    return crc32(text.encode(errors="replace")) % VOCABULARY


@lru_cache(maxsize=8192)
def _normalize_literal(word: str) -> str:
    if word[0].isdigit():
        return word if word in _SMALL_NUMBERS else "9"
    if word[0] in "'\"":
        return f"'{min(2, len(word) - 2)}"
    return word


class _WordNormalizer(dict[str, str]):
    """Maps each word to a form without variable names. If `typed`, a variable keeps its role and inferred type."""

    def __init__(self, site: Site, *, typed: bool) -> None:
        self._scope, self._is_typed = site.scope, typed

    def __missing__(self, word: str) -> str:
        variable = self._scope.lookup(word) if word.isidentifier() else None
        if variable is None or variable.role == "import" or word == "self":
            normalized = _normalize_literal(word)
        else:
            normalized = f"${variable.role[:3]}{variable.kind[:3]}" if self._is_typed else "$"
        self[word] = normalized
        return normalized

    def join_normalized(self, words: tuple[str, ...]) -> str:
        return " ".join(map(self.__getitem__, words))


class _Context(NamedTuple):
    """The normalized words around a change."""

    typed_left: str
    typed_right: str
    plain_left: str
    plain_right: str
    previous_word: str
    next_word: str


class SyntaxFeatures:
    """Computes the ids of `SYNTAX_COLUMNS` for one program's edits. Trained policies depend on every hashed text."""

    def __init__(self, words: WordSequence) -> None:
        self._words = words.words
        self._normalizers: dict[object, tuple[_WordNormalizer, _WordNormalizer]] = {}
        self._site_cache: dict[Site, tuple[str, str, str]] = {}
        self._old_span_cache: dict[tuple[int, int], tuple[tuple[int, ...], str, str, _Context]] = {}

    def describe_edit(self, proposal: Proposal, change: WordChange) -> tuple[int, ...]:
        edit, site, _ = proposal
        start, stop, new_words = change
        if site.scope not in self._normalizers:
            self._normalizers[site.scope] = _WordNormalizer(site, typed=False), _WordNormalizer(site, typed=True)
        plain, typed = self._normalizers[site.scope]
        if site not in self._site_cache:
            self._site_cache[site] = _describe_enclosing_nodes(site)
        parent, statement, purpose = self._site_cache[site]
        if (start, stop) not in self._old_span_cache:
            left, right = self._words[start - 2 : start], self._words[stop : stop + 2]
            context = _Context(
                typed_left=typed.join_normalized(left),
                typed_right=typed.join_normalized(right),
                plain_left=plain.join_normalized(left),
                plain_right=plain.join_normalized(right),
                previous_word=plain[left[1]],
                next_word=plain[right[0]],
            )
            self._old_span_cache[start, stop] = (
                *_hash_in_context(self._words[start:stop], context, plain, typed),
                context,
            )
        old_ids, old_plain, old_typed, context = self._old_span_cache[start, stop]
        new_ids, new_plain, new_typed = _hash_in_context(new_words, context, plain, typed)
        signature = f"{old_plain}>{new_plain}"
        return (
            hash_token(edit.operator),
            hash_token(signature),
            hash_token(f"{old_typed}>>{new_typed}"),
            hash_token(edit.operator + parent),
            hash_token(edit.operator + statement),
            hash_token(f"{context.previous_word} {signature} {context.next_word}"),
            hash_token(f"{purpose} {signature}"),
            hash_token(f"{edit.operator} {old_typed}"),
            *new_ids,
            *old_ids,
        )


def _hash_in_context(
    changed_words: tuple[str, ...], context: _Context, plain: _WordNormalizer, typed: _WordNormalizer
) -> tuple[tuple[int, ...], str, str]:
    """Return the ids of `changed_words` in `context`, and its plain and typed normalized forms."""
    plain_text = plain.join_normalized(changed_words[:_MAX_HASHED_WORDS])
    typed_text = typed.join_normalized(changed_words[:_MAX_HASHED_WORDS])
    tokens = (
        hash_token(f"l {context.typed_left} {typed_text}"),
        hash_token(f"r {typed_text} {context.typed_right}"),
        hash_token(f"n {context.previous_word} {plain_text} {context.next_word}"),
        hash_token(f"w {context.plain_left} {plain_text} {context.plain_right}"),
    )
    return tokens, plain_text, typed_text


def _describe_enclosing_nodes(site: Site) -> tuple[str, str, str]:
    """Return descriptions of the parent of `site`, of its statement and the enclosing one, and of its purpose."""
    statement = find_statement(site)
    outer_statement = find_statement(statement.parent) if statement.parent else statement
    parent = f"{type(site.parent and site.parent.node).__name__}.{site.field}.{type(site.node).__name__}"
    type_name = type(statement.node).__name__
    return parent, f"{type_name} in {type(outer_statement.node).__name__}", type_name + _find_next_use(statement)


def _find_next_use(statement: Site) -> str:
    """Return the next use of the variable that `statement` assigns, such as `*=`, which implies its initial value."""
    targets = statement.get("targets")
    variable = targets["target"].variable if targets else None
    if variable is None:
        return ""
    index = bisect_left(variable.reads, statement.end)
    use = _VARIABLE_USE_PATTERN.match(statement.code, variable.reads[index]) if index < len(variable.reads) else None
    return use[1] if use else "unread"
