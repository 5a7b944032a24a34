"""Synthesis operators for the same bug at several locations."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import combinations, islice

import libcst as cst

from bugforge_env.fix_actions.kinds import KIND_SIMILARITY, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.operators.blocks import (
    MAX_EDIT_CHARS,
    get_movable_statement,
    get_sibling,
    is_rewritable,
    iter_enclosing_statements,
)
from bugforge_env.fix_actions.operators.replacements import add_offset, invert_boolean
from bugforge_env.fix_actions.precedence import Precedence, get_required_precedence
from bugforge_env.fix_actions.registry import OPERATORS, Replacement, Tag, operator
from bugforge_env.fix_actions.site import SITE_START, Site, find_nearest_sites
from bugforge_env.fix_actions.site_queries import get_integer_value, get_operator_text, is_boolean
from bugforge_env.fix_actions.splice import Splice

_SEARCH_RADIUS = 100
_MAX_EXPRESSION_CHARS = 60
_MAX_BASE_EDITS = 8
_MAX_VARIABLES = 8
_MAX_VARIABLE_PAIRS = 4
_MAX_DESCENDANTS = 200
_REPEATABLE_TYPES = (
    cst.Name,
    cst.Subscript,
    cst.BinaryOperation,
    cst.Call,
    cst.Comparison,
    cst.Integer,
    cst.SimpleString,
)
_DELIMITER_CHARS = " \t\n([{,:;=)]}+-*/%<>!&|^"
_COMPARISON_SUBSTITUTIONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}


def _merge_splices(code: str, splices: Sequence[Splice], plausibility: float) -> Iterator[Replacement]:
    """Yield one replacement that applies all `splices` to `code`, if there are at least two and none overlap."""
    splices = sorted(splices)
    if len(splices) > 1 and is_rewritable(code, splices[0][0], splices[-1][1]):
        fragments: list[str] = []
        cursor = splices[0][0]
        for start, end, text in splices:
            if start < cursor:
                return
            fragments += (code[cursor:start], text)
            cursor = end
        yield Replacement("".join(fragments), plausibility, at=(splices[0][0], cursor))


def _splice_expression(site: Site, text: str, precedence: Precedence | None) -> Splice:
    needs_parentheses = (precedence or Precedence.LOWEST) < get_required_precedence(site) and not site.is_parenthesized
    if needs_parentheses or (text.isdigit() and site.is_child_of(cst.Attribute)):
        text = f"({text})"
    return site.start, site.end, text


def _is_delimited(site: Site) -> bool:
    """Return whether any expression can replace `site` without merging with the adjacent tokens."""
    code = site.code
    if site.is_in_fstring or site.is_child_of(cst.ConcatenatedString) or site.field == "func":
        return False
    if site.parent and get_integer_value(site.parent) is not None:  # the digits of a negative number
        return False
    if any(ancestor.field == "pattern" for ancestor in site.iter_ancestors()):
        return False
    return code[site.start - 1] in _DELIMITER_CHARS and code[site.end : site.end + 1] in _DELIMITER_CHARS + "."


def _find_nearby_expressions(site: Site) -> list[Site]:
    expressions = find_nearest_sites(site.scope.function.expressions, site.start, _SEARCH_RADIUS)
    return [expression for expression in expressions if abs(expression.start - site.start) < MAX_EDIT_CHARS // 2]


@operator(
    *_REPEATABLE_TYPES,
    name="edit_every_copy",
    tags=[Tag.REVERSIBLE],
    prior=0.14,
    deep=True,
    examples=[
        ("f(a[i + 1])\ng(a[i + 1])", "f(a[i])\ng(a[i])"),
        ("def f(a, b): g(a, h(a))", "def f(a, b): g(b, h(b))"),
    ],
)
def edit_every_copy(site: Site) -> Iterator[Replacement]:
    """Apply a non-synthesis edit of an expression to all its copies in the function, or in one loop or statement."""
    length = site.end - site.start
    if not site.is_value or length > _MAX_EXPRESSION_CHARS or not _is_delimited(site):
        return
    node_type, text = type(site.node), site.text
    copies = [copy for copy in _find_nearby_expressions(site) if type(copy.node) is node_type and copy.text == text]
    copies = [copy for copy in copies if copy.variable is site.variable and _is_delimited(copy)]
    groups = [copies]
    for statement in islice(iter_enclosing_statements(site), 3):
        groups.append([copy for copy in copies if statement.start <= copy.start < statement.end])
    # Only the first copy in a group proposes that group's edits.
    groups_by_size = {
        len(group): group for group in groups if len(group) > 1 and all(copy.start >= site.start for copy in group)
    }
    if not groups_by_size or "\n" in text:
        return
    scale = 1.0 if site.children or type(site.node) is cst.SimpleString else 0.5 if site.variable else 0.25
    edits = nlargest(_MAX_BASE_EDITS, _generate_base_edits(site), key=lambda pair: pair[0])
    for weight, (new, _, precedence, at) in edits:
        for group in groups_by_size.values():
            if at is None:
                splices = [_splice_expression(copy, new, precedence) for copy in group]
            else:
                start, end, new_text = (*at, new) if isinstance(at, tuple) else _splice_descendant(at, new, precedence)
                splices = [(start + copy.start - site.start, end + copy.start - site.start, new_text) for copy in group]
            yield from _merge_splices(site.code, splices, scale * weight**0.5)


def _splice_descendant(descendant: Site, text: str, precedence: Precedence | None) -> Splice:
    if descendant.is_value:
        return _splice_expression(descendant, text, precedence)
    return descendant.start, descendant.end, text


def _generate_base_edits(site: Site) -> Iterator[tuple[float, Replacement]]:
    """Yield the weighted non-synthesis edits of `site`, its index or its comparison that lie within `site`."""
    edited_sites = [site]
    if type(site.node) is cst.Subscript:
        edited_sites.append(site["slice"]["slice"])
    elif type(site.node) is cst.Comparison:
        edited_sites.append(site.children[-1])
    for edited_site in edited_sites:
        for base_operator in OPERATORS.values():
            if not base_operator.is_synthesis and type(edited_site.node) in base_operator.node_types:
                for replacement in base_operator.rule(edited_site):
                    at = replacement.at or edited_site
                    if _is_contained_edit(site, at, replacement.text):
                        yield (
                            base_operator.prior * replacement.plausibility,
                            replacement._replace(at=None if at is site else at),
                        )


def _is_contained_edit(site: Site, at: Site | tuple[int, int], text: str) -> bool:
    """Return whether replacing `at` with `text` is a change within `site` that needs no additional spaces."""
    start, end = at if isinstance(at, tuple) else (at.start, at.end)
    if start < site.start or site.end < end or text == site.code[start:end]:
        return False
    if isinstance(at, tuple) or at is site:
        return True
    if at.is_value:
        return _is_delimited(at) or at.field == "func"
    # A keyword operator, such as `in` in place of `==`, needs a space on each side.
    return not text[:1].isalpha() or site.code[start - 1] == site.code[end] == " "


@operator(
    cst.BooleanOperation,
    cst.Comparison,
    cst.BinaryOperation,
    name="edit_every_operand",
    tags=[Tag.REVERSIBLE],
    prior=0.2,
    deep=True,
    examples=[("a and b and c", "a or b or c"), ("a[i] == b[j]", "a[i - 1] == b[j - 1]")],
)
def edit_every_operand(site: Site) -> Iterator[Replacement]:
    """Swap every `and` and `or` in a condition, or add or subtract 1 from every index in an operation."""
    if site.is_child_of(type(site.node)) or site.is_in_fstring:
        return
    descendants = list(islice(site.iter_subtree(), _MAX_DESCENDANTS))
    if type(site.node) is cst.BooleanOperation:
        keywords = [
            descendant["operator"] for descendant in descendants if type(descendant.node) is cst.BooleanOperation
        ]
        splices = [(keyword.start, keyword.end, "or" if keyword.text == "and" else "and") for keyword in keywords]
        yield from _merge_splices(site.code, splices, 0.8)
        comparisons = [descendant.children[-1] for descendant in descendants if type(descendant.node) is cst.Comparison]
        for old, new in _COMPARISON_SUBSTITUTIONS.items():
            symbols = [comparison["operator"] for comparison in comparisons if get_operator_text(comparison) == old]
            yield from _merge_splices(site.code, [(symbol.start, symbol.end, new) for symbol in symbols], 0.4)
    indexes = [
        descendant
        for descendant in descendants
        if descendant.is_child_of(cst.Index)
        and descendant.kind in MAYBE_NUMBER
        and get_integer_value(descendant) is None
    ]
    if all(type(index.node) in (cst.Name, cst.BinaryOperation) and not index.is_in_fstring for index in indexes):
        for offset in (-1, 1):
            splices = [(index.start, index.end, add_offset(index, offset).text) for index in indexes]
            yield from _merge_splices(site.code, splices, 0.5)


@operator(
    cst.Name,
    name="flip_every_boolean",
    tags=[Tag.REVERSIBLE],
    prior=0.3,
    deep=True,
    examples=[
        (
            "def f(a):\n    if a: return True\n    return False",
            "def f(a):\n    if a: return False\n    return True",
        )
    ],
)
def flip_every_boolean(site: Site) -> Iterator[Replacement]:
    """Invert every `True` and `False` that a function returns or assigns, or two adjacent ones."""
    if is_boolean(site) and site.is_child_of((cst.Return, cst.Assign)) and site.parent:
        parent_type = type(site.parent.node)
        literals = sorted(
            (
                literal
                for literal in _find_nearby_expressions(site)
                if is_boolean(literal) and literal.is_child_of(parent_type)
            ),
            key=SITE_START,
        )
        splices = [
            (literal.start, literal.end, invert_boolean(literal).text)
            for literal in literals
            if literal.start >= site.start
        ]
        yield from _merge_splices(site.code, splices, 1.0 if len(splices) == len(literals) else 0.3)
        yield from _merge_splices(site.code, splices[:2], 0.4)


@operator(
    cst.Assign,
    cst.AugAssign,
    cst.Expr,
    cst.Return,
    cst.If,
    cst.For,
    cst.While,
    name="exchange_names",
    tags=[Tag.REVERSIBLE],
    prior=0.1,
    deep=True,
    examples=[("def f(a, b):\n    return a / g(b, a)", "def f(a, b):\n    return b / g(a, b)")],
)
def swap_variables(site: Site) -> Iterator[Replacement]:
    """Swap two variables throughout a statement, or throughout two adjacent statements."""
    statement = get_movable_statement(site)
    if statement is None or statement.end - statement.start > MAX_EDIT_CHARS:
        return
    uses = _find_local_variable_uses(statement)
    next_statement = get_sibling(statement, 1)
    extended_uses = (
        [*uses, *_find_local_variable_uses(next_statement)]
        if next_statement and type(next_statement.node) is cst.SimpleStatementLine
        else []
    )
    kinds = {use.text: use.kind for use in uses}
    pairs = [
        (KIND_SIMILARITY[kinds[first]][kinds[second]], first, second)
        for first, second in combinations(list(kinds)[:_MAX_VARIABLES], 2)
    ]
    for similarity, first, second in nlargest(_MAX_VARIABLE_PAIRS, pairs, key=lambda pair: pair[0]):
        for group, scale in ((uses, 0.8), (extended_uses, 0.4)):
            pair_uses = [use for use in group if use.text in (first, second)]
            if sum(use.is_first_binding for use in pair_uses) == 1:
                continue  # one of the two variables would be unbound
            # Swapping every use would only rename the variables.
            if similarity and not all(_is_confined_to(use, group) for use in pair_uses):
                splices = [(use.start, use.end, second if use.text == first else first) for use in pair_uses]
                yield from _merge_splices(site.code, splices, scale * similarity)


def _find_local_variable_uses(statement: Site) -> list[Site]:
    return [
        descendant
        for descendant in islice(statement.iter_subtree(), _MAX_DESCENDANTS)
        if type(descendant.node) is cst.Name
        and descendant.variable
        and descendant.variable.scope is descendant.scope.function is statement.scope
        and descendant.kind is not Kind.FUNCTION
        and descendant.text != "self"
        and not (descendant.is_target and descendant.is_child_of(cst.NamedExpr))
    ]


def _is_confined_to(use: Site, group: list[Site]) -> bool:
    """Return whether every read and write of the variable of `use` lies within the range of `group`."""
    variable = use.variable
    return variable is not None and all(
        not offsets or group[0].start <= offsets[0] <= offsets[-1] <= group[-1].start
        for offsets in (variable.reads, variable.writes)
    )
