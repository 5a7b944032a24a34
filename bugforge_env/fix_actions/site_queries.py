"""Syntactic queries on sites, shared by kind inference and the operators."""

import builtins
from collections.abc import Sequence

import libcst as cst

from bugforge_env.fix_actions.site import Site, Variable

IN_PLACE_METHODS = frozenset(
    {"append", "appendleft", "extend", "insert", "remove", "sort", "reverse", "clear", "add", "discard", "update"}
)
"""The methods of built-in collections that mutate the receiver and return None."""
DIVISION_OPERATORS = ("/", "//", "%")
CONDITIONAL_TYPES = (cst.If, cst.While, cst.IfExp, cst.CompIf)
_MAX_DIGITS = 18
_BUILTIN_NAMES = frozenset(dir(builtins))
_RESULT_PARENT_TYPES = (cst.Return, cst.Assign, cst.AnnAssign, cst.AugAssign, cst.Yield)


def get_operator_text(site: Site) -> str:
    """Return the operator of an operation, augmented assignment or `ComparisonTarget`, such as `+=` or `not in`."""
    text = site["operator"].text
    return text if len(text) < 4 else " ".join(text.replace("\\", " ").split())


def get_callee_name(site: Site) -> str:
    """Return the name that `site` calls, without its module or receiver, or "" if `site` is not a call by name."""
    if type(site.node) is not cst.Call:
        return ""
    function = site.node.func
    if type(function) is cst.Attribute:
        return function.attr.value
    return function.value if type(function) is cst.Name else ""


def get_receiver(site: Site) -> Site | None:
    """Return the object whose method `site` calls, or None if `site` is not a method call."""
    is_method = type(site.node) is cst.Call and type(site.node.func) is cst.Attribute
    return site["func"]["value"] if is_method else None


def get_positional_arguments(call: Site) -> list[Site]:
    """Return the argument values of `call`, up to the first keyword or starred argument."""
    values = []
    for argument in call.children:
        if type(argument.node) is cst.Arg:
            if argument.node.keyword or argument.node.star:
                break
            values.append(argument["value"])
    return values


def get_enclosing_call(site: Site) -> Site | None:
    """Return the call of which `site` is a positional argument, or None."""
    argument = site.parent
    if argument and type(argument.node) is cst.Arg and not argument.node.keyword and not argument.node.star:
        return argument.parent
    return None


def get_parameters(variable: Variable) -> Sequence[cst.Param] | None:
    """Return the positional-or-keyword parameters of `variable`, or None if its first binding is not a `def`."""
    definition = variable.binding_site.parent if variable.binding_site else None
    return definition.node.params.params if definition and type(definition.node) is cst.FunctionDef else None


def is_valid_argument_count(parameters: Sequence[cst.Param], argument_count: int) -> bool:
    """Return whether a function with `parameters` accepts `argument_count` arguments."""
    return sum(parameter.default is None for parameter in parameters) <= argument_count <= len(parameters)


def is_enclosing_function(variable: Variable, site: Site) -> bool:
    """Return whether `variable` names the innermost function around `site`, so that a call at `site` is recursive."""
    return variable.binding_site is not None and variable.binding_site.parent is site.scope.function.owner


def get_integer_value(site: Site) -> int | None:
    """Return the signed value of `site` if it is a decimal literal of at most `_MAX_DIGITS` digits, or None."""
    node, sign = site.node, 1
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        node, sign = node.expression, -1
    if type(node) is cst.Integer and node.value.isdigit() and len(node.value) <= _MAX_DIGITS:
        return sign * int(node.value)
    return None


def is_boolean(site: Site) -> bool:
    return type(site.node) is cst.Name and site.node.value in ("True", "False")


def is_negation(site: Site) -> bool:
    return type(site.node) is cst.UnaryOperation and type(site.node.operator) is cst.Not


def is_condition(site: Site) -> bool:
    return site.field == "test" and site.is_child_of(CONDITIONAL_TYPES)


def is_assigned_value(site: Site) -> bool:
    """Return whether `site` is the entire right-hand side of an assignment with `=`."""
    return site.field == "value" and site.is_child_of((cst.Assign, cst.AnnAssign))


def is_result(site: Site) -> bool:
    """Return whether `site` is an entire value that is assigned, returned, yielded or collected by a comprehension."""
    if site.field == "value":
        return site.is_child_of(_RESULT_PARENT_TYPES)
    return site.field == "elt" or site.is_child_of(cst.Lambda, "body")


def is_builtin(name: str) -> bool:
    return name in _BUILTIN_NAMES


def get_comparison_operands(comparison_target: Site) -> tuple[Site, Site] | None:
    """Return the two operands of the comparison that contains `comparison_target`, or None if it is chained."""
    comparison = comparison_target.parent
    if comparison is None or len(comparison.children) != 2:
        return None
    return comparison.children[0], comparison_target["comparator"]


def is_mutating_use(use: Site) -> bool:
    """Return whether `use` assigns to a variable or to one of its items, or calls a method on it as a statement."""
    while use.parent and use.field in ("value", "func") and use.is_child_of((cst.Subscript, cst.Attribute, cst.Call)):
        use = use.parent
    return use.is_target or (type(use.node) is cst.Call and use.is_child_of(cst.Expr))


def is_bound_or_divisor(site: Site) -> bool:
    """Return whether `site` is an argument of `range`, or the right operand of a comparison or a division."""
    if site.parent and site.is_child_of(cst.BinaryOperation, "right"):
        return get_operator_text(site.parent) in DIVISION_OPERATORS
    call = get_enclosing_call(site)
    return get_callee_name(call) == "range" if call else site.is_child_of(cst.ComparisonTarget)
