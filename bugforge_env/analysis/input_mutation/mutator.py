"""Mutation operators for numbers, strings and containers. They draw on the values in the example inputs."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from math import inf
from random import Random
from typing import Any

from bugforge_env.analysis.input_mutation.arguments import Argument, is_record, list_children, replace_children
from bugforge_env.analysis.input_mutation.domain import InputDomain

_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_MAX_NUMBER_DIGITS = 4000
"""Python refuses to convert much longer strings to integers."""


class InputMutator:
    def __init__(self, domain: InputDomain, keywords: Container[str], rng: Random) -> None:
        """A string in `keywords` is never edited, only replaced by another example value."""
        self._domain, self._keywords, self._rng = domain, keywords, rng

    def mutate_arguments(self, arguments: Sequence[Argument]) -> list[Argument]:
        """Return a random mutation of `arguments`. It may equal `arguments`, or be outside the domain."""
        if self._rng.random() < 0.25 and (substituted := self._substitute_symbol(arguments)):
            return substituted
        probability = self._rng.choice((0.4, 1.0))
        return [
            argument._replace(value=self._mutate_value(argument)) if self._rng.random() < probability else argument
            for argument in arguments
        ]

    def _substitute_symbol(self, arguments: Sequence[Argument]) -> list[Argument] | None:
        """Replace every occurrence of one integer or letter, which preserves palindromes, anagrams and keys.

        Return None if the randomly chosen leaf of `arguments` is neither an integer nor a word.
        """
        leaf = self._rng.choice(arguments)
        while children := list_children(leaf):
            leaf = self._rng.choice(children)
        old: Any
        if type(leaf.value) is int:
            old, new = leaf.value, self._mutate_value(leaf)
        elif isinstance(leaf.value, str) and leaf.value.isalpha() and leaf.value not in self._keywords:
            old = self._rng.choice(leaf.value)
            new = self._sample_character(old, leaf)
        else:
            return None

        def substitute_value(argument: Argument) -> Any:
            if type(value := argument.value) is type(old):
                return value.replace(old, new) if isinstance(value, str) else new if value == old else value
            children = list_children(argument)
            return replace_children(value, list(map(substitute_value, children))) if children else value

        return [argument._replace(value=substitute_value(argument)) for argument in arguments]

    def _mutate_value(self, argument: Argument) -> Any:
        value, examples = argument.value, self._domain.get_example_values(argument).values
        match value:
            case bool():
                return self._rng.choice([*examples, not value] if self._domain.margin else examples)
            case int() | float():
                return self._mutate_number(argument)
            case str() if value and value not in self._keywords and self._rng.random() < 0.9:
                return self._mutate_string(argument, examples)
            case list() | tuple() | set() | dict() if value:
                return self._mutate_container(argument, examples)
        return self._rng.choice(examples)

    def _mutate_number(self, argument: Argument) -> Any:
        value, (low, high) = argument.value, self._domain.get_range(argument)
        examples = self._domain.get_example_values(argument)
        if (argument.is_nested and examples.is_enumeration) or inf in (abs(low), abs(high)):
            return self._rng.choice(examples.values)
        if isinstance(value, float):
            return min(high, max(low, round(self._rng.uniform(low, high), self._rng.choice((1, 2)))))
        radius = self._rng.choice((3, abs(value) + 3, high - low))
        return self._rng.randint(max(low, min(high, value - radius)), min(high, max(low, value + radius)))

    def _mutate_container(self, argument: Argument, examples: list[Any]) -> Any:
        value, probability = argument.value, self._rng.choice((0.2, 0.5, 1.0))
        children = list_children(argument)
        items = [self._mutate_value(child) if self._rng.random() < probability else child.value for child in children]
        if not (isinstance(value, dict) or is_record(argument)):
            items = self._rearrange_items(items, examples, can_resize=not argument.is_nested)
            with suppress(TypeError):
                if list(value) == sorted(value) and self._rng.random() < 0.7:
                    items.sort()
        return replace_children(value, items)

    def _rearrange_items(self, items: list[Any], examples: list[Any], *, can_resize: bool) -> list[Any]:
        """Return `items` unchanged or shuffled or, if `can_resize`, with one item removed or duplicated."""
        min_length, max_length = self._domain.get_length_range(examples)
        index = self._rng.randrange(len(items))
        # Rows of different lengths have different roles, such as a row count and the rows that follow it.
        if len({len(item) for item in items if isinstance(item, list)}) > 1:
            return items
        choices = [items, self._rng.sample(items, len(items))]
        if can_resize and len(items) > min_length:
            choices.append(items[:index] + items[index + 1 :])
        if can_resize and len(items) < max_length:
            choices.append([*items[:index], self._rng.choice(items), *items[index:]])
        return self._rng.choice(choices)

    def _mutate_string(self, argument: Argument, examples: list[str]) -> str:
        """Rearrange the words or characters of `argument`, or edit up to three of its tokens.

        Punctuation between tokens is preserved, since the string may have a format.
        """
        words = argument.value.split(" ")
        if len(words) > 1 and all(map(str.isalpha, words)) and self._rng.random() < 0.5:
            return " ".join(self._rearrange_items(words, [example.split(" ") for example in examples], can_resize=True))
        tokens = _TOKEN.findall(argument.value)
        indexes = [index for index, token in enumerate(tokens) if token.isalnum() and token not in self._keywords]
        if len(tokens) == 1 or not any(map(str.isalnum, tokens)):
            characters = self._rearrange_items(list(argument.value), examples, can_resize=True)
            return self._replace_character("".join(characters), argument)
        for index in self._rng.sample(indexes, min(len(indexes), self._rng.randint(1, 3))):
            token = tokens[index]
            if token.isdecimal() and len(token) <= _MAX_NUMBER_DIGITS:
                tokens[index] = str(self._rng.randint(*self._domain.get_digits_range(token))).zfill(len(token))
            else:
                tokens[index] = self._replace_character(token, argument)
        return "".join(tokens)

    def _replace_character(self, text: str, argument: Argument) -> str:
        index = self._rng.randrange(len(text))
        return text[:index] + self._sample_character(text[index], argument) + text[index + 1 :]

    def _sample_character(self, character: str, argument: Argument) -> str:
        return self._rng.choice(self._domain.list_replacement_characters(character, argument))
