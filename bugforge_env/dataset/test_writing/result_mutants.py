"""Generates wrong outcomes for the calls on which a buggy program differs from its reference.

A mutation site is one aspect of one outcome: a value, a size, an order or an exception. Values are the snapshots that
`call_probe` logs.
"""

import string
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain
from math import isfinite
from random import Random
from typing import Any, NamedTuple

from bugforge_env.harness.worker.protocol import RICH_COMPARISON_METHODS

_ABSENT = object()
"""Replaces the buggy program's snapshot if that program raised, timed out or returned another type."""
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase, "!#$%&@^~")

ValuePath = tuple[int | None, ...]
"""An argument's index, or None for the result; then the index of a child at each level."""


class RecordedCall(NamedTuple):
    id: str
    name: str
    is_method: bool
    key: str
    """Equal for calls of one function with equal arguments."""
    result: Any
    error: list[str] | None
    """The exception's type and message."""
    before: list[Any]
    after: list[Any]
    """The arguments, before and after the call."""


class MutationSite(NamedTuple):
    path: ValuePath
    mutants: Sequence[tuple[str, Any]]
    """For each mutant, an operation of `call_probe` and its operand."""
    max_survivors: int = 0
    call_id: str = ""


def find_mutation_sites(
    fixed_calls: Sequence[RecordedCall],
    buggy_calls: Sequence[RecordedCall],
    procedures: Container[str],
    attributes: Container[str],
    rng: Random,
) -> list[MutationSite]:
    """Return the mutation sites of `fixed_calls`, those in results before those in arguments.

    Args:
        fixed_calls: The calls that the test made to the reference.
        buggy_calls: The calls that it made to the buggy program.
        procedures: The names of the functions that return no value, whose None is not a result to check.
        attributes: The attributes that the test reads. It observes others only through methods, whose results have
            their own sites.
        rng: Samples the wrong values.
    """
    counterparts = dict(_number_occurrences(buggy_calls))
    compares_objects = any(call.name.endswith(tuple(RICH_COMPARISON_METHODS)) for call in fixed_calls)
    sites: dict[str, list[MutationSite]] = {}
    for occurrence, call in _number_occurrences(fixed_calls):
        buggy, name = counterparts.get(occurrence), call.name.rpartition(".")[2]
        # A comparison that the buggy run did not make only checks an earlier result, so it has no site.
        if (buggy or name not in RICH_COMPARISON_METHODS) and not sites.get(call.id):
            sites[call.id] = [
                site._replace(call_id=call.id)
                for site in _compare_calls(call, buggy, rng, is_procedure=name in procedures)
            ]
    calls = {call.id: call for call in fixed_calls}
    ordered = sorted(chain(*sites.values()), key=lambda site: site.path[0] is not None)
    return [
        site for site in ordered if compares_objects or _is_visible(site, calls[site.call_id], attributes)
    ] or ordered


def _is_visible(site: MutationSite, call: RecordedCall, attributes: Container[str]) -> bool:
    """Return False if `site` is in an attribute of `self` that is not in `attributes`."""
    match site.path:
        case (0, int(index), *_) if call.is_method and call.after[0]["kind"] == "object":
            return call.after[0]["keys"][index].strip("'") in attributes
    return True


def _number_occurrences(calls: Sequence[RecordedCall]) -> Iterator[tuple[tuple[str, int], RecordedCall]]:
    """Yield each of `calls` with its key and the number of calls with that key so far."""
    counts = Counter[str]()
    for call in calls:
        counts[call.key] += 1
        yield (call.key, counts[call.key]), call


def _compare_calls(
    call: RecordedCall, buggy: RecordedCall | None, rng: Random, *, is_procedure: bool
) -> Iterator[MutationSite]:
    if call.error:
        mutants: list[tuple[str, Any]] = [("set", value) for value in (None, 0, *_make_truthy_values(rng))]
        if not (buggy and buggy.error):
            yield MutationSite((None,), mutants)
        elif buggy.error[0] != call.error[0]:
            yield MutationSite((None,), [*mutants, ("raise", "")])
        elif buggy.error != call.error:
            yield MutationSite((None,), [("raise", "another message")])
    elif call.result is not None or not is_procedure:
        yield from _compare_values(call.result, buggy.result if buggy and not buggy.error else _ABSENT, (None,), rng)
    buggy_arguments = buggy.after if buggy and not buggy.error else call.before
    for index, (argument, buggy_argument) in enumerate(zip(call.after, buggy_arguments, strict=False)):
        if isinstance(argument, dict) and argument["kind"] != "opaque":
            yield from _compare_values(argument, buggy_argument, (index,), rng)


