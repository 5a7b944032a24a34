"""Limits on chains that `ast` keeps flat but LibCST nests, which can crash the process in LibCST's native parser."""

import ast
import io
import tokenize

from bugforge_env.errors import InvalidSourceError

MAX_CHAIN_LENGTH = 250


def create_nesting_error() -> InvalidSourceError:
    return InvalidSourceError("code", f"an expression nests or chains more than the limit of {MAX_CHAIN_LENGTH} parts")


def check_chain_lengths(code: str, tree: ast.Module) -> None:
    """Check the length of boolean chains, comprehension `for` clauses, dotted imports and implicit concatenations.

    Raises:
        InvalidSourceError: If a chain in `code`, whose AST is `tree`, has more than `MAX_CHAIN_LENGTH` parts.
    """
    # Cheap substring counts let ordinary programs skip the exact checks.
    if sum(map(code.count, ("and", "or", "."))) > MAX_CHAIN_LENGTH and _measure_longest_chain(tree) > MAX_CHAIN_LENGTH:
        raise create_nesting_error()
    if (
        code.count("'") + code.count('"') > 2 * MAX_CHAIN_LENGTH
        and _measure_longest_concatenation(code) > MAX_CHAIN_LENGTH
    ):
        raise create_nesting_error()


def _measure_longest_chain(tree: ast.Module) -> int:
    max_length = 0
    stack: list[tuple[ast.AST, int]] = [(tree, 0)]
    while stack:
        node, length = stack.pop()
        length += _count_chain_parts(node)
        max_length = max(max_length, length)
        stack += [(child, length) for child in ast.iter_child_nodes(node)]
    return max_length


def _count_chain_parts(node: ast.AST) -> int:
    match node:
        case ast.BoolOp():
            return len(node.values)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return len(node.generators)
        case ast.alias(name=str(dotted_name)) | ast.ImportFrom(module=str(dotted_name)):
            return dotted_name.count(".")
    return 0


def _measure_longest_concatenation(code: str) -> int:
    max_length, run_lengths = 0, [0]  # a stack, because each f-string or t-string starts a nested run
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type in (tokenize.FSTRING_END, tokenize.TSTRING_END):
            run_lengths.pop()
        elif token.type in (tokenize.STRING, tokenize.FSTRING_START, tokenize.TSTRING_START):
            run_lengths[-1] += 1
            max_length = max(max_length, run_lengths[-1])
            run_lengths += [0] * (token.type != tokenize.STRING)
        elif token.type not in (tokenize.NL, tokenize.COMMENT):
            run_lengths[-1] = 0
    return max_length
