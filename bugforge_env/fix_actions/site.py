"""Sites, scopes and variables: the mutually recursive data model that operators read."""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from operator import attrgetter

import libcst as cst

from bugforge_env.fix_actions.kinds import Kind

_MAX_CHECKED_WRITES = 8


@dataclass(slots=True, eq=False, repr=False)
class Site:
    """A syntax tree node with its position and context. All proposals for a program share sites: do not mutate them."""

    node: cst.CSTNode
    parent: Site | None
    field: str
    """The name of the parent node's field that contains `node`."""
    code: str
    """The whole program."""
    start: int
    end: int
    """`start` and `end` are character offsets. They exclude enclosing parentheses, except for a tuple or generator."""
    outer_span: tuple[int, int]
    """The span including enclosing parentheses."""
    line: int
    lines: tuple[int, int]
    """The first and last line of the enclosing simple statement or compound statement header."""
    loop_depth: int
    """The number of enclosing loops and comprehensions within the same function."""
    scope: Scope
    children: list[Site]
    is_value: bool = False
    """Whether `node` is an evaluated expression, as opposed to a target, a declared name or a statement."""
    is_target: bool = False
    is_in_fstring: bool = False
    kind: Kind = Kind.UNKNOWN
    variable: Variable | None = None
    """The variable that a name or an attribute of `self` refers to."""

    @property
    def text(self) -> str:
        return self.code[self.start : self.end]

    @property
    def outer_text(self) -> str:
        return self.code[self.outer_span[0] : self.outer_span[1]]

    @property
    def is_parenthesized(self) -> bool:
        return self.outer_span[0] != self.start

    @property
    def is_first_binding(self) -> bool:
        """Whether this site is the first binding of its variable."""
        return self.variable is not None and self.variable.binding_site is self

    def __getitem__(self, field: str) -> Site:
        """Return the first child in `field`, or raise KeyError if there is none."""
        for child in self.children:
            if child.field == field:
                return child
        raise KeyError(field)

    def get(self, field: str) -> Site | None:
        """Return the first child in `field`, or None if there is none."""
        for child in self.children:
            if child.field == field:
                return child
        return None

    def all(self, field: str) -> list[Site]:
        """Return the children in `field`, in source order."""
        return [child for child in self.children if child.field == field]

    def iter_ancestors(self) -> Iterator[Site]:
        """Yield the enclosing sites, from the parent to the module."""
        site = self.parent
        while site:
            yield site
            site = site.parent

    def iter_subtree(self) -> Iterator[Site]:
        """Yield this site and its descendants, in source order."""
        stack = [self]
        while stack:
            site = stack.pop()
            yield site
            stack += reversed(site.children)

    def is_child_of(self, parent_type: type | tuple[type, ...], field: str | None = None) -> bool:
        """Return whether the parent node's exact type is `parent_type` and, if given, this site is in `field`."""
        return (
            self.parent is not None
            and type(self.parent.node) in (parent_type if type(parent_type) is tuple else (parent_type,))
            and (field is None or field == self.field)
        )

    def __repr__(self) -> str:
        return f"<Site {type(self.node).__name__} on line {self.line}>"


SITE_START = attrgetter("start")
"""The sort key for source order."""


class Role(StrEnum):
    """How a variable is bound."""

    PARAMETER = "parameter"
    LOOP = "loop variable"
    LOCAL = "local"
    GLOBAL = "global"
    FUNCTION = "function"
    """Bound by `def`, `class` or `type`."""
    IMPORT = "import"
    ATTRIBUTE = "attribute"
    """An attribute of `self`."""


@dataclass(slots=True, eq=False)
class Variable:
    """A name bound in a scope, with its reads and writes."""

    name: str
    role: Role
    scope: Scope = field(repr=False)
    kind: Kind = Kind.UNKNOWN
    reads: list[int] = field(default_factory=list)
    """Character offsets, ascending. The target of `+=` is both read and written."""
    writes: list[int] = field(default_factory=list)
    binding_site: Site | None = field(default=None, repr=False)
    """The site of the first binding."""
    binding_offset: int = 0
    """The character offset from which the variable has a value."""

    @property
    def is_unused(self) -> bool:
        """Whether the variable is never read, except by augmented assignments to itself."""
        return all(read in self.writes[:_MAX_CHECKED_WRITES] for read in self.reads)


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """A module, class, function, lambda or comprehension."""

    parent: Scope | None = None
    owner: Site | None = None
    """The site of the node that introduces the scope. None for the module."""
    is_class: bool = False
    is_comprehension: bool = False
    own: dict[str, Variable] = field(default_factory=dict)
    """The variables bound in this scope, in source order."""
    attributes: dict[str, Variable] = field(default_factory=dict)
    """For a class scope, the methods and the attributes of `self`."""
    declarations: dict[str, Site] = field(default_factory=dict)
    """The `global` or `nonlocal` statement for each name that has one."""
    expressions: list[Site] = field(default_factory=list)
    """The evaluated expressions, in source order. Those of a comprehension are listed in its enclosing scope."""
    variable_uses: list[Site] = field(default_factory=list)
    """The `Name` sites that refer to a variable, in source order."""
    string_literals: list[Site] = field(default_factory=list)
    """For the module scope, the string literals of the whole program."""

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Every visible variable by name: those of this scope, the enclosing functions and the module."""
        return ChainMap(*(scope.own for scope in self.get_lookup_chain()))

    @property
    def function(self) -> Scope:
        """This scope or, for a comprehension, the nearest enclosing scope that is not a comprehension."""
        scope = self
        while scope.is_comprehension and scope.parent:
            scope = scope.parent
        return scope

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self

    def get_lookup_chain(self) -> list[Scope]:
        """Return the scopes searched by name lookup, innermost first. Enclosing class scopes are skipped."""
        scopes, outer = [self], self.parent
        while outer:
            if not outer.is_class:
                scopes.append(outer)
            outer = outer.parent
        return scopes

    def lookup(self, name: str) -> Variable | None:
        """Return the variable that `name` refers to in this scope, or None if no visible scope binds it."""
        scope: Scope | None = self
        while scope:
            if scope is self or not scope.is_class:
                if name in scope.own:
                    return scope.own[name]
                if name in scope.declarations and type(scope.declarations[name].node) is cst.Global:
                    return scope.module.own.get(name)
            scope = scope.parent
        return None


def find_nearest_sites(sites: list[Site], offset: int, max_per_side: int) -> list[Site]:
    """Return at most `max_per_side` of `sites` on each side of `offset`, nearest first.

    `sites` must be in source order. The bound keeps the total cost of searches linear in the program's size.
    """
    if len(sites) > max_per_side:
        middle = bisect_left(sites, offset, key=SITE_START)
        sites = sites[max(0, middle - max_per_side) : middle + max_per_side]
    return sorted(sites, key=lambda site: abs(site.start - offset))