def _compare_values(value: Any, buggy: Any, path: ValuePath, rng: Random) -> Iterator[MutationSite]:
    if value == buggy:
        return
    match value:
        case None:
            yield MutationSite(path, [("set", other) for other in _make_truthy_values(rng)])
        case bool():  # in a container, the negation alone may only reproduce the buggy value
            others = [not value, *([None if value else "wrong"] if path[1:] else [])]
            yield MutationSite(path, [("set", other) for other in others])
        case int() | float():
            finite = value if isfinite(value) else 0.0
            yield MutationSite(
                path, [("set", finite + offset) for offset in _sample_offsets(finite, rng)], max_survivors=1
            )
        case str():
            yield from _compare_strings(value, buggy if isinstance(buggy, str) else None, path, rng)
        case {"kind": "opaque", "type": "function" | "generator"}:
            pass  # observed when it is called or iterated
        case {"kind": "opaque"}:
            yield MutationSite(path, [("shift", offset) for offset in _sample_offsets(0, rng)], max_survivors=1)
        case _:
            is_same_type = isinstance(buggy, dict) and (buggy["kind"], buggy["type"]) == (value["kind"], value["type"])
            yield from _compare_containers(value, buggy if is_same_type else None, path, rng)


def _make_truthy_values(rng: Random) -> list[Any]:
    return [1, -rng.randint(2, 999), f"wrong {rng.randint(2, 999)}", [rng.randint(2, 999)]]


def _sample_offsets(value: float, rng: Random) -> list[Any]:
    """Return three offsets for `value` in each direction, all outside a tolerance of 10%.

    One of them may give another correct answer, so one mutant may survive.
    """
    unit = max(1, abs(value) // 10) if isinstance(value, int) else max(0.3, abs(value) / 10) * rng.uniform(1, 1.3)
    factors = (2, rng.choice((4, 6)), 60 * rng.randint(20, 999))
    return [sign * factor * unit for factor in reversed(factors) for sign in (1, -1)]


def _compare_strings(text: str, buggy: str | None, path: ValuePath, rng: Random) -> Iterator[MutationSite]:
    indexes = {index for index, character in enumerate(text) if character != (buggy or "")[index : index + 1]}
    # Separators are preserved if possible, so that a test which parses the text does not raise on every mutant.
    alphanumeric = {index for index in indexes if text[index].isalnum()}
    separators = indexes - alphanumeric if buggy is not None or not alphanumeric else set()
    for changed in filter(None, (alphanumeric, separators)):
        variants = (
            _replace_characters(text, changed, choose_character)
            for choose_character in (max, min, rng.choice, rng.choice)
        )
        yield MutationSite(path, [("set", variant) for variant in variants])
    if buggy is None or len(buggy) != len(text):
        longer = [text + (text[-1:] or "x") * count for count in (1, 2, 3 * len(text) + 50)]
        yield MutationSite(path, [("set", other) for other in (*longer, *([text[:-1], ""] if text else []))])
    if buggy is not None and sorted(buggy) == sorted(text):
        permutations = ("".join(text[index] for index in permutation) for permutation in _list_permutations(list(text)))
        yield MutationSite(path, [("set", other) for other in permutations])


def _replace_characters(text: str, indexes: Container[int], choose_character: Callable[[str], str]) -> str:
    characters = list(text)
    for index, character in enumerate(text):
        if index in indexes:
            alphabet = next((alphabet for alphabet in _ALPHABETS if character in alphabet), _ALPHABETS[-1])
            characters[index] = choose_character(alphabet.replace(character, ""))
    return "".join(characters)


def _list_permutations(items: list[Any]) -> list[list[int]]:
    """Return index lists that reorder `items`. The last repeats an item, so it also differs from the buggy order."""
    indexes = list(range(len(items)))
    permutations = [indexes[::-1], [*indexes[1:], 0], [indexes[-1], *indexes[:-1]], [indexes[-1], *indexes[::-1]]]
    return [permutation for permutation in permutations if [items[index] for index in permutation] != items]


def _compare_containers(value: Any, buggy: Any, path: ValuePath, rng: Random) -> Iterator[MutationSite]:
    kind, items = value["kind"], value["items"]
    buggy_items = dict(zip(buggy["keys"], buggy["items"], strict=True)) if buggy else {}
    for index, (key, item) in enumerate(zip(value["keys"], items, strict=True)):
        counterpart = buggy_items.get(key, _ABSENT)
        if kind == "set":
            counterpart = item if item in buggy_items.values() else _ABSENT
        yield from _compare_values(item, counterpart, (*path, index), rng)
        if kind == "mapping" and buggy and key not in buggy_items:
            yield MutationSite(path, [("rename", index)])
    if kind != "object" and (not buggy or buggy["size"] != value["size"]):
        first = rng.randint(1000, 9999)
        longer = [("extend", list(range(first, first + count))) for count in (1, 2, 3 * len(items) + 50)]
        shorter = [("select", list(range(len(items) - 1))), ("select", [])] if items else []
        yield MutationSite(path, [*longer, *shorter])
    if kind == "sequence" and buggy and len(items) > 1 and items != buggy["items"]:
        yield MutationSite(path, [("select", permutation) for permutation in _list_permutations(items)])
