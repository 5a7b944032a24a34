"""An operator for undefined names in annotations, decorators, base classes and `except` clauses.

The other operators do not edit those parts of a program.
"""

import ast
import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.syntax_repair.anomalies import iter_declared_names
from bugforge_env.fix_actions.syntax_repair.name_resolution import resolve_names
from bugforge_env.fix_actions.syntax_repair.spelling import find_similar_names, split_identifier
from bugforge_env.fix_actions.syntax_repair.undefined_names import suggest_imports
from bugforge_env.source import list_nodes, parse_unchecked

_TYPE_BY_WORD = {
    **{"list": "list", "array": "list", "vector": "list", "map": "dict", "dict": "dict", "set": "set"},
    **{"string": "str", "str": "str", "integer": "int", "int": "int", "boolean": "bool", "double": "float"},
}
_HEADER_FIELDS = ("annotation", "returns", "decorator_list", "bases", "type")
_HEADER_TYPES = {ast.arg, ast.AnnAssign, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler}
_MAX_UNDEFINED_NAMES = 12
# Matches an annotation, a decorator, a base class or a named exception. Without one, the second parse is skipped.
_HEADER_NAME_PATTERN = re.compile(r"->|@|\bclass \w+ *\(|\bexcept[ (*]|\w *: *[^\W\d]")


@operator(
    cst.Module,
    name="mend_annotation",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("def f(a: List[int]): 0", "from typing import List\ndef f(a: List[int]): 0"),
        ("def f(a: Array[int]): 0", "def f(a: list[int]): 0"),
    ],
)
def repair_header_name(site: Site) -> Iterator[Replacement]:
    """Import or replace an undefined name in an annotation, a decorator, a base class or an `except` clause."""
    code, predefined_names = site.code, resolve_names(site).predefined_names
    if predefined_names is None or not _HEADER_NAME_PATTERN.search(code):
        return
    nodes = list_nodes(parse_unchecked(code))
    defined_names = predefined_names.union(name for node in nodes for name in iter_declared_names(node))
    header_names = _iter_header_names(nodes, include_annotations="import annotations" not in code)
    undefined_names = ((node, is_annotation) for node, is_annotation in header_names if node.id not in defined_names)
    lines = code.split("\n")
    for node, is_annotation in islice(undefined_names, _MAX_UNDEFINED_NAMES):
        column = len(lines[node.lineno - 1].encode()[: node.col_offset].decode())
        start = sum(len(line) + 1 for line in lines[: node.lineno - 1]) + column
        end = start + len(node.id)
        next_char = code[end : end + 1]
        yield from suggest_imports(node.id, code, is_module=next_char == ".", is_called=True)
        similarities = dict(find_similar_names(node.id, defined_names - {"__debug__"}, 1 if is_annotation else 2))
        if is_annotation:
            similarities = {name: similarity for name, similarity in similarities.items() if similarity > 0.8}
            type_names = (_TYPE_BY_WORD[word] for word in reversed(split_identifier(node.id)) if word in _TYPE_BY_WORD)
            similarities.setdefault(next(type_names, "list" if next_char == "[" else "object"), 0.85)
        yield from (Replacement(name, 0.95 * similarity, at=(start, end)) for name, similarity in similarities.items())


def _iter_header_names(nodes: list[ast.AST], *, include_annotations: bool) -> Iterator[tuple[ast.Name, bool]]:
    """Yield each name in the header fields of `nodes`, and whether it is in an annotation."""
    for node in nodes:
        for field in _HEADER_FIELDS if type(node) in _HEADER_TYPES else ():
            value, is_annotation = getattr(node, field, None) or [], field in ("annotation", "returns")
            if is_annotation and not include_annotations:
                continue
            for expression in value if isinstance(value, list) else [value]:
                yield from ((name, is_annotation) for name in ast.walk(expression) if isinstance(name, ast.Name))
