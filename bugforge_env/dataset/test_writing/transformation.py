"""A semantics-preserving transformation, which defeats tests that fingerprint the code."""

import ast
from random import Random

from bugforge_env.source import parse_source, parse_unchecked


def transform_code(code: str, rng: Random) -> str:
    """Return code that behaves as `code` does, with different text, bytecode, line numbers and memory addresses."""
    try:
        tree = parse_source(code, "code")
    except SyntaxError:
        return "\n" * rng.randint(1, 9) + code
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            insert_index = int(ast.get_docstring(node) is not None)
            node.body[insert_index:insert_index] = _make_random_assignment(rng, str(rng.getrandbits(30)))
    tree.body += _make_random_assignment(rng, f"[(lambda: 0, object(), [0] * n) for n in range({rng.randint(1, 99)})]")
    return "\n" * rng.randint(1, 9) + ast.unparse(tree) + "\n"


def _make_random_assignment(rng: Random, value: str) -> list[ast.stmt]:
    return list(parse_unchecked(f"_{rng.getrandbits(32):x} = {value}").body)
