"""Static evidence against a patch: its size, dead code, and overfitting to the tests."""

import ast
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import filterfalse

from bugforge_env import source
from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.fix_actions import OPERATORS, Edit
from bugforge_env.repair.ranking.literals import evaluate_literal, find_literal_arguments

_TOKEN = re.compile(r"\w+|[<>=!]=|//|\*\*|\S")
_MIN_OVERFITTING_EDITS = 4
_JUMP_STATEMENTS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_PURE_EXPRESSIONS = (ast.Name, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Attribute)


def count_added_tokens(edits: Sequence[Edit]) -> int:
    """Return the number of tokens that `edits` add. A number with several digits counts twice.

    Removed tokens do not count, since a deletion needs no guess, whatever its length.
    """
    added = (Counter(_TOKEN.findall(edit.new)) - Counter(_TOKEN.findall(edit.old)) for edit in edits)
    return sum(1 + (token.isdigit() and len(token) > 1) for tokens in added for token in tokens.elements())


def is_overfitted(edits: Sequence[Edit], test_count: int) -> bool:
    """Return whether `edits` rewrite one line many times, or rewrite a line and outnumber the `test_count` tests.

    Syntax repairs do not count, since the parser requires them.
    """
    line_edit_counts = Counter(
        edit.line for edit in edits if edit.operator in OPERATORS and OPERATORS[edit.operator].node_types
    )
    max_line_edit_count = max(line_edit_counts.values(), default=0)
    return max_line_edit_count >= _MIN_OVERFITTING_EDITS or (
        max_line_edit_count > 1 and line_edit_counts.total() >= max(_MIN_OVERFITTING_EDITS, test_count + 1)
    )


def count_dead_code(code: ast.Module) -> int:
    """Return the number of unused variables, parameters and inner functions, and of unreachable or redundant nodes."""
    count = 0
    for node in ast.walk(code):
        count += _is_redundant(node)
        if isinstance(node, FunctionNode):
            count += len(_find_unused_names(node))
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list):
                count += any(isinstance(statement, _JUMP_STATEMENTS) for statement in block[:-1])
    return count


def _find_unused_names(function: FunctionNode) -> set[str]:
    bound_names, used_names = set[str](), {"self", "cls", "_", function.name}
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            (used_names if isinstance(node.ctx, ast.Load) else bound_names).add(node.id)
        elif isinstance(node, ast.arg):
            bound_names.add(node.arg)
        elif isinstance(node, FunctionNode):
            bound_names.add(node.name)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            used_names.update(node.names)
    return bound_names - used_names


def _is_redundant(node: ast.AST) -> bool:
    """Return whether `node` has no effect, has a constant condition, or is a loop that never repeats."""
    match node:
        case ast.If(test=ast.Constant()) | ast.IfExp(test=ast.Constant()) | ast.If(body=[ast.Pass()], orelse=[]):
            return True
        case ast.For(body=body) | ast.While(body=body):
            has_continue = any(isinstance(inner, ast.Continue) for inner in ast.walk(node))
            return isinstance(body[-1], ast.Pass | ast.Return | ast.Break) and not has_continue
        case ast.Expr(value):
            return isinstance(value, _PURE_EXPRESSIONS)
        case ast.Compare(left, _, [right]) | ast.Assign([left], right) | ast.BoolOp(_, [left, right]):
            return type(left) is type(right) and ast.unparse(left) == ast.unparse(right)
        case ast.BinOp(_, ast.Add() | ast.Sub() | ast.Mult(), ast.Constant(0)):
            return True
        case ast.AugAssign(_, ast.Add() | ast.Sub(), ast.Constant(0)):
            return True
        case ast.BinOp(_, ast.Mult() | ast.Pow(), ast.Constant(1)):
            return True
    return False


def hardcodes_test_input(original_code: str, patched: ast.Module, calls: list[ast.Call]) -> bool:
    """Return whether `patched` adds a branch that returns a literal for an argument of one of the tests' `calls`.

    A function that is a lookup table both before and after the patch may gain entries.
    """
    test_inputs = [value for call in calls for _, value in find_literal_arguments(call)]

    def select_test_inputs(values: Iterable[object]) -> list[object]:
        return [value for value in values if value in test_inputs and not _is_edge_case(value)]

    if not (hardcoded_values := select_test_inputs(_find_special_cased_values(patched))):
        return False
    try:
        original = source.parse_source(original_code, "code")
    except SyntaxError:
        words = set(re.findall(r"\w+", original_code))
        return any(not words.issuperset(re.findall(r"\w+", str(value))) for value in hardcoded_values)
    lookup_tables = _find_lookup_tables(original) & _find_lookup_tables(patched)
    original_values = list(_find_special_cased_values(original, lookup_tables))
    patched_values = list(_find_special_cased_values(patched, lookup_tables))
    if len(patched_values) <= len(original_values):  # correcting the constant of an existing branch is allowed
        return False
    return any(value not in original_values for value in select_test_inputs(patched_values))


def _find_lookup_tables(code: ast.Module) -> set[str]:
    """Return the names for which every function of that name in `code` is a lookup table."""
    functions = [node for node in ast.walk(code) if isinstance(node, FunctionNode)]
    return {node.name for node in functions} - {node.name for node in functions if not _is_lookup_table(node)}


def _is_lookup_table(function: FunctionNode) -> bool:
    """Return whether `function` special-cases a value that is no edge case, and returns only non-boolean literals."""
    results = (node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value)
    if not all(literal and not isinstance(literal.value, bool) for literal in map(evaluate_literal, results)):
        return False
    return not all(map(_is_edge_case, _find_special_cased_values(function)))


def _find_special_cased_values(root: ast.AST, excluded_functions: Container[str] = ()) -> Iterator[object]:
    """Yield each literal that a condition in `root` tests for equality in order to return a literal."""
    excluded = (node for node in ast.walk(root) if isinstance(node, FunctionNode) and node.name in excluded_functions)
    excluded_nodes = {node for function in excluded for node in ast.walk(function)}
    for node in filterfalse(excluded_nodes.__contains__, ast.walk(root)):
        match node:
            case ast.If(test, [ast.Return(ast.expr() as result)]) | ast.IfExp(test, result) if evaluate_literal(result):
                for inner in ast.walk(test):
                    yield from _find_compared_literals(inner)


def _find_compared_literals(node: ast.AST) -> Iterator[object]:
    match node:
        case ast.Compare(ast.Name(), [ast.Eq()], [other]) | ast.Compare(other, [ast.Eq()], [ast.Name()]):
            operands = [other]
        case ast.Compare(ast.Tuple(), [ast.Eq()], [ast.Tuple(items)]):
            operands = items
        case _:
            return
    yield from (literal.value for literal in map(evaluate_literal, operands) if literal)


def _is_edge_case(value: object) -> bool:
    """Return whether `value` is typical of a legitimate base case, such as 0, 1 or an empty string."""
    if isinstance(value, str):
        return len(value) <= 1
    return not value or (isinstance(value, int | float) and abs(value) <= 2)
