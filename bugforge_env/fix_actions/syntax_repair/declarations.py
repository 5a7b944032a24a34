"""Operators that supply a missing declaration: `self`, a parameter, a loop, an initial value or `nonlocal`."""

import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.availability import find_available_variables
from bugforge_env.fix_actions.kinds import MAYBE_COLLECTION, MAYBE_NUMBER, Kind
from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Role, Site
from bugforge_env.fix_actions.syntax_repair.name_resolution import (
    get_identifier,
    get_undefined_uses,
    replace_uses,
    resolve_names,
)
from bugforge_env.fix_actions.syntax_repair.spelling import compute_name_similarity

_INITIAL_VALUE_BY_METHOD = {"append": "[]", "extend": "[]", "pop": "[]", "add": "set()", "get": "{}", "items": "{}"}
_MAX_COMPARED_VARIABLES = 40
_MAX_ITERABLES = 8
_MAX_LOOP_CHARS = 1500


def _get_enclosing_function(site: Site) -> Site | None:
    owner = site.scope.function.owner
    return owner if owner and type(owner.node) is cst.FunctionDef else None


def _get_parameters_offset(function: Site) -> int:
    return function.code.index("(", function["name"].end) + 1


def _prepend_statement(function: Site, text: str, plausibility: float) -> Iterator[Replacement]:
    """Yield at most one edit that inserts `text` at the top of `function`, after its docstring and declarations."""
    for statement in function["body"].all("body") if type(function["body"].node) is cst.IndentedBlock else ():
        if not re.match(r"""[rR]?['"]|(?:global|nonlocal)\b""", statement.text):
            line_start = function.code.rfind("\n", 0, statement.start) + 1
            indent = function.code[line_start : statement.start]
            if indent.isspace() and not getattr(statement.node, "decorators", ()):
                yield Replacement(f"{indent}{text}\n", plausibility, at=(line_start, line_start))
            return


@operator(
    cst.Name,
    cst.FunctionDef,
    name="add_self",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("class A:\n    def f(self): f()", "class A:\n    def f(self): self.f()"),
        ("class A:\n    def f(a): self.a = a", "class A:\n    def f(self, a): self.a = a"),
    ],
)
def add_self(site: Site) -> Iterator[Replacement]:
    """Insert `self.` before a method or attribute, or add `self` as a method's first parameter."""
    if type(site.node) is cst.FunctionDef:
        parameter_names = [parameter.name.value for parameter in site.node.params.params]
        if site.scope.is_class and not site.node.decorators and not {"self", "cls"}.intersection(parameter_names):
            is_used_as_method = f".{site.node.name.value}(" in site.code or "self" in site.text
            offset = _get_parameters_offset(site)
            text = "self" if site.code[offset] == ")" else "self, "
            yield Replacement(text, 1.0 if is_used_as_method else 0.8, at=(offset, offset))
        return
    uses = get_undefined_uses(site)
    if uses and site.scope.lookup("self") and site.text in resolve_names(site).defined_attributes:
        yield replace_uses(uses, f"self.{site.text}", 1.0)


@operator(
    cst.Attribute,
    name="drop_receiver",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("Math.min(1, 2)", "min(1, 2)"),
        ("class A:\n    def f(self, a): self.a", "class A:\n    def f(self, a): a"),
    ],
)
def remove_receiver(site: Site) -> Iterator[Replacement]:
    """Remove `self.` or an undefined receiver before a name that is defined without it."""
    name, resolution = get_identifier(site), resolve_names(site)
    uses = get_undefined_uses(site) or ([site] if site["value"] in resolution.undefined_uses else [])
    if uses and (site.scope.lookup(name) or name in (resolution.predefined_names or ()) or site.is_target):
        yield replace_uses(uses, name, 1.0)


@operator(
    cst.Name,
    cst.Attribute,
    name="define_name",
    prior=0.8,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[
        ("def f():\n    seen.add(1)", "def f():\n    seen = set()\n    seen.add(1)"),
        ("n = 0\ndef f():\n    n += 1", "n = 0\ndef f():\n    global n\n    n += 1"),
        ("def f(a): return a + b", "def f(a, b): return a + b"),
        ("for a in 'ab':\n    if b in a: print(b)", "for a in 'ab':\n    for b in a: print(b)"),
    ],
)
def define_name(site: Site) -> Iterator[Replacement]:
    """Make an undefined name a parameter or a loop variable, initialize it, or declare it `global` or `nonlocal`."""
    if site.field == "func" or not (uses := get_undefined_uses(site)):
        return
    name, is_plain_name = site.text, type(site.node) is cst.Name
    branch = site.parent.parent if site.parent and site.parent.is_child_of(cst.If, "test") else None
    if branch and is_plain_name and _is_membership_branch(branch, name):
        yield Replacement("for", 1.2, at=(branch.start, branch.start + len("if")))
    if not (function := _get_enclosing_function(site)) or name == "self":
        return
    outer_variable = function.scope.lookup(name) if is_plain_name and site.variable else None
    if outer_variable and not outer_variable.scope.is_class:
        keyword = "nonlocal" if outer_variable.scope.parent else "global"
        yield from _prepend_statement(function, f"{keyword} {name}", 1.25)
        return
    for value, plausibility in _infer_initial_values(uses).items():
        yield from _prepend_statement(function, f"{name} = {value}", plausibility)
    if is_plain_name:
        yield from _append_parameter(function, name)


