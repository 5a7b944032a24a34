"""Replacement builders that several operator modules share."""

from collections.abc import Iterator, Mapping

import libcst as cst

from bugforge_env.fix_actions.precedence import Precedence, format_operand, get_precedence, get_required_precedence
from bugforge_env.fix_actions.registry import Replacement
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import get_integer_value, get_operator_text, is_negation

SubstitutionTable = Mapping[str, Mapping[str, float]]
"""Maps old text to each of its replacements and that replacement's plausibility."""


def replace_with_atom(text: str, plausibility: float = 1.0, at: Site | None = None) -> Replacement:
    return Replacement(text, plausibility, Precedence.ATOM, at)


def replace_with_number(value: float, plausibility: float = 1.0, at: Site | None = None) -> Replacement:
    return Replacement(str(value), plausibility, Precedence.UNARY if value < 0 else Precedence.ATOM, at)


def substitute_operator(site: Site, table: SubstitutionTable) -> Iterator[Replacement]:
    """Yield the substitutes in `table` for the operator of `site`.

    Only the symbol changes, as in a typo, even if that regroups the operands.
    """
    operator_site = site["operator"]
    for text, plausibility in table.get(get_operator_text(site), {}).items():
        yield Replacement(text, plausibility, at=operator_site)


def replace_with_expression(site: Site, plausibility: float = 1.0, at: Site | None = None) -> Replacement:
    """Return a replacement whose text is a copy of the expression `site`."""
    text = site.text
    if "\n" not in text:
        return Replacement(text, plausibility, get_precedence(site), at)
    # The line breaks in `text` may be valid only inside brackets that are not copied.
    if site.is_parenthesized:
        return replace_with_atom(site.outer_text, plausibility, at=at)
    return Replacement(text, plausibility, Precedence.LOWEST, at)


def swap_expressions(first: Site, second: Site, plausibility: float = 1.0) -> Replacement:
    """Return a replacement that swaps the expressions `first` and `second` and keeps the text between them."""
    separator = first.code[first.outer_span[1] : second.outer_span[0]]
    left = format_operand(second, get_required_precedence(first))
    right = format_operand(first, get_required_precedence(second))
    if separator[:1].isalpha():
        separator = " " + separator
    if separator[-1:].isalpha():
        separator += " "
    return Replacement(left + separator + right, plausibility, at=(first.outer_span[0], second.outer_span[1]))


def negate_expression(site: Site, plausibility: float = 1.0) -> Replacement:
    """Return a replacement that adds `not` to `site`, or removes it if present."""
    if is_negation(site):
        return replace_with_expression(site["expression"], plausibility)
    text = site.text if get_precedence(site) > Precedence.COMPARISON else f"({site.text})"
    return Replacement(f"not {text}", plausibility, Precedence.NOT)


def add_offset(site: Site, offset: int, plausibility: float = 1.0) -> Replacement:
    """Return a replacement that adds `offset` to `site`, folding a trailing constant: `n - 1` plus 1 is `n`."""
    value = get_integer_value(site)
    if value is not None:
        return replace_with_number(value + offset, plausibility, at=site)
    base = site
    if type(site.node) is cst.BinaryOperation and type(site.node.operator) in (cst.Add, cst.Subtract):
        constant = get_integer_value(site["right"])
        if constant is not None:
            base = site["left"]
            offset += constant if type(site.node.operator) is cst.Add else -constant
    if offset == 0:
        return replace_with_expression(base, plausibility, at=site)
    text = (
        base.text if base is site and get_precedence(site) >= Precedence.SUM else format_operand(base, Precedence.SUM)
    )
    return Replacement(f"{text} {'+' if offset > 0 else '-'} {abs(offset)}", plausibility, Precedence.SUM, at=site)


def invert_boolean(site: Site, plausibility: float = 1.0) -> Replacement:
    return replace_with_atom("False" if site.text == "True" else "True", plausibility, at=site)
