"""Extracts the specifications that code states itself: docstring examples and return type hints."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.repair.ranking.literals import evaluate_literal
from bugforge_env.source import parse_expression

_MAX_EXAMPLES = 20
_MAX_EXAMPLE_CHARS = 300
_CALL_START = re.compile(r"(?<![\w.(])(?:\w+\(\)\.)?(\w+)\(")
_RESULT_SEPARATOR = re.compile(
    r"[ \t]*(?:#[ \t]*)?(?:[-=]+>|==?|[→➞⇒]|,? ?(?:should |will |must )?(?:returns?|gives|be|is)\b:?)[ \t]*"
)
_BOOLEAN_LITERALS = {"true": "True", "false": "False"}
_RESULT_TYPES_BY_HINT = {
    "bool": {"bool"},
    "int": {"int", "bool"},
    "float": {"float", "int"},
    "str": {"str"},
    "list": {"list"},
    "tuple": {"tuple"},
    "set": {"set", "frozenset"},
    "dict": {"dict", "defaultdict", "Counter", "OrderedDict"},
    "none": {"NoneType"},
}


class DocstringExample(NamedTuple):
    call: str
    result: str


def extract_examples(code: ast.Module) -> list[DocstringExample]:
    """Return the examples in the docstrings of `code` whose arguments and result are literals.

    An example is a doctest, or has a form such as `f(1) == 2`, `f(1) -> 2` or `f(1) returns 2`.
    """
    owners = [node for node in ast.walk(code) if isinstance(node, ast.Module | ast.ClassDef | FunctionNode)]
    functions = {node.name for node in owners if isinstance(node, FunctionNode)}
    examples = (example for owner in owners for example in _parse_docstring(ast.get_docstring(owner) or "", functions))
    return list(dict.fromkeys(islice(examples, _MAX_EXAMPLES)))


def _parse_docstring(docstring: str, functions: set[str]) -> Iterator[DocstringExample]:
    lines = [line.strip() for line in docstring.split("\n")]
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        start = next((match for match in _CALL_START.finditer(line) if match[1] in functions), None)
        if not start or len(line) > _MAX_EXAMPLE_CHARS or not (call := _match_literal_call(line[start.start() :])):
            continue
        rest = line[start.start() + len(call) :]
        if separator := _RESULT_SEPARATOR.match(rest):
            result_text = "" if next_line == "False" else rest[separator.end() :]
        else:
            result_text = next_line if line.startswith(">>>") and rest.strip()[:1] in ("", "#") else ""
        if result := _normalize_literal(result_text):
            yield DocstringExample(call, result)


def _try_parse_expression(text: str) -> ast.expr | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return parse_expression(text)
    return None


def _match_literal_call(text: str) -> str | None:
    """Return the prefix of `text` that is a call, or None if there is none or an argument is not a literal."""
    for parenthesis in re.finditer(r"\)(?!\.\w)", text):
        if isinstance(call := _try_parse_expression(text[: parenthesis.end()]), ast.Call):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            return text[: parenthesis.end()] if all(map(evaluate_literal, arguments)) else None
    return None


def _normalize_literal(text: str) -> str | None:
    """Return the canonical source of the literal `text`, or None if it is not a literal."""
    text = text.strip().rstrip(".,;`")
    node = _try_parse_expression(_BOOLEAN_LITERALS.get(text, text)) if len(text) <= _MAX_EXAMPLE_CHARS else None
    return ast.unparse(node) if node and evaluate_literal(node) else None


def extract_return_types(code: ast.Module) -> dict[str, set[str]]:
    """Return the names of the allowed result types for each function with a unique name and a supported hint."""
    functions = [node for node in ast.walk(code) if isinstance(node, FunctionNode)]
    definition_counts = Counter(node.name for node in functions)
    return {
        node.name: types
        for node in functions
        if definition_counts[node.name] == 1 and (types := _resolve_hint(node.returns))
    }


def _resolve_hint(hint: ast.expr | None) -> set[str] | None:
    match hint:
        case ast.Subscript(ast.Name("Optional") | ast.Attribute(attr="Optional"), inner):
            return (types := _resolve_hint(inner)) and types | {"NoneType"}
        case ast.BinOp(left, ast.BitOr(), right):
            return (
                (left_types := _resolve_hint(left))
                and (right_types := _resolve_hint(right))
                and left_types | right_types
            )
        case ast.Subscript(outer):
            return _resolve_hint(outer)
        case ast.Name(name) | ast.Attribute(attr=name):
            return _RESULT_TYPES_BY_HINT.get(name.lower())
        case ast.Constant(None):
            return _RESULT_TYPES_BY_HINT["none"]
    return None
