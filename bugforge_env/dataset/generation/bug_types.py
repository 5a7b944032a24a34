"""The bug types, their sampling weights, and the classification of an edit of correct code as one of them."""

import keyword
import re
from collections import Counter

import libcst as cst

from bugforge_env.fix_actions import CLASSIC, Proposal

# A type is drawn from those that apply to the program, so a type that needs a rare construct has a higher weight.
BUG_WEIGHTS = {
    "swap_comparison_operator": 8,
    "off_by_one": 12,
    "flip_boolean_return": 15,
    "swap_variable_reference": 5,
    "invert_conditional": 4,
    "wrong_initial_value": 8,
    "wrong_arithmetic_operator": 7,
    "wrong_return_value": 1.5,
    "operator_misuse": 9,
    "value_misuse": 13,
    "variable_misuse": 9,
    "function_misuse": 10,
    "excess_logic": 7,
    "missing_logic": 3.5,
    "misplaced_logic": 0.7,
}

_TOKEN = re.compile(r"""\w*'[^'\n]*'|\w*"[^"\n]*"|\d[\w.]*|\w+|(?:\*\*|//|<<|>>|[-+*/%&|^<>=!~])=?|[\[{]""")
_SIMPLE_VALUE = re.compile(r"""-?\w+|""|\[\]|\{\}""")
_CONSTANT_KEYWORDS = ("True", "False", "None")
_OFF_BY_ONE_TOKENS = {"+", "-", "1"}


def classify_proposal(proposal: Proposal) -> str | None:
    """Return the bug type that `proposal` introduces into correct code, or None if it is not a plausible bug.

    The type is inferred from the added and removed tokens, so a new fix operator needs no entry in this module.
    """
    edit, site = proposal.edit, proposal.site
    if edit.operator == "wrong_return_value" and not _SIMPLE_VALUE.fullmatch(edit.new):
        return None
    if edit.operator in CLASSIC:
        return edit.operator
    old_tokens, new_tokens = _split_tokens(edit.old), _split_tokens(edit.new)
    if old_tokens == new_tokens or type(site.node) is cst.ComparisonTarget:
        return "operator_misuse"
    removed = set(Counter(old_tokens) - Counter(new_tokens))
    added = set(Counter(new_tokens) - Counter(old_tokens))
    changed = removed | added
    if not (removed and added) and changed:
        return "value_misuse" if changed <= _OFF_BY_ONE_TOKENS else "excess_logic" if added else "missing_logic"
    changed_names = {token for token in changed if token.isidentifier() and not keyword.iskeyword(token)}
    if any(token[0].isdigit() or token[-1] in "'\"[{" or token in _CONSTANT_KEYWORDS for token in changed):
        return "value_misuse"
    if changed_names and site.code.startswith("(", edit.end):
        return "function_misuse"
    return "operator_misuse" if changed and not changed_names else "variable_misuse"


def is_pure_insertion(old_text: str, new_text: str) -> bool:
    """Return whether `new_text` has every token of `old_text` and at least one more."""
    return Counter(_split_tokens(old_text)) < Counter(_split_tokens(new_text))


def _split_tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token != "pass"]
