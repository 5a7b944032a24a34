"""Finds the modules that source code imports, and the package that contains a file."""

import ast
import re
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path

from bugforge_env import source
from bugforge_env.analysis.names import get_called_name
from bugforge_env.harness.suite import NoTestsError, read_suite

_IMPORT_STATEMENT_PATTERN = re.compile(r"^[ \t]*((?:from [^\n(]*import *\([^()]*\))|(?:from|import) .*)", re.MULTILINE)
_RELATIVE_IMPORT_PREFIX_PATTERN = re.compile(rb"from[ \t.]+(?:(?!import\b)[\w.\x80-\xff]+)?\s*")
_IMPORT_FUNCTIONS = ("import_module", "__import__")


def find_package_root(path: Path) -> Path:
    """Return the directory that contains the outermost package of the file `path`, or its parent if it has none."""
    directory = path.parent
    while (directory / "__init__.py").is_file() and directory.name.isidentifier():
        directory = directory.parent
    return directory


def _parse_nodes(text: str | bytes) -> list[ast.AST]:
    """Return all nodes of `text`, or none if it does not parse. The error is reported when `text` runs."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return list(ast.walk(source.parse_unchecked(text)))
    return []


def _parse_import_nodes(text: str | bytes) -> list[ast.AST]:
    """Return all nodes of `text` or, if it has a syntax error, those of the import statements that parse alone."""
    nodes = _parse_nodes(text)
    if nodes or isinstance(text, bytes):
        return nodes
    return [node for statement in _IMPORT_STATEMENT_PATTERN.findall(text) for node in _parse_nodes(statement)]


def get_max_import_level(text: str) -> int:
    """Return the package depth that the relative imports in `text` require."""
    return max((node.level for node in _parse_import_nodes(text) if isinstance(node, ast.ImportFrom)), default=0)


def find_imported_modules(text: str | bytes, package: str = "") -> set[str]:
    """Return the absolute dotted names that `text`, a module of `package`, imports.

    Some may not be modules, since `from a import b` does not show whether `a.b` is one.
    """
    module_names: set[str] = set()
    for node in _parse_import_nodes(text):
        match node:
            case ast.Import():
                module_names.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                with suppress(ImportError):
                    module = _resolve_module_name(node, package)
                    module_names.update([module, *(f"{module}.{alias.name}" for alias in node.names)])
            case ast.Call(args=[ast.Constant(str(name)), *_]) if get_called_name(node) in _IMPORT_FUNCTIONS:
                with suppress(ImportError):
                    module_names.add(resolve_name(name, package))
    return module_names


def find_test_imports(tests: str, package: str = "") -> set[str]:
    """Return `find_imported_modules(tests, package)`, including the imports in `>>>` examples."""
    module_names = find_imported_modules(tests, package)
    with suppress(NoTestsError):
        for module, imported_names in read_suite(tests).names.imports.items():
            module_names.update([module, *(f"{module}.{name}" for name in imported_names)])
    return module_names


def make_imports_absolute(text: str, package: str) -> str:
    """Return `text` with its relative imports resolved against `package`. Tests run outside their own package."""
    lines = [line.encode() for line in source.split_lines(text)]  # `col_offset` counts bytes
    relative_imports = [node for node in _parse_nodes(text) if isinstance(node, ast.ImportFrom) and node.level]
    for node in sorted(relative_imports, key=lambda node: -node.col_offset):
        line, column = lines[node.lineno - 1], node.col_offset
        with suppress(ImportError):
            prefix = f"from {_resolve_module_name(node, package)} ".encode()
            lines[node.lineno - 1] = line[:column] + _RELATIVE_IMPORT_PREFIX_PATTERN.sub(prefix, line[column:], count=1)
    return b"".join(lines).decode()


def _resolve_module_name(node: ast.ImportFrom, package: str) -> str:
    return resolve_name("." * node.level + (node.module or ""), package)
