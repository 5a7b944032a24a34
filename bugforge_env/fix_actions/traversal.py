"""Convert a LibCST tree to sites, in a single traversal of the nodes' fields."""

import dataclasses
import re
from bisect import bisect_right
from functools import cache

import libcst as cst

from bugforge_env.fix_actions.positions import Positions
from bugforge_env.fix_actions.site import SITE_START, Scope, Site

# The first two lines match whitespace and punctuation; the third matches parts that are never edited.
_SKIPPED_FIELDS = re.compile(
    r".*whitespace.*|[lr](par|bracket|brace)|.*comma|.*colon|dot|equal|star|posonly_ind|asynchronous"
    r"|header|footer|leading_lines|lines_after_decorators"
    r"|annotation|returns|type_parameters|decorators|bases|keywords|keyword|attr|type"
)
_LEAF_TYPES = (cst.Name, cst.BaseNumber, cst.SimpleString, cst.Import, cst.ImportFrom, cst.Global, cst.Nonlocal)
_LEAF_TYPE_NAMES = ("TypeAlias", "TemplatedString")
_COMPREHENSION_TYPES = frozenset({cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp})
_DEFINITION_TYPES = frozenset({cst.FunctionDef, cst.Lambda, cst.ClassDef})
_SCOPE_OR_LOOP_TYPES = _COMPREHENSION_TYPES | _DEFINITION_TYPES | {cst.For, cst.While, cst.CompFor, cst.Param}
_CLAUSE_TYPES = (
    cst.BaseCompoundStatement,
    cst.Else,
    cst.ExceptHandler,
    cst.ExceptStarHandler,
    cst.Finally,
    cst.MatchCase,
)
_TARGET_FIELDS = frozenset({"target", "name", "rest"})
_UNPACKING_TYPES = frozenset({cst.Tuple, cst.List, cst.Element, cst.StarredElement})
_REPEATED_FIELDS = frozenset({(cst.For, "body"), (cst.While, "body"), (cst.While, "test")})
_NEWLINE = re.compile("\n")


@dataclasses.dataclass(frozen=True, slots=True)
class _NodeTypeInfo:
    """Cached properties of a node type, because `isinstance` is slow on LibCST's abstract classes."""

    fields: tuple[str, ...]
    is_expression: bool
    is_simple_statement: bool
    has_header: bool
    keeps_parentheses: bool


@cache
def _inspect_node_type(node_type: type[cst.CSTNode]) -> _NodeTypeInfo:
    field_names = [field.name for field in dataclasses.fields(node_type) if not _SKIPPED_FIELDS.fullmatch(field.name)]
    is_leaf = issubclass(node_type, _LEAF_TYPES) or node_type.__name__ in _LEAF_TYPE_NAMES
    return _NodeTypeInfo(
        fields=() if is_leaf else tuple(field_names),
        is_expression=issubclass(node_type, cst.BaseExpression),
        is_simple_statement=issubclass(node_type, cst.BaseSmallStatement),
        has_header=issubclass(node_type, _CLAUSE_TYPES),
        keeps_parentheses=node_type in (cst.Tuple, cst.GeneratorExp),
    )


def collect_sites(module: cst.Module, code: str, positions: Positions) -> list[Site]:
    """Return the sites of `module` in preorder, which is source order. Names are not yet bound."""
    inner, outer, starts, ends, _ = positions
    line_starts = [0, *(match.end() for match in _NEWLINE.finditer(code))]
    root = Site(module, None, "", code, 0, len(code), (0, len(code)), 1, (1, 1), 0, Scope(), [])
    sites, stack = [], [root]
    while stack:
        parent = stack.pop()
        sites.append(parent)
        parent_type: type = type(parent.node)
        fields = _inspect_node_type(parent_type).fields
        if not fields:
            continue
        children = parent.children
        for field in fields:
            field_value = getattr(parent.node, field)
            if field_value is None:
                continue
            for node in field_value if type(field_value) in (tuple, list) else (field_value,):
                token_range = outer.get(id(node))
                if token_range is None or token_range[0] == token_range[1]:  # a flag, a string or an empty node
                    continue
                node_type: type = type(node)
                type_info = _inspect_node_type(node_type)
                first_token, stop_token = (
                    token_range if type_info.keeps_parentheses else inner.get(id(node), token_range)
                )
                start, end = starts[first_token], ends[stop_token - 1]
                outer_span = (
                    (starts[token_range[0]], ends[token_range[1] - 1]) if type_info.is_expression else (start, end)
                )
                line = bisect_right(line_starts, start)
                site = Site(
                    node,
                    parent,
                    field,
                    code,
                    start,
                    end,
                    outer_span,
                    line,
                    parent.lines,
                    parent.loop_depth,
                    parent.scope,
                    [],
                )
                site.is_in_fstring = parent.is_in_fstring or parent_type is cst.FormattedStringExpression
                site.is_target = field in _TARGET_FIELDS or (parent.is_target and parent_type in _UNPACKING_TYPES)
                site.is_value = type_info.is_expression and not site.is_target
                if type_info.is_simple_statement:
                    site.lines = (line, bisect_right(line_starts, end - 1))
                elif type_info.has_header:
                    site.lines = (line, max(line, bisect_right(line_starts, _find_header_end(node, positions) - 1)))
                children.append(site)
        if len(children) > 1:
            children.sort(key=SITE_START)
        if parent_type in _SCOPE_OR_LOOP_TYPES:
            _update_child_context(parent)
        stack += reversed(children)
    return sites


def _find_header_end(node: cst.CSTNode, positions: Positions) -> int:
    if isinstance(node, cst.Match):
        return positions.ends[positions.outer[id(node.subject)][1] - 1]
    return positions.starts[positions.outer[id(getattr(node, "body"))][0]]  # noqa: B009  (any clause type)


def _update_child_context(parent: Site) -> None:
    """Set `scope` and `loop_depth` on the children of `parent`, for the scope or loop that it introduces."""
    parent_type = type(parent.node)
    if parent_type in _COMPREHENSION_TYPES:
        scope = Scope(parent.scope, parent, is_comprehension=True)
        for child in parent.children:
            child.scope, child.loop_depth = scope, parent.loop_depth + 1
    elif parent_type in _DEFINITION_TYPES:
        scope = Scope(parent.scope, parent, is_class=parent_type is cst.ClassDef)
        for child in parent.children:
            if child.field != "name":
                child.scope, child.loop_depth = scope, 0
    else:
        for child in parent.children:
            if (parent_type, child.field) in _REPEATED_FIELDS:
                child.loop_depth += 1
            elif child.field == "default" and child.scope.parent:
                child.scope = child.scope.parent
            elif child.field == "iter" and parent.field == "for_in" and child.scope.parent:
                child.scope, child.loop_depth = child.scope.parent, child.loop_depth - 1
