"""Static signs that a program is incorrect although it compiles. They rank alternative syntax repairs."""

import ast
from collections.abc import Iterator

from bugforge_env import source
from bugforge_env.fix_actions.syntax_repair.standard_library import BUILTIN_SCOPE_NAMES, get_predefined_names

_ARGUMENT_COUNT_RANGES = {
    **dict.fromkeys(("len", "abs", "ord", "chr", "bin", "sorted", "reversed", "append", "add", "extend"), (1, 1)),
    **dict.fromkeys(("list", "set", "tuple", "str", "float"), (0, 1)),
    **dict.fromkeys(("lower", "upper", "items", "keys", "values", "popleft"), (0, 0)),
    **dict.fromkeys(("sum", "enumerate", "round", "int", "get"), (1, 2)),
    **{"range": (1, 3), "min": (1, 99), "max": (1, 99), "zip": (1, 99), "map": (2, 99), "join": (1, 1)},
}
_JUMP_TYPES = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_NO_EFFECT_TYPES = (ast.Compare, ast.BinOp, ast.Name, ast.Subscript, ast.Tuple, ast.Attribute, ast.UnaryOp, ast.List)
_NOT_CALLABLE_TYPES = (ast.Constant, ast.Tuple, ast.List, ast.ListComp, ast.Compare, ast.BinOp)


def count_anomalies(code: str) -> int:
    """Return the number of undefined names, unused variables and unlikely constructs in `code`, which must compile.

    Raises:
        InvalidSourceError: If `code` exceeds the nesting limit.
    """
    tree = source.parse_source(code, "code")
    nodes = source.list_nodes(tree)
    defined_names = {name for node in nodes for name in iter_declared_names(node)}
    defined_names |= get_predefined_names(code) or BUILTIN_SCOPE_NAMES
    read_names = {node.id for node in nodes if type(node) is ast.Name and type(node.ctx) is ast.Load}
    unused_names = {node.id for node in nodes if type(node) is ast.Name} - read_names
    top_level_method_count = sum(map(_is_method, tree.body))
    node_anomaly_count = sum(map(_count_node_anomalies, nodes))
    return len(read_names - defined_names) + len(unused_names) + top_level_method_count + node_anomaly_count


def iter_declared_names(node: ast.AST) -> Iterator[str]:
    """Yield the name that `node` itself binds, if any. Its children are not visited."""
    if type(node) is ast.Name:
        if type(node.ctx) is ast.Store:
            yield node.id
    elif type(node) is ast.arg:
        yield node.arg
    elif type(node) is ast.alias:
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(name := getattr(node, "name", None), str):
        yield name


def _is_method(node: ast.stmt) -> bool:
    """Return whether `node` is a function whose first parameter is `self`."""
    return type(node) is ast.FunctionDef and any(parameter.arg == "self" for parameter in node.args.args[:1])


def _count_node_anomalies(node: ast.AST) -> int:
    if type(node) is ast.Call:
        return _is_anomalous_call(node)
    if type(node) is ast.Expr:
        return isinstance(node.value, _NO_EFFECT_TYPES)
    if type(node) is ast.Subscript:
        is_on_integer = type(node.value) is ast.Constant and type(node.value.value) is int
        return is_on_integer or isinstance(node.slice, ast.Compare | ast.BoolOp)
    if not isinstance(node, ast.stmt):
        return 0
    blocks = [getattr(node, field, []) for field in ("body", "orelse")]
    anomaly_count = sum(isinstance(statement, _JUMP_TYPES) for block in blocks for statement in block[:-1])
    if isinstance(node, ast.For | ast.While):
        anomaly_count += isinstance(node.body[-1], ast.Return | ast.Break)
    elif isinstance(node, ast.FunctionDef):
        anomaly_count += isinstance(node.body[-1], ast.FunctionDef | ast.Pass)
        anomaly_count += any(map(_is_method, node.body))
    elif isinstance(node, ast.ClassDef):
        anomaly_count += any(isinstance(statement, ast.For | ast.While | ast.If | ast.Pass) for statement in node.body)
    return anomaly_count + (isinstance(node, ast.If | ast.While) and type(node.test) is ast.Tuple)


def _is_anomalous_call(call: ast.Call) -> bool:
    """Return whether `call` has a callee that is not callable, or arguments that its known callee would reject."""
    if isinstance(call.func, _NOT_CALLABLE_TYPES):
        return True
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
    min_count, max_count = _ARGUMENT_COUNT_RANGES.get(name, (0, 99))
    if not min_count <= len(call.args) <= max_count:
        return True
    if name not in ("len", "range", "ord") or not call.args:
        return False
    argument = call.args[0]
    is_arithmetic = type(argument) is ast.BinOp and (
        type(argument.right) is ast.Constant or type(argument.op) is not ast.Add
    )
    return isinstance(argument, ast.Compare | ast.BoolOp) or (name != "range" and is_arithmetic)
