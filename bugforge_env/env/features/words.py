"""Tokenizes a program that need not parse into words, and finds the words that an edit changes."""

import builtins
import keyword
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from functools import lru_cache
from itertools import pairwise

from bugforge_env.fix_actions import Edit

_WORD_PATTERN = re.compile(
    r"""[^\W\d]\w*|\d[\w.]*|\n|\#.*|"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|(?:\*\*|//|<<|>>|[-+*/%&|^<>=!:])=?|\S"
)
KNOWN_NAMES = frozenset([*keyword.kwlist, *dir(builtins)]) - {"_"}
_PADDING_WORDS = 3


type WordChange = tuple[int, int, tuple[str, ...]]
"""Replaces `words[start:stop]` by `new_words`. It is a plain tuple, because one is built for every edit."""


@lru_cache(maxsize=8192)
def split_words(text: str) -> tuple[str, ...]:
    words = _WORD_PATTERN.findall(text)
    return tuple(words if "#" not in text else (word for word in words if word[0] != "#"))


class WordSequence:
    """The words of `code` without its comments, and the counts of their bigrams and trigrams."""

    def __init__(self, code: str) -> None:
        matches = [match for match in _WORD_PATTERN.finditer(code) if code[match.start()] != "#"]
        # Padded with newlines, so that every edit has context on both sides.
        self.words = ("\n",) * _PADDING_WORDS + tuple(match[0] for match in matches) + ("\n",) * _PADDING_WORDS
        self._starts = [-1] * _PADDING_WORDS + [match.start() for match in matches]
        self._ends = [-1] * _PADDING_WORDS + [match.end() for match in matches]
        self.bigram_counts = Counter(pairwise(self.words))
        self.trigram_counts = Counter(zip(self.words, self.words[1:], self.words[2:], strict=False))

    def find_change(self, edit: Edit) -> WordChange:
        """Return `edit` in words, without the prefix and the suffix that its old and new text share."""
        words, new_words = self.words, split_words(edit.new)
        start = bisect_right(self._ends, edit.start)
        stop = bisect_left(self._starts, edit.end, start)
        prefix_length, suffix_start = 0, len(new_words)
        while start < stop and prefix_length < suffix_start and words[start] == new_words[prefix_length]:
            start, prefix_length = start + 1, prefix_length + 1
        while start < stop and prefix_length < suffix_start and words[stop - 1] == new_words[suffix_start - 1]:
            stop, suffix_start = stop - 1, suffix_start - 1
        return start, stop, new_words[prefix_length:suffix_start]
