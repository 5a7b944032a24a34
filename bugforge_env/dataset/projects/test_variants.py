"""Makes variants of a test function that have mutated literals, and record values instead of asserting them."""

import ast
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from random import Random
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.analysis.input_mutation import Substitution, generate_substitutions

TestFunction = ast.FunctionDef | ast.AsyncFunctionDef

_OBSERVE_FUNCTION = "_bugforge_observe"
_NON_INPUT_KEYWORDS = frozenset("match rel abs places delta id ids reason marks msg encoding mode".split())
_NON_INPUT_FUNCTIONS = frozenset("sleep approx patch getattr setattr hasattr importorskip skip open round".split())
_EQUALITY_ASSERTION = re.compile(r"assert(Almost|List|Tuple|Dict|Set|Sequence|MultiLine)?Equals?|assertIs")
_TRUTH_ASSERTIONS = ("assertTrue", "assertFalse")


class TestVariant(NamedTuple):
    function: TestFunction
    is_fully_mutated: bool
    """Whether each call or table row with literals has a changed one, so that no input is from the original test."""


def make_test_variants(function: TestFunction, constants: Mapping[str, ast.expr]) -> list[TestVariant]:
    """Return distinct variants of `function`. The first has the original inputs.

    `constants` are the module's tables of literals, which are inlined and mutated with the function.
    """
    template = _ObservationRewriter(constants).visit(deepcopy(function))
    literals = list(dict.fromkeys(node.value for node, _ in _find_literals(template)))
    variants: dict[str, TestVariant] = {}
    for substitution in generate_substitutions(literals, Random(function.name)):  # type: ignore[arg-type]
        variant = _apply_substitution(template, substitution, prunes=bool(variants))
        variants.setdefault(ast.dump(variant.function), variant)
    for index, (variant_function, _) in enumerate(variants.values()):
        block = source.parse_unchecked(f"with _BugforgeObservations() as {_OBSERVE_FUNCTION}: pass").body[0]
        block.body += variant_function.body
        variant_function.name, variant_function.body = f"{function.name}_variant_{index}", [block]
    return list(variants.values())


def _apply_substitution(template: TestFunction, substitution: Substitution, *, prunes: bool) -> TestVariant:
    """Return a copy of `template` with `substitution` applied to its literals.

    With `prunes`, top-level checks whose literals are all unchanged are removed, since they repeat the visible test.
    """
    function = deepcopy(template)
    changed_groups = set()
    for node, group in _find_literals(function):
        if (value := substitution(node.value)) != node.value:  # type: ignore[arg-type]
            node.value = value
            changed_groups.add(group)
    for statement in list(function.body) if prunes and changed_groups else ():
        groups = {group for _, group in _find_literals(statement)}
        if _is_check_statement(statement) and groups and groups.isdisjoint(changed_groups):
            function.body.remove(statement)
    return TestVariant(function, {group for _, group in _find_literals(function)} == changed_groups != set())


def _is_check_statement(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name() | ast.Attribute(ast.Name("self")))):
            return True
    return False


def _find_literals(node: ast.AST, group: ast.AST | None = None) -> Iterator[tuple[ast.Constant, ast.AST | None]]:
    """Yield each literal in `node` that may be an input, with its innermost enclosing call, row or statement."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Constant(value) if type(value) in (int, float, str) and value != "":
            yield node, group
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            tables = [call.args[1] for call in node.decorator_list if _is_parametrize(call)]  # type: ignore[attr-defined]
            children = [*tables, *node.body]
        case ast.Subscript(value):
            children = [value]
        case ast.Dict(_, values):
            children = list(values)
        case ast.JoinedStr() | ast.Expr(ast.Constant()):
            children = []
        case ast.keyword(name) if name in _NON_INPUT_KEYWORDS:
            children = []
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _NON_INPUT_FUNCTIONS:
            children = [child for child in children if not isinstance(child, ast.Constant)]
    is_row = isinstance(node, ast.Tuple) and not isinstance(group, ast.Call | ast.Tuple)
    for child in children:
        yield from _find_literals(child, node if is_row or isinstance(node, ast.Call | ast.stmt) else group)


def _is_parametrize(decorator: ast.expr) -> bool:
    match decorator:
        case ast.Call(ast.Attribute(_, "parametrize"), [_, _, *_]):
            return True
    return False


class _ObservationRewriter(ast.NodeTransformer):
    def __init__(self, constants: Mapping[str, ast.expr]) -> None:
        self._constants = constants

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return deepcopy(self._constants.get(node.id, node)) if isinstance(node.ctx, ast.Load) else node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        match test := self.visit(node.test):
            case ast.Compare(left, [operator], [right]) if not isinstance(operator, ast.In | ast.NotIn):
                return _make_observation([left, right])
        return _make_observation([ast.UnaryOp(ast.Not(), test)])

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        self.generic_visit(node)
        match node.value:
            case ast.Call(ast.Attribute(_, name), [left, right, *_]) if _EQUALITY_ASSERTION.fullmatch(name):
                return _make_observation([left, right])
            case ast.Call(ast.Attribute(_, name), [test, *_]) if name in _TRUTH_ASSERTIONS:
                return _make_observation([ast.UnaryOp(ast.Not(), test)])
        return node


def _make_observation(operands: list[ast.expr]) -> ast.stmt:
    """Return a statement that records the non-literal `operands`. List and tuple displays are recorded item by item."""
    items = [item for node in operands for item in (node.elts if isinstance(node, ast.List | ast.Tuple) else [node])]
    return ast.Expr(ast.Call(ast.Name(_OBSERVE_FUNCTION), [item for item in items if not is_literal(item)]))


def is_literal(node: ast.expr) -> bool:
    """Return whether `node` refers to no name, other than in a call of `approx`."""
    match node:
        case ast.Call(ast.Name("approx") | ast.Attribute(_, "approx"), [value, *_]):
            return is_literal(value)
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))
