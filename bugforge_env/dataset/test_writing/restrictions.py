"""Restricts an agent's test to calling the code and checking its results. It may not inspect the code."""

import ast
import collections
import itertools
import math
import re
from collections.abc import Iterator

from bugforge_env.errors import InputError
from bugforge_env.harness.suite import read_suite
from bugforge_env.source import check_text, parse_source
from bugforge_env.task import Program

ALLOWED_MODULES = ("collections", "copy", "itertools", "math", "pytest", "typing", "unittest")
MAX_TEST_CHARS = 20_000

_ALLOWED_ATTRIBUTE_OWNERS = (
    bytes,
    dict,
    float,
    int,
    list,
    set,
    str,
    collections.deque,
    collections.Counter,
    itertools,
    math,
)
# An allowlist, since a few attribute accesses lead from any module or frame to all the others.
_ALLOWED_ATTRIBUTES = {
    *(name for owner in _ALLOWED_ATTRIBUTE_OWNERS for name in dir(owner)),
    *"Counter OrderedDict defaultdict deque deepcopy Any Dict List Optional Set Tuple".split(),
    *"approx raises mark parametrize value args TestCase main fail subTest exception".split(),
} - {"format", "format_map"}  # a format string can name any attribute
_FORBIDDEN_BUILTINS = set(
    "breakpoint compile copyright credits delattr dir eval exec getattr globals hasattr hash help id license locals "
    "open setattr vars".split()
)
_PROGRAM_NAME = re.compile(r"(?:\.|\bdef +|\bclass +)(\w+)|^\s*(\w+) *[:=]", re.MULTILINE)


def check_restrictions(test: str, buggy: Program) -> None:
    """Check that `test` uses only the allowed modules, attributes and builtins.

    The check uses only `buggy`, so its messages reveal nothing about the reference.

    Raises:
        InputError: If `test` is too long, does not parse, or violates a restriction.
    """
    check_text(test, "the test", MAX_TEST_CHARS)
    try:
        tree = parse_source(test, "the test")
    except SyntaxError as error:
        raise InputError(f"the test does not parse: {error.msg} (line {error.lineno})") from None
    program_names = {name for groups in _PROGRAM_NAME.findall(buggy.code) for name in groups}
    allowed_attributes = {name for name in _ALLOWED_ATTRIBUTES | program_names if not name.startswith("__")}
    for node in ast.walk(tree):
        for violation in _find_violations(node, allowed_attributes, (*ALLOWED_MODULES, buggy.module)):
            raise InputError(f"a test may not use {violation} (line {getattr(node, 'lineno', 1)})")
    read_suite(test)


def _find_violations(node: ast.AST, allowed_attributes: set[str], allowed_modules: tuple[str, ...]) -> Iterator[str]:
    """Yield a description of each forbidden feature in `node`. The last of `allowed_modules` is the code's own."""
    match node:
        case ast.Import(aliases):
            yield from (f"the module {alias.name}" for alias in aliases if alias.name not in allowed_modules)
        case ast.ImportFrom(module) if module not in allowed_modules:
            yield f"the module {module}"
        case ast.ImportFrom(module, aliases):
            allowed = allowed_attributes | {"*"} if module in ("math", allowed_modules[-1]) else allowed_attributes
            yield from (f"{module}.{alias.name}" for alias in aliases if alias.name not in allowed)
        case ast.Attribute(attr=name) if name not in allowed_attributes and not name.startswith("assert"):
            yield f"the attribute {name}"
        case ast.MatchClass(kwd_attrs=names):
            yield from (f"the attribute {name}" for name in names if name not in allowed_attributes)
        case ast.Name(name) if name in _FORBIDDEN_BUILTINS or (name.startswith("__") and name != "__name__"):
            yield f"the name {name}"
        case ast.Constant(str(text)) if ">>>" in text:
            yield "doctest examples"
        case ast.Try(finalbody=[_, *_]) | ast.TryStar(finalbody=[_, *_]):
            yield "finally"  # tests are compiled outside the limits, and each nested block doubles the bytecode
