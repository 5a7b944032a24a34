"""Instruments a program so that a loop that cannot reach an exit raises an exception. See `loop_probe`."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import pairwise

from bugforge_env import source
from bugforge_env.repair.diagnosis.loop_probe import ExitCondition
from bugforge_env.task import Program
from bugforge_env.userfiles.data_flow import get_read_names, get_written_names

_PROBE_MODULE = "_bugforge_loop_probe"
_PROBE_IMPORT = f"__import__({_PROBE_MODULE!r})"
_SCOPE_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_MONOTONIC_NODES = (
    *(ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.UnaryOp, ast.unaryop, ast.expr_context),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Pow),
)
_PURE_FUNCTION = re.compile(r"len|abs|int|float|round|pow|i?sqrt|floor|ceil|math\.\w+")

_LoopNode = ast.While | ast.For


def instrument_loops(program: Program, tree: ast.Module, *, requires_proof: bool) -> Program:
    """Return `program` with probes in its loops. `tree` is its syntax tree, and is modified."""
    code = ast.unparse(ast.fix_missing_locations(_LoopInstrumenter(requires_proof=requires_proof).visit(tree)))
    probe = files(__package__).joinpath("loop_probe.py").read_bytes()
    return replace(program, code=code, files=(*program.files, (f"{_PROBE_MODULE}.py", probe)))


class _LoopInstrumenter(ast.NodeTransformer):
    def __init__(self, *, requires_proof: bool) -> None:
        self._requires_proof, self._try_depth = requires_proof, 0

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self._try_depth += 1
        self.generic_visit(node)
        self._try_depth -= 1
        return node

    def visit_While(self, node: _LoopNode) -> list[ast.stmt]:
        conditions = _find_exit_conditions(node, is_in_try=self._try_depth > 0)
        self.generic_visit(node)
        if conditions is None:
            return [node]
        name = f"_bugforge_loop_{node.lineno}"
        node.body[:0] = source.parse_unchecked(f"{name}.record_iteration()").body
        if isinstance(node, ast.For):
            node.iter = ast.Call(source.parse_expression(f"{name}.watch_iterable"), [node.iter])
        setup_code = f"{name} = {_PROBE_IMPORT}.LoopMonitor({conditions!r}, requires_proof={self._requires_proof})"
        return [*source.parse_unchecked(setup_code).body, node]

    visit_For = visit_While

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> ast.AST:
        for generator in node.generators:
            generator.iter = ast.Call(source.parse_expression(f"{_PROBE_IMPORT}.check_bounded"), [generator.iter])
        return node

    visit_SetComp = visit_DictComp = visit_ListComp


def _find_exit_conditions(loop: _LoopNode, *, is_in_try: bool) -> list[ExitCondition] | None:
    """Return the conditions under which `loop` exits.

    Return None if external code decides when it ends: another task, or the consumer of a generator.
    """
    guarded = list(_walk_guarded_statements(loop.body, (), is_nested=False))
    exit_tests = [loop.test] if isinstance(loop, ast.While) and not isinstance(loop.test, ast.Constant) else []
    for statement, guards, is_nested in guarded:
        if _is_exit(statement) and not (is_nested and isinstance(statement, ast.Break)):
            exit_tests += [guard for guard in guards if isinstance(guard, ast.expr)]
    node_types = set(map(type, ast.walk(loop)))
    if ast.Await in node_types or (not exit_tests and node_types & {ast.Yield, ast.YieldFrom}):
        return None
    atoms = [atom for test in dict.fromkeys(exit_tests) for atom in _split_condition(test)]
    dependencies = [(get_written_names(node), get_read_names(node, *guards)) for node, guards, _ in guarded]
    conditions = [
        (
            _compute_backward_slice(get_read_names(atom), dependencies),
            tuple(map(ast.unparse, operands)) if all(map(_is_pure, operands)) else (),
            all(map(_is_monotonic, operands)),
        )
        for atom, operands in atoms
    ]
    # An exception may end the loop, and anything in the loop may raise it.
    exits_by_exception = (is_in_try and not exit_tests) or any(
        _is_exit(statement) and not all(isinstance(guard, ast.expr) for guard in guards)
        for statement, guards, _ in guarded
    )
    if exits_by_exception:
        conditions.append((_compute_backward_slice(get_read_names(loop), []), (), False))
    return conditions


def _walk_guarded_statements(
    block: list[ast.stmt], guards: tuple[ast.AST, ...], *, is_nested: bool
) -> Iterator[tuple[ast.AST, tuple[ast.AST, ...], bool]]:
    """Yield each simple statement and header, the conditions around it, and whether an inner loop contains it."""
    for node in block:
        match node:
            case ast.If() | ast.While():
                yield node.test, guards, is_nested
                yield from _walk_guarded_statements(
                    node.body, (*guards, node.test), is_nested=is_nested or isinstance(node, ast.While)
                )
                yield from _walk_guarded_statements(node.orelse, (*guards, node.test), is_nested=is_nested)
            case ast.For():
                yield ast.Assign([node.target], node.iter), guards, is_nested
                yield from _walk_guarded_statements(node.body, (*guards, node.iter), is_nested=True)
                yield from _walk_guarded_statements(node.orelse, (*guards, node.iter), is_nested=is_nested)
            case ast.Try() | ast.TryStar():
                yield from _walk_guarded_statements(node.body + node.finalbody, guards, is_nested=is_nested)
                for body in (node.orelse, *(handler.body for handler in node.handlers)):
                    yield from _walk_guarded_statements(body, (*guards, node), is_nested=is_nested)
            case ast.With():
                yield from ((item, guards, is_nested) for item in node.items)
                yield from _walk_guarded_statements(node.body, guards, is_nested=is_nested)
            case ast.Match():
                for case in node.cases:
                    yield from _walk_guarded_statements(case.body, (*guards, node), is_nested=is_nested)
            case _ if not isinstance(node, _SCOPE_NODES):
                yield node, guards, is_nested


def _is_exit(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Name("exit" | "quit") | ast.Attribute(attr="exit"))):
            return True
    return isinstance(node, ast.Break | ast.Return | ast.Raise)


def _split_condition(test: ast.expr) -> Iterator[tuple[ast.expr, tuple[ast.expr, ...]]]:
    """Yield each comparison or truth test in `test`, with the operands that have a distance."""
    match test:
        case ast.BoolOp(values=values):
            for value in values:
                yield from _split_condition(value)
        case ast.UnaryOp(ast.Not(), operand):
            yield from _split_condition(operand)
        case ast.Compare(left, operators, comparators):
            for operator, pair in zip(operators, pairwise([left, *comparators]), strict=True):
                yield test, () if isinstance(operator, ast.In | ast.NotIn) else pair
        case _:
            yield test, (test,)


def _is_pure(node: ast.expr) -> bool:
    """Return whether the probe may evaluate `node` once more than the program does."""
    return not any(
        isinstance(inner, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Subscript)  # a defaultdict inserts the key
        or (isinstance(inner, ast.Call) and not _PURE_FUNCTION.fullmatch(ast.unparse(inner.func)))
        for inner in ast.walk(node)
    )


def _is_monotonic(node: ast.AST) -> bool:
    """Return whether `node` is monotonic in its variables. For example, `n % 7` is not."""
    match node:
        case ast.Call(ast.Name("len" | "abs"), [argument]):
            return _is_monotonic(argument)
    return isinstance(node, _MONOTONIC_NODES) and all(map(_is_monotonic, ast.iter_child_nodes(node)))


def _compute_backward_slice(names: set[str], dependencies: list[tuple[set[str], set[str]]]) -> tuple[str, ...]:
    """Return `names` and all that they depend on, given the names that each statement writes and reads."""
    while added := {name for written, read in dependencies if written & names for name in read} - names:
        names = names | added
    return tuple(sorted(names))
