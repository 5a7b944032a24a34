"""Splits a test suite into visible and held-out tests."""

import ast
from collections.abc import Callable, Container, Iterator
from copy import deepcopy
from doctest import Example
from functools import partial
from typing import NamedTuple

from bugforge_env.analysis.names import get_called_name
from bugforge_env.dataset.hidden_tests.assertions import is_assertion
from bugforge_env.dataset.hidden_tests.tables import read_parametrize


class Partition(NamedTuple):
    """A suite divided into units: test functions, table rows, assertions or doctest examples."""

    unit_count: int
    select_units: Callable[[Container[int]], str]
    """Returns the source of the suite with only the units at the given indexes."""


def list_partitions(tests: ast.Module, examples: list[Example]) -> Iterator[Partition]:
    """Yield the partitions of `examples`, or else of `tests`. Coarse units come first, as they are more independent."""
    if examples:
        yield Partition(sum(bool(example.want) for example in examples), partial(_select_examples, examples))
        return
    for find_units in (_find_test_functions, _find_rows, _find_assertions):
        yield Partition(len(find_units(tests)), partial(_select_nodes, tests, find_units))


def _select_examples(examples: list[Example], kept_indexes: Container[int]) -> str:
    with_output = [example for example in examples if example.want]
    removed_ids = {id(example) for index, example in enumerate(with_output) if index not in kept_indexes}
    kept_examples = (example for example in examples if id(example) not in removed_ids)
    return "".join(f">>> {'\n... '.join(example.source.splitlines())}\n{example.want}" for example in kept_examples)


def _find_test_functions(tests: ast.Module) -> list[ast.AST]:
    return [node for node in ast.walk(tests) if isinstance(node, ast.FunctionDef) and node.name.startswith("test")]


def _find_rows(tests: ast.Module) -> list[ast.AST]:
    values = {ast.unparse(node.targets[0]): node.value for node in ast.walk(tests) if isinstance(node, ast.Assign)}
    tables = [node.iter for node in ast.walk(tests) if isinstance(node, ast.For)]
    tables += [
        parametrization.table
        for node in ast.walk(tests)
        if isinstance(node, ast.Call) and (parametrization := read_parametrize(node))
    ]
    resolved = dict.fromkeys(values.get(table.id) if isinstance(table, ast.Name) else table for table in tables)
    return [row for table in resolved if isinstance(table, ast.List | ast.Tuple) for row in table.elts]


def _find_assertions(tests: ast.Module) -> list[ast.AST]:
    def is_raises_block(node: ast.AST) -> bool:
        return isinstance(node, ast.With) and "raises" in get_called_name(node.items[0].context_expr).lower()

    return [node for node in ast.walk(tests) if is_assertion(node) or is_raises_block(node)]


def _select_nodes(
    tests: ast.Module, find_units: Callable[[ast.Module], list[ast.AST]], kept_indexes: Container[int]
) -> str:
    tests = deepcopy(tests)
    removed_units = {unit for index, unit in enumerate(find_units(tests)) if index not in kept_indexes}

    class UnitRemover(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | None:
            if node in removed_units:
                return None
            node = self.generic_visit(node)
            if getattr(node, "body", None) == []:
                node.body = [ast.Pass()]  # type: ignore[attr-defined]
            return node

    UnitRemover().visit(tests)
    return f"{ast.unparse(tests)}\n"