def _is_membership_branch(branch: Site, name: str) -> bool:
    """Return whether `branch` has the form `if name in ...:`, with a single comparison and no `else`."""
    if branch.get("orelse") or not branch.text.startswith(f"if {name} in "):
        return False
    return len(branch["test"].children) == 2 and type(branch["test"].node) is cst.Comparison


def _infer_initial_values(uses: list[Site]) -> dict[str, float]:
    """Return initial values, with their plausibilities, for a variable that `uses` mutate.

    A variable that is never mutated needs no initialization: `replace_undefined` substitutes the value itself.
    """
    for use in uses:
        parent = use.parent
        if parent and use.is_target:
            return {"1": 1.0} if parent["operator"].text == "*=" else {"0": 1.1, '""': 0.5, "[]": 0.4, "1": 0.4}
        if parent and type(parent.node) is cst.Attribute and get_identifier(parent) in _INITIAL_VALUE_BY_METHOD:
            return {_INITIAL_VALUE_BY_METHOD[get_identifier(parent)]: 1.1 if len(uses) > 1 else 0.4}
        if parent and parent.is_target and use.field == "value":
            return {"{}": 1.0 if len(uses) > 1 else 0.4}
    return {}


def _append_parameter(function: Site, name: str) -> Iterator[Replacement]:
    parameters = cst.ensure_type(function.node, cst.FunctionDef).params.params
    if (parameter_list := function.get("params")) and parameters and not parameters[-1].default:
        last_parameter = parameter_list.all("params")[-1]
        offset = last_parameter.start + len(last_parameter.text.rstrip(", \n"))
        yield Replacement(f", {name}", 0.45, at=(offset, offset))
    elif function.code[(offset := _get_parameters_offset(function))] == ")":
        yield Replacement(name, 0.6, at=(offset, offset))


@operator(
    cst.Name,
    cst.Attribute,
    name="respell_definition",
    prior=1.0,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[("totl = 0\nprint(total, total)", "total = 0\nprint(total, total)")],
)
def rename_definition(site: Site) -> Iterator[Replacement]:
    """Rename an unused variable or function to the undefined name that was meant to refer to it."""
    if not (uses := get_undefined_uses(site)):
        return
    name, is_attribute = get_identifier(site), type(site.node) is cst.Attribute
    variables = site.variable.scope.attributes if site.variable and is_attribute else site.scope.function.own
    for variable in islice(variables.values(), _MAX_COMPARED_VARIABLES):
        binding, role = variable.binding_site, variable.role
        if not binding or variable.reads or len(variable.writes) != 1 or role is Role.IMPORT or variable.name == name:
            continue
        # External callers may depend on the name of a function or a parameter.
        is_public = role is Role.PARAMETER or (role is Role.FUNCTION and variable.scope is not site.scope)
        similarity = compute_name_similarity(name, variable.name)
        score = similarity * (1.0 if len(uses) > 1 else 0.8)
        if role is Role.FUNCTION:
            score *= similarity > 0.8
        elif variable.name != "_" and (variable.name != "self" or score):
            score = max(score, 0.7 if len(uses) > 1 else 0.3)
        if score and not _has_name_conflict(binding, name):
            plausibility = score * (0.95 if is_public else 1.15)
            yield Replacement(name, plausibility, at=(binding.end - len(variable.name), binding.end))


def _has_name_conflict(binding: Site, name: str) -> bool:
    """Return whether `name` is a parameter, or is declared `global` or `nonlocal`, in the scope of `binding`."""
    variable = binding.scope.own.get(name)
    return name in binding.scope.declarations or (variable is not None and variable.role is Role.PARAMETER)


@operator(
    cst.Name,
    name="add_loop",
    prior=0.8,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[("rows = [[1]]\nprint(row[0])\n", "rows = [[1]]\nfor row in rows:\n    print(row[0])\n")],
)
def add_loop(site: Site) -> Iterator[Replacement]:
    """Wrap the statements that use an undefined name in a `for` loop that binds it."""
    uses, code = get_undefined_uses(site), site.code
    if not uses or site.field == "func" or not site.is_value:
        return
    uses_end = uses[-1].end
    statements = (
        ancestor for ancestor in site.iter_ancestors() if ancestor.is_child_of((cst.IndentedBlock, cst.Module), "body")
    )
    first = next((statement for statement in statements if statement.parent and statement.parent.end >= uses_end), None)
    if first is None or first.parent is None or type(first.node) in (cst.FunctionDef, cst.ClassDef):
        return
    last = next((statement for statement in first.parent.children if statement.end >= uses_end), first)
    start, end = code.rfind("\n", 0, first.start) + 1, code.find("\n", last.end - 1) % (len(code) + 1)
    body, indent = code[start:end], code[start : first.start]
    if len(body) > _MAX_LOOP_CHARS or re.search(r"\b(?:return|import|global|nonlocal)\b|'{3}|\"{3}|\f", body):
        return
    indented_body = re.sub(r"(?m)^(?=.)", "\t" if "\t" in indent else "    ", body)
    is_index = any(use.is_child_of(cst.Index) for use in uses)
    for variable in find_available_variables(first)[:_MAX_ITERABLES]:
        if variable.name == "self" or variable.kind not in MAYBE_COLLECTION | MAYBE_NUMBER:
            continue
        if variable.kind is Kind.NUMBER:
            iterable = f"range({variable.name})"
        else:
            iterable = f"range(len({variable.name}))" if is_index else variable.name
        is_plural = variable.name in (site.text + "s", site.text + "es")
        plausibility = 1.25 if is_plural else 0.6 if is_index else 0.25
        yield Replacement(f"{indent}for {site.text} in {iterable}:\n{indented_body}", plausibility, at=(start, end))
