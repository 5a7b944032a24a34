"""Comparison edits that the classic operators do not make."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.kinds import MAYBE_COLLECTION, Kind
from bugforge_env.fix_actions.operators.replacements import SubstitutionTable, substitute_operator, swap_expressions
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import get_comparison_operands, get_operator_text

_COMPARISON_SUBSTITUTIONS: SubstitutionTable = {
    "<": {">=": 0.6, "==": 0.4, "!=": 0.4},
    "<=": {">": 0.6, "==": 0.5, "!=": 0.2},
    ">": {"<=": 0.6, "==": 0.4, "!=": 0.4},
    ">=": {"<": 0.6, "==": 0.5, "!=": 0.2},
    "==": {"<=": 0.5, ">=": 0.5, "<": 0.35, ">": 0.35, "in": 0.3},
    "!=": {"<": 0.4, ">": 0.4, "<=": 0.2, ">=": 0.2, "not in": 0.3},
    "in": {"not in": 1.0, "==": 0.2},
    "not in": {"in": 1.0, "!=": 0.2},
    "is": {"is not": 1.0, "==": 0.9},
    "is not": {"is": 1.0, "!=": 0.9},
}
_MEMBERSHIP_OPERATORS = ("in", "not in")
_EQUALITY_OPERATORS = ("==", "!=")
_IDENTITY_OPERATORS = ("is", "is not")
_UNORDERED_KINDS = (Kind.NONE, Kind.BOOL, Kind.DICT)


@operator(
    cst.ComparisonTarget,
    name="change_comparison",
    prior=0.55,
    examples=[("a < b", "a >= b"), ("a in b", "a not in b"), ("a==b", "a in b"), ("a is b", "a == b")],
)
def change_comparison(site: Site) -> Iterator[Replacement]:
    """Replace a comparison operator with any other that is compatible with its operands."""
    right_kind = site["comparator"].kind
    for replacement in substitute_operator(site, _COMPARISON_SUBSTITUTIONS):
        if replacement.text in _MEMBERSHIP_OPERATORS:
            is_compatible = right_kind in MAYBE_COLLECTION
        elif replacement.text in _EQUALITY_OPERATORS:
            is_compatible = right_kind is not Kind.NONE
        else:
            is_compatible = replacement.text in _IDENTITY_OPERATORS or right_kind not in _UNORDERED_KINDS
        if is_compatible:
            yield replacement


@operator(cst.ComparisonTarget, name="swap_membership", prior=0.3, examples=[("a in b", "b in a")])
def swap_membership(site: Site) -> Iterator[Replacement]:
    """Swap the operands of `in`. For other comparisons, changing the operator has the same effect."""
    operands = get_comparison_operands(site)
    if operands and get_operator_text(site) in _MEMBERSHIP_OPERATORS and operands[0].kind in MAYBE_COLLECTION:
        yield swap_expressions(*operands, 1.0 if operands[0].kind is not Kind.UNKNOWN else 0.4)
