"""Ranks plausible patches by their likelihood of being correct, and finds inputs on which they disagree."""

from collections.abc import Sequence
from math import copysign, inf
from typing import NamedTuple

from bugforge_env.env import ProgramVariant
from bugforge_env.fix_actions import Edit
from bugforge_env.repair.ranking.differential_testing import ExecutionProfile
from bugforge_env.repair.ranking.static_checks import count_added_tokens

# Costs are relative to that of being discovered after the first plausible patch.
_LATE_DISCOVERY_COST = 1.0
_MISSED_EXAMPLE_COST = 4.0
_TYPE_VIOLATION_COST = 2.0
_CRASH_COST = 2.0
_CONSTANT_RESULT_COST = 2.0
_DEAD_CODE_COST = 1.5
_EDIT_COST = 1.1
_ADDED_TOKEN_COST = 0.15
_MIN_EQUIVALENCE_INPUTS = 8
_MAX_TOLERATED_CRASHES = 1  # a mutated input may be invalid


class PlausiblePatch(NamedTuple):
    """A patch that passes the tests, and the evidence about its correctness."""

    variant: ProgramVariant
    dead_code_count: int
    profile: ExecutionProfile | None
    """None if the budget was exhausted before differential testing."""


class Disagreement(NamedTuple):
    """An input on which plausible patches differ. A test of `call` would distinguish them."""

    call: str
    result: str
    """The selected patch's result: a value, or a description of the exception or timeout."""
    others: tuple[tuple[tuple[Edit, ...], str], ...]
    """The edits and the result of each alternative patch whose result differs."""


def rank_patches(patches: Sequence[PlausiblePatch]) -> list[PlausiblePatch]:
    """Return `patches` by increasing cost. They must be in order of discovery, since the first is favoured."""
    return sorted(patches, key=lambda patch: _compute_cost(patch, patches[0]))


def _compute_cost(patch: PlausiblePatch, first: PlausiblePatch) -> float:
    """Return the evidence against `patch`. Without both execution profiles, it cannot outrank the `first` patch."""
    edits, profile = patch.variant.edits, patch.profile
    is_late = patch is not first and not _is_equivalent_patch(patch, first)
    cost = _LATE_DISCOVERY_COST * is_late + _DEAD_CODE_COST * patch.dead_code_count
    cost += _EDIT_COST * len(edits) + _ADDED_TOKEN_COST * count_added_tokens(edits)
    if not (profile and first.profile):
        return cost if patch is first else inf
    cost += _MISSED_EXAMPLE_COST * len(profile.missed_examples)
    cost += _TYPE_VIOLATION_COST * profile.violates_type_hints + _CONSTANT_RESULT_COST * profile.has_constant_result
    extra_crash_count = profile.crash_count - first.profile.crash_count
    if abs(extra_crash_count) > _MAX_TOLERATED_CRASHES:
        cost += copysign(_CRASH_COST, extra_crash_count)
    return cost


def _is_equivalent_patch(patch: PlausiblePatch, first: PlausiblePatch) -> bool:
    """Return whether `patch` and `first` edit the same lines and give equal results on many inputs.

    An example is `a <= b` and `a < b + 1`.
    """
    if not (patch.profile and first.profile) or len(first.profile.results) < _MIN_EQUIVALENCE_INPUTS:
        return False
    lines, first_lines = ({edit.line for edit in plausible.variant.edits} for plausible in (patch, first))
    return lines == first_lines and patch.profile.results == first.profile.results


def find_disagreements(
    selected: PlausiblePatch, alternatives: Sequence[PlausiblePatch], max_count: int
) -> tuple[Disagreement, ...]:
    """Return up to `max_count` inputs that together distinguish `selected` from `alternatives`, the simplest first."""
    if not selected.profile:
        return ()
    expected = selected.profile.results
    remaining = {patch.variant.edits: patch.profile.results for patch in alternatives if patch.profile}
    disagreements: list[Disagreement] = []
    while remaining and len(disagreements) < max_count:
        differing = {
            call: [edits for edits in remaining if not remaining[edits][call].is_equivalent_to(expected[call])]
            for call in expected
        }
        calls = [call for call in expected if differing[call]]
        if not calls:
            break
        # Prefer an input on which both patches return a value, since it is more likely to be valid.
        valid_calls = (
            call
            for call in calls
            if expected[call].type_name and any(remaining[edits][call].type_name for edits in differing[call])
        )
        call = next(valid_calls, calls[0])
        other_results = tuple((edits, remaining.pop(edits)[call].text) for edits in differing[call])
        disagreements.append(Disagreement(call, expected[call].text, other_results))
    return tuple(disagreements)
