"""The operator registry, and the decorators that add operators to it."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import libcst as cst

from bugforge_env.errors import InputError
from bugforge_env.fix_actions.catalogue import BUILTIN_NAMES
from bugforge_env.fix_actions.precedence import Precedence
from bugforge_env.fix_actions.site import Site

_BUILTIN_INDEXES = {name: index for index, name in enumerate(BUILTIN_NAMES)}


class Replacement(NamedTuple):
    """New text for a site. The engine adds the parentheses and spaces that the context requires."""

    text: str
    plausibility: float = 1.0
    """From 0 to 1, relative to the other replacements of the same operator."""
    precedence: Precedence | None = None
    """The precedence of `text`, if it replaces an expression. With None, `text` is parsed, which is slower."""
    at: Site | tuple[int, int] | None = None
    """What to replace instead of the site: another site, or a span of offsets, where `text` is inserted verbatim."""


Rule = Callable[[Site], Iterable[Replacement]]


class Tag(StrEnum):
    """A property by which callers select operators."""

    SYNTAX_REPAIR = "syntax_repair"
    """Repairs code that does not compile or load."""
    REPAIR_ONLY = "repair_only"
    """Not used for bug injection: its edits are unrealistic bugs, or a mutation operator already makes them."""
    REVERSIBLE = "reversible"
    """A synthesis operator whose edits are realistic bugs as well as fixes. Bug injection uses no other."""


@dataclass(frozen=True, slots=True)
class Operator:
    """A registered operator."""

    name: str
    node_types: tuple[type[cst.CSTNode], ...]
    """Empty for a text operator."""
    prior: float
    """The estimated frequency, from 0 to 1, of the kind of bug that the operator repairs."""
    summary: str
    examples: tuple[tuple[str, str], ...]
    """Pairs of programs, before and after one edit."""
    rule: Callable[[Any], Iterable[Any]]
    """The decorated function: a `Rule`, except for a text operator."""
    is_synthesis: bool = False
    """Whether it synthesizes new logic. Such edits are numerous and individually unlikely, so they are tried last."""
    tags: frozenset[Tag] = frozenset()

    @property
    def is_builtin(self) -> bool:
        return self.name in _BUILTIN_INDEXES


OPERATORS: dict[str, Operator] = {}
"""Operators by name: the built-in ones in catalogue order, then user-defined ones in registration order."""


def operator(
    *node_types: type[cst.CSTNode],
    prior: float,
    name: str | None = None,
    tags: Iterable[Tag] = (),
    examples: Sequence[tuple[str, str]] = (),
    deep: bool = False,
) -> Callable[[Rule], Rule]:
    """Return a decorator that registers a function from a `Site` to `Replacement`s as an operator.

    The first paragraph of the function's docstring becomes the operator's summary.

    Args:
        node_types: The LibCST node types of the sites to edit. Subclasses match too.
        prior: The estimated frequency of the kind of bug that the operator repairs, above 0 and at most 1.
        name: The operator's name in edits and trained policies. Defaults to the function's name.
        tags: The properties by which callers can select the operator.
        examples: Pairs of programs, before and after one edit.
        deep: Whether this is a synthesis operator, which is tried only after the other operators have failed.

    Raises:
        InputError: If `node_types` is empty or not LibCST's, `prior` is out of range, or `name` is already registered.
    """

    def register(rule: Rule) -> Rule:
        operator_name = name or rule.__name__
        if not node_types or not all(map(_is_node_type, node_types)):
            raise InputError(f"operator {operator_name!r} must name the LibCST node types that it edits")
        summary = _extract_summary(rule)
        _add_operator(Operator(operator_name, node_types, prior, summary, tuple(examples), rule, deep, frozenset(tags)))
        return rule

    return register


def text_operator[TextRule: Callable[[Any], Iterable[Any]]](
    *, prior: float, name: str | None = None, examples: Sequence[tuple[str, str]] = ()
) -> Callable[[TextRule], TextRule]:
    """Return a decorator that registers a function as an operator for code that does not compile.

    The syntax repair search calls the function with a syntax error. The operator is tagged `SYNTAX_REPAIR` and
    `REPAIR_ONLY`. `prior`, `name` and `examples` are as in `operator`.
    """

    def register(rule: TextRule) -> TextRule:
        tags = frozenset({Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY})
        summary = _extract_summary(rule)
        _add_operator(Operator(name or rule.__name__, (), prior, summary, tuple(examples), rule, tags=tags))
        return rule

    return register


def _is_node_type(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, cst.CSTNode)


def _extract_summary(rule: Callable[..., object]) -> str:
    return " ".join((inspect.getdoc(rule) or "").partition("\n\n")[0].split())


def _add_operator(new_operator: Operator) -> None:
    """Insert `new_operator` into `OPERATORS` at its catalogue index, whichever module was imported first."""
    name, prior = new_operator.name, new_operator.prior
    if name in OPERATORS:
        raise InputError(f"there is already an operator named {name!r}")
    if not 0 < prior <= 1:
        raise InputError(f"the prior of operator {name!r} must be above 0 and at most 1, not {prior}")
    successors = [other for other in OPERATORS if _get_sort_index(other) > _get_sort_index(name)]
    OPERATORS[name] = new_operator
    for successor in successors:
        OPERATORS[successor] = OPERATORS.pop(successor)


def _get_sort_index(name: str) -> int:
    return _BUILTIN_INDEXES.get(name, len(_BUILTIN_INDEXES))
