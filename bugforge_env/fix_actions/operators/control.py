"""Operators for loops, jump statements and branch keywords."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.operators.blocks import get_sibling, is_jump
from bugforge_env.fix_actions.registry import Replacement, operator
from bugforge_env.fix_actions.site import Site

# Stay well within Python's limit of 20 nested loop, `try` and `with` blocks.
_MAX_NESTED_BLOCKS = 8
_BLOCK_TYPES = (cst.For, cst.While, cst.Try, cst.TryStar, cst.WithItem)


@operator(
    cst.Break,
    cst.Continue,
    name="swap_loop_jump",
    prior=0.6,
    examples=[("for a in b: break", "for a in b: continue"), ("for a in b: continue", "for a in b: break")],
)
def swap_loop_jump(site: Site) -> Iterator[Replacement]:
    """Replace `break` with `continue`, or the reverse."""
    yield Replacement("continue" if type(site.node) is cst.Break else "break")


@operator(
    cst.If,
    cst.While,
    name="swap_if_while",
    prior=0.3,
    examples=[("if a > b: a -= b", "while a > b: a -= b"), ("while a: f()", "if a: f()")],
)
def swap_if_while(site: Site) -> Iterator[Replacement]:
    """Replace `while` with `if`, or `if` with `while` where the body can change the condition."""
    if site.field == "orelse" or site.get("orelse"):
        return
    body_sites = list(site["body"].iter_subtree())
    if any(type(descendant.node) in (cst.Break, cst.Continue) for descendant in body_sites):
        return
    if type(site.node) is cst.While:
        yield Replacement("if", 0.4, at=(site.start, site.start + len("while")))
        return
    tested_variables = {descendant.variable for descendant in site["test"].iter_subtree() if descendant.variable}
    is_condition_mutated = any(
        descendant.variable in tested_variables and (descendant.is_target or descendant.is_child_of(cst.Attribute))
        for descendant in body_sites
    )
    if is_condition_mutated and not _has_trailing_jump(site) and _can_nest_loop(site, body_sites):
        yield Replacement("while", 1.0, at=(site.start, site.start + len("if")))


def _can_nest_loop(site: Site, body_sites: list[Site]) -> bool:
    enclosing_sites = [outer for ancestor in site.iter_ancestors() for outer in (ancestor, *_get_with_items(ancestor))]
    return sum(type(block.node) in _BLOCK_TYPES for block in (*enclosing_sites, *body_sites)) < _MAX_NESTED_BLOCKS


def _get_with_items(site: Site) -> list[Site]:
    return site.all("items") if type(site.node) is cst.With else []


@operator(
    cst.If,
    name="swap_if_elif",
    prior=0.25,
    examples=[("if a: f()\nelif b: g()", "if a: f()\nif b: g()"), ("if a: f()\nif b: g()", "if a: f()\nelif b: g()")],
)
def swap_if_elif(site: Site) -> Iterator[Replacement]:
    """Replace `elif` with `if`, or the reverse, after a branch that does not end in a jump."""
    if site.parent is None:
        return
    if site.field == "orelse":
        if not _has_trailing_jump(site.parent):
            yield Replacement("if", 0.8, at=(site.start, site.start + len("elif")))
        return
    previous = get_sibling(site, -1)
    while previous and type(previous.node) is cst.If:
        if not previous.get("orelse") and not _has_trailing_jump(previous):
            yield Replacement("elif", 1.0, at=(site.start, site.start + len("if")))
        previous = previous.get("orelse")


def _has_trailing_jump(branch: Site) -> bool:
    return is_jump(branch["body"].children[-1])
