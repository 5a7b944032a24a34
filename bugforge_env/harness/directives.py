"""Directives: top-level constants with which tests control how the code is loaded."""

import ast
from collections.abc import Iterable
from types import CodeType
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.harness.worker.protocol import TESTS_FILE


class Directives(NamedTuple):
    prelude: CodeType | None
    """`__prelude__ = "..."`: runs in the code's globals before the code does."""
    is_script: bool
    """`__script__ = True`: the code is not imported. Tests call `run_script(stdin)`, which returns its output."""


def read_directives(statements: Iterable[ast.stmt]) -> Directives:
    prelude, is_script = None, False
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name("__prelude__")], ast.Constant(str(text))):
                prelude = compile(
                    source.parse_source(text, "the tests' prelude"), TESTS_FILE, "exec", dont_inherit=True
                )
            case ast.Assign([ast.Name("__script__")], ast.Constant(True)):
                is_script = True
    return Directives(prelude, is_script)
