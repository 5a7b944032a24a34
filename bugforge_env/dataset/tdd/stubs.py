"""Makes stubs: signatures without their implementations."""

import ast
from copy import copy
from inspect import cleandoc

from bugforge_env.dataset.definitions import collect_names, find_required_definitions, get_defined_name
from bugforge_env.dataset.tdd.suites import Statements, find_required_imports
from bugforge_env.source import parse_unchecked

_STUB_BODY = parse_unchecked("raise NotImplementedError").body


def make_program_stub(code: ast.Module, tests: ast.Module) -> str:
    """Return stubs for the definitions in `code` that `tests` name. Helpers are omitted, as they are hints."""
    tested_names = collect_names(tests)
    stubs = [_remove_bodies(node) for node in code.body if get_defined_name(node) in tested_names]
    helpers = [node for node in code.body if get_defined_name(node) not in tested_names]
    stubs = [*map(_remove_bodies, find_required_definitions(ast.Module(stubs, []), helpers)), *stubs]
    return _unparse_module([*find_required_imports([*stubs, *tests.body], code.body), *stubs])


def make_prompt_stub(prompt: Statements, entry_point: str) -> str:
    """Return HumanEval's `prompt` with its imports and helpers, and a stub without a docstring for `entry_point`."""
    return _unparse_module([_remove_bodies(node) if get_defined_name(node) == entry_point else node for node in prompt])


def find_docstring(function: ast.FunctionDef) -> str:
    """Return the first string statement in `function`. Unlike `ast.get_docstring`, accept one after an import."""
    for node in function.body:
        match node:
            case ast.Expr(ast.Constant(str(text))):
                return cleandoc(text)
    return ""


def _remove_bodies(node: ast.stmt) -> ast.stmt:
    node = copy(node)
    if isinstance(node, ast.FunctionDef):
        node.body = _STUB_BODY
    elif isinstance(node, ast.ClassDef):
        node.body = [_remove_bodies(member) for member in node.body if _is_public_member(member)] or [ast.Pass()]
    return node


def _is_public_member(member: ast.stmt) -> bool:
    name = get_defined_name(member) or "_"
    return isinstance(member, ast.AnnAssign) or not name.startswith("_") or name.endswith("__")


def _unparse_module(statements: Statements) -> str:
    return ast.unparse(ast.Module(statements, [])) + "\n"
