"""Applies input mutation to the literals in test cases."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import islice

from bugforge_env.analysis.input_mutation import (
    Argument,
    ArgumentPath,
    Strictness,
    find_keywords,
    format_literal,
    mutate_inputs,
)
from bugforge_env.analysis.names import get_called_name
from bugforge_env.dataset.hidden_tests.cases import CallableNames, EqualityCase
from bugforge_env.dataset.hidden_tests.stdin import StdinFormat
from bugforge_env.source import parse_expression

_MAX_VARIANTS = 120
_MAX_ATTEMPTS = 600


def mutate_cases(
    cases: Sequence[EqualityCase], code: ast.Module, names: CallableNames, strictness: Strictness
) -> list[EqualityCase]:
    """Return distinct copies of `cases` with mutated inputs. The result is deterministic."""
    templates = [_CaseTemplate(case, names) for case in cases]
    stdin = StdinFormat([text for template in templates for text in template.list_stdin_texts()])
    examples = [template.list_arguments(stdin) for template in templates]
    inputs = islice(mutate_inputs(examples, find_keywords(code), strictness, _MAX_ATTEMPTS), _MAX_VARIANTS)
    return [templates[index].make_case(arguments, stdin) for index, arguments in inputs]


class _CaseTemplate:
    """A case, and the literals in it that are inputs of the code under test."""

    def __init__(self, case: EqualityCase, names: CallableNames) -> None:
        self._case, self._callables = case, names.functions | names.classes
        self._literals = [literal for node in case.nodes for literal in self._find_literals(node, None)]
        self._stdin_variables = {
            ast.unparse(argument)
            for root in case.nodes
            for node in ast.walk(root)
            if isinstance(node, ast.Call) and get_called_name(node) == "run_script"
            for argument in node.args
        }

    def _find_literals(self, node: ast.AST, path: ArgumentPath | None) -> Iterator[tuple[ast.AST, Argument]]:
        """Yield each input literal in `node`. `path` is None outside the code's arguments and assigned values."""
        if path and isinstance(node, ast.expr):
            with suppress(ValueError, TypeError):
                yield node, Argument(path, ast.literal_eval(node))
                return
        match node:
            case ast.Assign([target], value):
                is_call = isinstance(value, ast.Call) and any(
                    get_called_name(inner) in self._callables for inner in ast.walk(value)
                )
                yield from self._find_literals(value, None if is_call else ("=", ast.unparse(target)))
            case ast.Call(function, arguments, keywords):
                yield from self._find_literals(function, None)
                name = get_called_name(node)
                for key, argument in (*enumerate(arguments), *((keyword.arg, keyword.value) for keyword in keywords)):
                    yield from self._find_literals(argument, (name, key) if name in self._callables or path else None)
            case ast.Subscript(value):
                yield from self._find_literals(value, path)
            case ast.Lambda() | ast.FunctionDef() | ast.ClassDef() | ast.JoinedStr():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self._find_literals(child, path)

    def _is_stdin(self, literal: Argument) -> bool:
        is_script_argument = literal.path[0] == "run_script" or literal.path[1] in self._stdin_variables
        return is_script_argument and isinstance(literal.value, str)

    def list_stdin_texts(self) -> list[str]:
        return [literal.value for _, literal in self._literals if self._is_stdin(literal)]

    def list_arguments(self, stdin: StdinFormat) -> list[Argument]:
        return [part for _, literal in self._literals for part in self._split_literal(literal, stdin)]

    def _split_literal(self, literal: Argument, stdin: StdinFormat) -> list[Argument]:
        return stdin.parse_arguments(literal.value) if self._is_stdin(literal) else [literal]

    def make_case(self, arguments: Sequence[Argument], stdin: StdinFormat) -> EqualityCase:
        """Return a copy of the case that has the values of `arguments`, in the order of `list_arguments`."""
        values, replacements = iter(argument.value for argument in arguments), {}
        for node, literal in self._literals:
            parts = [next(values) for _ in self._split_literal(literal, stdin)]
            replacements[id(node)] = parse_expression(
                format_literal(stdin.format_values(parts) if self._is_stdin(literal) else parts[0])
            )
        # As the memo of `deepcopy`, `replacements` supplies the copy of each node whose id it contains.
        setup, expression = deepcopy((self._case.setup, self._case.expression), replacements)
        return EqualityCase(setup, expression, self._case.tolerance)
