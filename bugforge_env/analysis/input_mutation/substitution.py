"""Mutates loose literals, whose roles are unknown, by applying one substitution to all of them.

`mutate_inputs` needs to know which parameter each value belongs to. In an arbitrary test function, literals are related
in unknown ways, such as two version strings with a common prefix. A uniform substitution preserves these relations.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

Scalar = int | float | str
Substitution = Callable[[Scalar], Scalar]

_WORD = re.compile(r"[A-Za-z]+|[0-9]+")
_ALPHABETS = (ascii_lowercase, ascii_uppercase, digits)
_MAX_SINGLE_SUBSTITUTIONS = 3


@dataclass(frozen=True, slots=True)
class _Shift:
    """An affine map of numbers, and a rotation of the letters and digits in strings."""

    offset: int = 0
    factor: int = 1
    rotation: int = 0

    def __call__(self, value: Scalar) -> Scalar:
        if isinstance(value, str):
            rotated = "".join(alphabet[self.rotation :] + alphabet[: self.rotation] for alphabet in _ALPHABETS)
            return value.translate(str.maketrans("".join(_ALPHABETS), rotated))
        if isinstance(value, float) and abs(value) < 1:  # it may be a probability or a rate
            return round(value * (1 - (self.offset + self.factor - 1) / 8), 12)
        return value * self.factor + self.offset


_UNIT_SHIFT = _Shift(offset=1, rotation=1)
_SHIFTS = (
    _Shift(),
    _UNIT_SHIFT,
    _Shift(offset=3, rotation=2),
    _Shift(offset=2),
    _Shift(offset=3, factor=2),
    _Shift(factor=3),
    _Shift(rotation=3),
)


def generate_substitutions(literals: Sequence[Scalar], rng: Random) -> Iterator[Substitution]:
    """Yield the identity, substitutions that shift all `literals`, and substitutions of a single word or number.

    Equal literals remain equal, and numbers mostly keep their sign and order, so that most inputs remain valid.
    """
    yield from _SHIFTS
    words = sorted({word for literal in literals if isinstance(literal, str) for word in _WORD.findall(literal)})
    for word in rng.sample(words, min(len(words), _MAX_SINGLE_SUBSTITUTIONS)):
        yield partial(_replace_word, word=word)
    numbers = [literal for literal in literals if not isinstance(literal, str)]
    for number in rng.sample(numbers, min(len(numbers), _MAX_SINGLE_SUBSTITUTIONS)):
        yield partial(_replace_number, number=number)


def _replace_word(value: Scalar, word: str) -> Scalar:
    if not isinstance(value, str):
        return value
    return _WORD.sub(lambda match: str(_UNIT_SHIFT(word)) if match[0] == word else match[0], value)


def _replace_number(value: Scalar, number: float) -> Scalar:
    return _UNIT_SHIFT(value) if value == number else value
