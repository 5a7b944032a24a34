"""Operators for results that are discarded, or taken from a call that returns None."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env.fix_actions.kinds import Kind
from bugforge_env.fix_actions.operators.blocks import get_returning_function, is_in_try_star
from bugforge_env.fix_actions.operators.replacements import replace_with_atom, replace_with_expression
from bugforge_env.fix_actions.precedence import Precedence, format_operand
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.site_queries import (
    IN_PLACE_METHODS,
    get_callee_name,
    get_comparison_operands,
    get_operator_text,
    get_positional_arguments,
    get_receiver,
    is_assigned_value,
)

_COMPUTATION_TYPES = (cst.Call, cst.BinaryOperation, cst.Subscript)
_BUILTIN_FUNCTIONS = ("len", "range", "sum", "min", "max")
_BUILTIN_METHODS = IN_PLACE_METHODS | {
    *("pop", "count", "index", "copy", "get", "keys", "values", "items", "split", "strip", "join", "lower", "upper"),
    *("isdigit", "isalpha", "isalnum", "islower", "isupper"),
}
_EMPTY_LITERALS = ("[]", "()", "''", '""', "{}", "None")


@operator(
    cst.Expr,
    name="return_result",
    tags=[Tag.REPAIR_ONLY],
    prior=0.4,
    examples=[("def f(a): print(a)", "def f(a): return a"), ("def f(a): f(a - 1)", "def f(a): return f(a - 1)")],
)
def return_result(site: Site) -> Iterator[Replacement]:
    """Replace `print` with `return`, or add `return` to a discarded value at the end of a block."""
    value, line = site["value"], site.parent
    block = line.parent if line and type(line.node) is cst.SimpleStatementLine else line
    if (
        not get_returning_function(site)
        or block is None
        or block.end != site.end
        or get_callee_name(value) in IN_PLACE_METHODS
    ):
        return
    if "yield" in site.text or is_in_try_star(site):
        return
    if get_callee_name(value) != "print":
        yield Replacement("return ", 0.3 if site.loop_depth else 0.8, at=(site.start, site.start))
    elif len(value.children) == 2 and (arguments := get_positional_arguments(value)):
        yield Replacement(f"return {_format_single_value(arguments[0])}")


def _format_single_value(value: Site) -> str:
    """Return the text of `value`, parenthesized if it is valid only inside parentheses."""
    replacement = replace_with_expression(value)
    return f"({replacement.text})" if replacement.precedence is Precedence.LOWEST else replacement.text


@operator(
    cst.Expr,
    name="keep_result",
    tags=[Tag.REPAIR_ONLY],
    prior=0.45,
    examples=[("def f(a): sorted(a)", "def f(a): a = sorted(a)"), ("def f(s): s.strip()", "def f(s): s = s.strip()")],
)
def assign_result(site: Site) -> Iterator[Replacement]:
    """Assign a discarded value to the variable or item that it was computed from."""
    value = site["value"]
    if type(value.node) not in _COMPUTATION_TYPES or get_callee_name(value) in (*IN_PLACE_METHODS, "print"):
        return
    for descendant in value.iter_subtree():
        base = descendant
        while type(base.node) is cst.Subscript and descendant is not value:
            base = base["value"]
        variable = base.variable
        if (
            variable
            and variable.scope is site.scope
            and variable.kind is not Kind.FUNCTION
            and descendant.field != "func"
        ):
            if "\n" not in descendant.text:
                is_pure = value.kind is not Kind.UNKNOWN or get_callee_name(value) in ("min", "max")
                yield Replacement(f"{descendant.text} = ", 1.0 if is_pure else 0.2, at=(site.start, site.start))
            return


@operator(
    cst.Call,
    name="avoid_none_result",
    tags=[Tag.REPAIR_ONLY],
    prior=0.6,
    examples=[
        ("a = a.append(b)", "a.append(b)"),
        ("b = a.sort(key=len)", "b = sorted(a, key=len)"),
        ("f(a.reverse())", "f(a[::-1])"),
    ],
)
def avoid_none_result(site: Site) -> Iterator[Replacement]:
    """Replace an in-place method whose `None` result is used with a statement, or with a form that returns a value."""
    name, collection, parent = get_callee_name(site), get_receiver(site), site.parent
    if (
        name not in IN_PLACE_METHODS
        or collection is None
        or parent is None
        or site.is_child_of(cst.Expr)
        or "\n" in site.text
    ):
        return
    if is_assigned_value(site) and parent.children[0].text.rstrip("= ") == collection.text:
        yield Replacement(site.text, 1.0, at=parent)
    arguments = site.all("args")
    if name == "sort" and not get_positional_arguments(site):
        keyword_text = site.code[arguments[0].start : site.end - 1] if arguments else ""
        yield replace_with_atom(f"sorted({collection.outer_text}{', ' if keyword_text else ''}{keyword_text})", 0.9)
    elif name == "reverse":
        yield replace_with_atom(f"{collection.outer_text}[::-1]", 0.9)
    elif name in ("append", "extend") and len(arguments) == 1 and (values := get_positional_arguments(site)):
        suffix = (
            f"[{_format_single_value(values[0])}]"
            if name == "append"
            else format_operand(values[0], Precedence.PRODUCT)
        )
        yield Replacement(f"{collection.outer_text} + {suffix}", 0.7, Precedence.SUM)


@operator(
    cst.AugAssign,
    cst.BinaryOperation,
    name="add_as_item",
    tags=[Tag.REPAIR_ONLY],
    prior=0.35,
    examples=[("a = []\na += b", "a = []\na += [b]"), ("a = ()\na = a + b", "a = ()\na = a + (b,)")],
)
def wrap_added_item(site: Site) -> Iterator[Replacement]:
    """Wrap a value that is added to a list or tuple in a one-element list or tuple."""
    left, right = site.children[0], site.children[-1]
    if get_operator_text(site) in ("+", "+="):
        for sequence, item in ((left, right), (right, left)):
            if item.is_value and item.kind is not sequence.kind and sequence.kind in (Kind.LIST, Kind.TUPLE):
                template = "[{}]" if sequence.kind is Kind.LIST else "({},)"
                yield replace_with_atom(template.format(_format_single_value(item)), 1.0, at=item)


@operator(
    cst.ComparisonTarget,
    name="check_emptiness",
    tags=[Tag.REPAIR_ONLY],
    prior=0.3,
    examples=[("x = a == []", "x = not a"), ("x = a != ()", "x = len(a) > 0")],
)
def check_emptiness(site: Site) -> Iterator[Replacement]:
    """Replace a comparison with one empty literal with a test that works for any empty value."""
    operands, symbol = get_comparison_operands(site), get_operator_text(site)
    if operands and operands[1].text in _EMPTY_LITERALS and "\n" not in operands[0].outer_text:
        is_none = operands[1].text == "None"
        if symbol in ("==", "is"):
            yield Replacement(f"not {operands[0].outer_text}", 0.4 if is_none else 1.0, Precedence.NOT, at=site.parent)
        elif symbol in ("!=", "is not") and not is_none:
            yield Replacement(f"len({operands[0].outer_text}) > 0", 1.0, Precedence.COMPARISON, at=site.parent)


@operator(
    cst.Attribute,
    cst.Subscript,
    cst.Call,
    name="call_or_index",
    tags=[Tag.REPAIR_ONLY],
    prior=0.5,
    examples=[("b = a.lower", "b = a.lower()"), ("a.append[b]", "a.append(b)"), ("a = [1]\na(0)", "a = [1]\na[0]")],
)
def toggle_call_and_subscript(site: Site) -> Iterator[Replacement]:
    """Call a built-in method that is only referenced or subscripted, or subscript a collection that is called."""
    node = site.node
    if type(node) is cst.Attribute:
        is_argument_or_subscripted = site.is_child_of(cst.Arg) or site.is_child_of(cst.Subscript, "value")
        if (
            node.attr.value in _BUILTIN_METHODS
            and site.is_value
            and site.field != "func"
            and not (site.variable or is_argument_or_subscripted)
        ):
            yield replace_with_atom(f"{site.text}()")
        return
    base, last_child = site.children[0], site.children[-1]
    if len(site.children) != 2 or not site.is_value or "\n" in site.text:
        return
    if type(node) is cst.Call:
        if base.kind in (Kind.LIST, Kind.DICT, Kind.STRING, Kind.TUPLE) and (values := get_positional_arguments(site)):
            yield replace_with_atom(f"{base.outer_text}[{_format_single_value(values[0])}]")
    elif type(last_child["slice"].node) is cst.Index and not base.variable and _is_library_function(base):
        yield replace_with_atom(f"{base.outer_text}({last_child.text})")


def _is_library_function(site: Site) -> bool:
    return (
        site.node.attr.value in _BUILTIN_METHODS
        if type(site.node) is cst.Attribute
        else site.text in _BUILTIN_FUNCTIONS
    )
