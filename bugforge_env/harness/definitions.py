"""The names that a module defines. A model's patch is checked against those of the starting code and the reference."""

import ast
import builtins
import symtable
from dataclasses import dataclass, field
from functools import lru_cache

from bugforge_env import source
from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.analysis.script_classification import walk_executed_nodes
from bugforge_env.errors import InputError
from bugforge_env.harness.linkage import list_top_level_names
from bugforge_env.harness.worker.protocol import ASSERTION_METHODS


@dataclass(slots=True)
class Definitions:
    bound: set[str] = field(default_factory=set)
    """The global names that the module binds, in any way."""
    variables: set[str] = field(default_factory=set)
    """The names in `bound` that are not imports, functions or classes."""
    used: set[str] = field(default_factory=set)
    """The global names that the module reads or writes, including builtins."""
    imports: dict[str, str] = field(default_factory=dict)
    """For each name that a top-level import binds, an import statement for that name alone."""
    identifiers: set[str] = field(default_factory=set)
    """The module's global names, method names and attribute names."""
    comparison_methods: set[tuple[str, str]] = field(default_factory=set)
    """The name and the `ast.dump` of each method in `ASSERTION_METHODS`."""
    plain_classes: set[str] = field(default_factory=set)
    """The classes that have `__init__` and no member other than methods, such as a list node."""

    @property
    def free(self) -> set[str]:
        return self.used - self.bound - vars(builtins).keys()


@lru_cache(maxsize=1024)
def find_definitions(code: str) -> Definitions:
    """Return the definitions in `code`. If `code` does not parse, only its top-level names are found."""
    try:
        tree = source.parse_source(code, "code")
        table = symtable.symtable(code, "<bugforge>", "exec")
    except SyntaxError, InputError:
        names = list_top_level_names(code)
        return Definitions(bound=names, identifiers=set(names))
    definitions = Definitions()
    _add_symbols(table, definitions)
    for statement in tree.body:
        if not isinstance(statement, ast.Assert | ast.Expr):
            for node in walk_executed_nodes(statement):
                _add_import(node, definitions)
    for node in source.list_nodes(tree):
        if isinstance(node, FunctionNode):
            definitions.identifiers.add(node.name)
            if node.name in ASSERTION_METHODS:
                definitions.comparison_methods.add((node.name, ast.dump(node)))
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            definitions.identifiers.add(node.attr)
        elif isinstance(node, ast.ClassDef):
            _add_class(node, definitions)
    definitions.identifiers |= definitions.bound
    return definitions


def _add_symbols(table: symtable.SymbolTable, definitions: Definitions) -> None:
    is_module = table.get_type() is symtable.SymbolTableType.MODULE
    # A lookup takes time linear in the number of child scopes, so their own names are not looked up.
    scope_names = {child.get_name() for child in table.get_children()}.intersection(table.get_identifiers())
    global_names = scope_names if is_module else set()
    if isinstance(table, symtable.Function):
        global_names = scope_names.intersection(table.get_globals())
    definitions.used |= global_names
    definitions.bound |= global_names
    for symbol in map(table.lookup, set(table.get_identifiers()) - scope_names):
        if is_module or symbol.is_global():
            definitions.used.add(name := symbol.get_name())
            if symbol.is_assigned() or symbol.is_imported():
                definitions.bound.add(name)
                if not symbol.is_imported():
                    definitions.variables.add(name)
    for child in table.get_children():
        _add_symbols(child, definitions)


def _add_import(node: ast.AST, definitions: Definitions) -> None:
    if isinstance(node, ast.Import):
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            definitions.imports[name] = f"{definitions.imports.get(name, '')}{ast.unparse(ast.Import([alias]))}\n"
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        for alias in node.names:
            definitions.imports[alias.asname or alias.name] = ast.unparse(ast.ImportFrom(node.module, [alias], 0))


def _add_class(node: ast.ClassDef, definitions: Definitions) -> None:
    members = [member for member in node.body if not isinstance(member, ast.Expr | ast.Pass)]
    assignments = [member for member in members if not isinstance(member, FunctionNode)]
    names = {inner.id for member in assignments for inner in ast.walk(member) if isinstance(inner, ast.Name)}
    definitions.identifiers |= names
    definitions.comparison_methods |= {(name, ast.dump(node)) for name in names & ASSERTION_METHODS}
    if not assignments and any(getattr(member, "name", "") == "__init__" for member in members):
        definitions.plain_classes.add(node.name)
