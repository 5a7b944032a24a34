"""Enumerates the mutations of a program, grouped by bug type."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from random import Random
from typing import NamedTuple

from bugforge_env.dataset.generation.bug_types import classify_proposal, is_pure_insertion
from bugforge_env.dataset.generation.mutants import Mutation
from bugforge_env.dataset.generation.mutation_operators import MUTATION_OPERATORS
from bugforge_env.fix_actions import OPERATORS, Edit, Operator, Tag, propose
from bugforge_env.fix_actions.analysis import analyze_code
from bugforge_env.fix_actions.splice import build_splice

_MAX_MUTATIONS_PER_GROUP = 20
_INSERTION_WEIGHT_FACTOR = 0.35
"""An inserted `+ 1` or `not` is easy to spot, and applies at far more locations than the corresponding deletion."""
_MAX_CACHED_PROGRAMS = 4096
_BUG_TYPE_OVERRIDES = {
    "exchange_names": "variable_misuse",
    "flip_every_boolean": "value_misuse",
    "reorder_branches": "misplaced_logic",
}
"""The bug types of the fix operators whose edits `classify_proposal` cannot classify from their tokens."""
_DEGENERATE_EXPRESSION = re.compile(
    r"""
      [\w)\]] \s* (?: [-+*/%]=? \s* 0 | (?:[*%]|//)=? \s* 1 ) (?![\w.])
    | (?<![\w.]) ([A-Za-z_][\w.]*(?:\[[^][]*\])*) \s*
      (?: [-/%<>=] | // | [<>=!]= | \band\b | \bor\b ) \s* \1 \s* (?:[:)\]]|$)
    """,
    re.VERBOSE,
)
"""Matches expressions that programmers do not write even by mistake: `n + 0`, `n * 1`, `n = n`, `n < n`."""


class _OperatorMutation(NamedTuple):
    bug_type: str
    operator_name: str
    mutation: Mutation


class _GroupKey(NamedTuple):
    bug_type: str
    operator_name: str
    is_penalized_insertion: bool


def find_mutations(code: str) -> dict[str, list[Mutation]]:
    """Return the mutations of `code` by bug type. The result is cached and must not be modified.

    Within a type, the total weight of an operator equals that of its best mutation, however many mutations it has.
    """
    return _compute_mutations(code, tuple(OPERATORS))


@lru_cache(maxsize=_MAX_CACHED_PROGRAMS)
def _compute_mutations(code: str, operator_names: tuple[str, ...]) -> dict[str, list[Mutation]]:
    groups: dict[_GroupKey, list[Mutation]] = defaultdict(list)
    for bug_type, name, mutation in (*_apply_fix_operators(code, operator_names), *_apply_mutation_operators(code)):
        old_text = code[mutation.start : mutation.end]
        is_penalized = bug_type != "excess_logic" and is_pure_insertion(old_text, mutation.new)
        groups[_GroupKey(bug_type, name, is_penalized)].append(mutation)
    mutations_by_type: dict[str, list[Mutation]] = defaultdict(list)
    rng = Random(0)
    for key, mutations in groups.items():
        if len(mutations) > _MAX_MUTATIONS_PER_GROUP:
            mutations = rng.sample(mutations, _MAX_MUTATIONS_PER_GROUP)
        weights = [mutation.weight for mutation in mutations]
        scale = max(weights) / sum(weights) * (_INSERTION_WEIGHT_FACTOR if key.is_penalized_insertion else 1)
        mutations_by_type[key.bug_type] += [
            Mutation(start, end, sys.intern(new), weight * scale) for start, end, new, weight in mutations
        ]
    return dict(mutations_by_type)


def _apply_fix_operators(code: str, operator_names: tuple[str, ...]) -> Iterator[_OperatorMutation]:
    for proposal in propose(code, [name for name in operator_names if _is_bug_source(OPERATORS[name])]):
        edit = proposal.edit
        if not proposal.weight or _is_degenerate(code, edit):
            continue
        if bug_type := _BUG_TYPE_OVERRIDES.get(edit.operator) or classify_proposal(proposal):
            yield _OperatorMutation(bug_type, edit.operator, Mutation(edit.start, edit.end, edit.new, proposal.weight))


def _is_bug_source(operator: Operator) -> bool:
    """Return whether the edits of `operator` are used as bugs.

    Programmers do not make the edits of a repair-only operator by mistake, or else a mutation operator makes the same
    edits under the correct bug type.
    """
    return Tag.REVERSIBLE in operator.tags if operator.is_synthesis else Tag.REPAIR_ONLY not in operator.tags


def _is_degenerate(code: str, edit: Edit) -> bool:
    """Return whether `edit` introduces a `_DEGENERATE_EXPRESSION` into a line of `code` that had none."""
    prefix = code[code.rfind("\n", 0, edit.start) + 1 : edit.start]
    suffix = code[edit.end : code.find("\n", edit.end) + 1 or None]
    old_line, new_line = prefix + edit.old + suffix, prefix + edit.new + suffix
    return bool(_DEGENERATE_EXPRESSION.search(new_line)) and not _DEGENERATE_EXPRESSION.search(old_line)


def _apply_mutation_operators(code: str) -> Iterator[_OperatorMutation]:
    if analysis := analyze_code(code):
        for rule, (bug_type, prior) in MUTATION_OPERATORS.items():
            for site in analysis.sites:
                for replacement in rule(site):
                    if splice := build_splice(site, replacement, analysis):
                        mutation = Mutation(*splice, prior * replacement.plausibility)
                        yield _OperatorMutation(bug_type, rule.__name__, mutation)
