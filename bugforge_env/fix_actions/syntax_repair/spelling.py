"""Similarity of identifiers, for spelling correction."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MAX_NAME_CHARS = 60


def split_identifier(name: str) -> list[str]:
    """Return the lowercase words of the snake-case or camel-case `name`."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def compute_name_similarity(name: str, candidate: str) -> float:
    """Return the plausibility, from 0 to 1, that `name` is a misspelling of `candidate`."""
    typed, intended = name.lower().replace("_", ""), candidate.lower().replace("_", "")
    if typed == intended:
        return 1.0
    min_length = min(len(typed), len(intended))
    if not min_length or max(len(typed), len(intended)) > _MAX_NAME_CHARS:
        return 0.0
    if _is_single_typo(typed, intended):
        return 0.9 if min_length > 2 else 0.7 if typed[0] == intended[0] else 0.3
    is_prefix = typed.startswith(intended) or intended.startswith(typed)
    if min_length > 2 and (is_prefix or intended in split_identifier(name)):
        return 0.7
    if min_length < 4 or len(set(typed) ^ set(intended)) > 4:
        return 0.0
    ratio = SequenceMatcher(None, typed, intended).ratio()
    return 0.8 * ratio if ratio >= 0.7 else 0.0


def _is_single_typo(typed: str, intended: str) -> bool:
    """Return whether `typed` differs from `intended` by one insertion, deletion, substitution or transposition."""
    if abs(len(typed) - len(intended)) > 1:
        return False
    while typed and typed[:1] == intended[:1]:
        typed, intended = typed[1:], intended[1:]
    is_transposition = typed[:2] == intended[1::-1] and typed[2:] == intended[2:]
    return typed[1:] in (intended, intended[1:]) or typed == intended[1:] or is_transposition


def find_similar_names(name: str, candidates: Iterable[str], max_count: int = 3) -> list[tuple[str, float]]:
    """Return up to `max_count` of `candidates` other than `name`, most similar first, each with its similarity."""
    matches = [
        (candidate, similarity)
        for candidate in set(candidates)
        if candidate != name and (similarity := compute_name_similarity(name, candidate))
    ]
    return sorted(matches, key=lambda match: (-match[1], abs(len(match[0]) - len(name)), match[0]))[:max_count]
