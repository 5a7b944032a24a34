"""The values that the example inputs have at one argument path, and their statistics."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

_MIN_ENUMERATION_EXAMPLES = 6
_MAX_ENUMERATION_VALUES = 3


@dataclass
class ExampleValues:
    values: list[Any] = field(default_factory=list)
    """All of one type. The statistics are cached, so this must not change after one is read."""

    @cached_property
    def bounds(self) -> tuple[Any, Any]:
        return min(self.values), max(self.values)

    @cached_property
    def is_enumeration(self) -> bool:
        """Whether many examples share a few distinct values, as the cells of a maze do."""
        return len(self.values) >= _MIN_ENUMERATION_EXAMPLES and len(set(self.values)) <= _MAX_ENUMERATION_VALUES

    def get_similar_characters(self, character: str) -> list[str]:
        """Return the characters in these strings that are of the same class as `character`, with repetitions."""
        return self._characters_by_class[_classify_character(character)]

    @cached_property
    def _characters_by_class(self) -> dict[tuple[bool, ...], list[str]]:
        characters = defaultdict(list)
        for character in "".join(self.values):
            characters[_classify_character(character)].append(character)
        return characters


def _classify_character(character: str) -> tuple[bool, ...]:
    return character.isdigit(), character.islower(), character.isupper(), character.isspace()
