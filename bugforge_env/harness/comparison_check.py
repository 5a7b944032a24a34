"""Finds patches that pass only because their own comparison methods accept the expected values.

No probe can distinguish an `__eq__` that accepts nearby values from a correct one. A patch that adds or changes
comparison methods must therefore also pass with the reference's methods, and with its new ones hidden from the tests.
"""

import ast
from collections.abc import Iterator

from bugforge_env import source
from bugforge_env.harness.worker.internal_comparisons import DECORATOR_NAME
from bugforge_env.harness.worker.protocol import ASSERTION_METHODS, COMPARISON_METHODS

COMPARISON_MESSAGE = "the tests pass only through comparison methods that the patch adds or changes"


def neutralize_comparisons(code: str, original: str, reference: str | None) -> str | None:
    """Return a variant of `code` that must pass too, or None if `code` adds and changes no comparison method.

    The variant needs `install_comparison_decorator`, and may quote `reference`, so its results must not be shown.
    Without a `reference` the bug may be in a comparison method, so only classes that `original` lacks are changed.
    """
    tree = source.parse_source(code, "code")
    trusted_classes = _index_classes(original if reference is None else reference)
    original_dump = ast.dump(tree)
    for node in list(ast.walk(tree)):
        if not isinstance(node, ast.ClassDef):
            continue
        if node.name not in trusted_classes:
            _hide_methods(node, ASSERTION_METHODS)
        elif reference is not None:
            _restore_methods(node, trusted_classes[node.name])
    return None if ast.dump(tree) == original_dump else ast.unparse(ast.fix_missing_locations(tree))


def _index_classes(code: str) -> dict[str, list[ast.ClassDef]]:
    try:
        nodes = [node for node in ast.walk(source.parse_source(code, "code")) if isinstance(node, ast.ClassDef)]
    except SyntaxError:
        return {}
    return {node.name: [other for other in nodes if other.name == node.name] for node in nodes}


def _walk_definitions(parent: ast.AST) -> Iterator[tuple[str, ast.FunctionDef | ast.Assign]]:
    """Yield each method definition or assignment in the class scope `parent`, with the name that it binds."""
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name), *_]):
                yield name, node
            case ast.stmt() if not isinstance(node, ast.ClassDef | ast.AsyncFunctionDef):
                yield from _walk_definitions(node)


def _dump_comparisons(class_node: ast.ClassDef) -> list[str]:
    return sorted(ast.dump(node) for name, node in _walk_definitions(class_node) if name in COMPARISON_METHODS)


def _hide_methods(class_node: ast.ClassDef, names: frozenset[str]) -> None:
    for name, node in _walk_definitions(class_node):
        if name in names:
            decorator = ast.Call(ast.Name(DECORATOR_NAME), [ast.Constant(name)])
            if isinstance(node, ast.FunctionDef):
                node.decorator_list.insert(0, decorator)
            else:
                node.value = ast.Call(decorator, [node.value])


def _restore_methods(class_node: ast.ClassDef, reference_classes: list[ast.ClassDef]) -> None:
    """Give `class_node` the comparison methods of the reference's class of the same name, and hide any others."""
    if _dump_comparisons(class_node) in map(_dump_comparisons, reference_classes):
        return
    trusted_methods = {
        name: node for name, node in _walk_definitions(reference_classes[0]) if name in COMPARISON_METHODS
    }
    _hide_methods(class_node, COMPARISON_METHODS.difference(trusted_methods))
    hash_methods = [node for name, node in _walk_definitions(reference_classes[0]) if name == "__hash__"]
    class_node.body += [*trusted_methods.values(), *hash_methods]  # the last definition of a name takes effect
