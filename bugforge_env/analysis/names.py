"""The names that a syntax tree binds, reads and imports."""

import ast
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

from bugforge_env.source import list_nodes

# The bulk of most tests.
_NAMELESS_TYPES = frozenset(
    [
        ast.Constant,
        ast.List,
        ast.Tuple,
        ast.Dict,
        ast.Call,
        ast.keyword,
        ast.Assert,
        ast.Compare,
        ast.Eq,
        ast.UnaryOp,
        ast.USub,
    ]
)


def get_called_name(node: ast.AST) -> str:
    """Return the last component of the name that `node` calls, or "" if `node` is not a call of a name or attribute."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


def get_dotted_name(node: ast.expr) -> str | None:
    """Return the text of `node` if it is a name or a chain of attributes on one, such as `os.path.join`."""
    if isinstance(node, ast.Attribute) and (owner := get_dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


@dataclass
class NameUsage:
    """The names in some syntax trees, regardless of scope."""

    bound: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """The attribute names that are read."""
    dotted: set[str] = field(default_factory=set)
    """The dotted names that are read."""
    origins: dict[str, str] = field(default_factory=dict)
    """The full dotted name of each name that an import binds."""
    imports: dict[str, set[str]] = field(default_factory=dict)
    """The names imported from each imported module."""
    optional_imports: set[str] = field(default_factory=set)
    """The modules that are imported inside a `try` or an `if`."""
    assigned_attributes: set[str] = field(default_factory=set)
    assigned_dotted: set[str] = field(default_factory=set)

    @classmethod
    def from_trees(cls, trees: Iterable[ast.AST]) -> NameUsage:
        names = cls()
        for tree in trees:
            for node in list_nodes(tree):
                if type(node) not in _NAMELESS_TYPES:
                    names._add_node(node)
        return names

    def _add_node(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                self.read.add(name)
            case ast.Name(id=name) | ast.arg(arg=name):
                self.bound.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                self.bound.add(name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
                self.bound.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                self.bound.add(name)
            case ast.Attribute(attr=name, ctx=context):
                is_read = isinstance(context, ast.Load)
                (self.attributes if is_read else self.assigned_attributes).add(name)
                if dotted := get_dotted_name(node):
                    (self.dotted if is_read else self.assigned_dotted).add(dotted)
            case ast.Import(names=aliases):
                for alias in aliases:
                    self.imports.setdefault(alias.name, set())
                    package = alias.name.partition(".")[0]
                    self._bind_import(alias.asname or package, alias.name if alias.asname else package)
            case ast.ImportFrom(module=str(module), names=aliases, level=0):
                for alias in aliases:
                    self.imports.setdefault(module, set()).add(alias.name)
                    self._bind_import(alias.asname or alias.name, f"{module}.{alias.name}")
            case ast.Try(body=body, handlers=[_, *_]) | ast.TryStar(body=body) | ast.If(body=body):
                for inner in body:
                    if isinstance(inner, ast.Import | ast.ImportFrom):
                        self.optional_imports.update(NameUsage.from_trees([inner]).imports)
        for parameter in getattr(node, "type_params", ()):
            self.bound.add(parameter.name)

    def _bind_import(self, name: str, origin: str) -> None:
        self.bound.add(name)
        self.origins[name] = origin

    def resolve_expression(self, node: ast.expr) -> str:
        """Return the full dotted name of `node`, such as `numpy.abs` for `np.abs`, or "" if it is no dotted name."""
        return self.resolve_name(get_dotted_name(node) or "")

    def resolve_name(self, name: str) -> str:
        """Return the dotted `name` with its first component replaced by that component's import origin."""
        root, dot, rest = name.partition(".")
        return self.origins.get(root, root) + dot + rest

    @property
    def free(self) -> set[str]:
        return self.read - self.bound

    @property
    def implicit_modules(self) -> set[str]:
        """The standard modules that are used without an import, so that the code under test must import them."""
        return (
            {name.partition(".")[0] for name in self.dotted | self.assigned_dotted} & sys.stdlib_module_names
        ) - self.bound

    @property
    def library_names(self) -> set[str]:
        """The full dotted names of everything that is used from an imported or implicit module."""
        origins = {name: name for name in self.implicit_modules} | self.origins
        parts = (name.partition(".") for name in self.dotted)
        return {*self.origins.values(), *(f"{origins[root]}.{rest}" for root, _, rest in parts if root in origins)}
