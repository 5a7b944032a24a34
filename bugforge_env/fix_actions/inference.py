"""Infer the kind of every variable and expression heuristically, from literals, annotations and usage."""

from collections.abc import Callable

import libcst as cst

from bugforge_env.fix_actions.kinds import COLLECTION_KINDS, KIND_SIMILARITY, Kind
from bugforge_env.fix_actions.site import Role, Site, Variable
from bugforge_env.fix_actions.site_queries import get_callee_name, get_enclosing_call, get_operator_text, is_negation


def _index_kinds_by_name(names_by_kind: dict[Kind, str]) -> dict[str, Kind]:
    return {name: kind for kind, names in names_by_kind.items() for name in names.split()}


_KIND_BY_ANNOTATION = _index_kinds_by_name(
    {
        Kind.NUMBER: "int float complex",
        Kind.BOOL: "bool",
        Kind.STRING: "str",
        Kind.LIST: "list List deque Deque",
        Kind.TUPLE: "tuple Tuple",
        Kind.DICT: "dict Dict Mapping defaultdict Counter",
        Kind.SET: "set Set frozenset",
        Kind.COLLECTION: "Sequence Iterable Collection",
        Kind.FUNCTION: "Callable",
    }
)
_RETURN_KINDS = _index_kinds_by_name(
    {
        Kind.NUMBER: "len int float abs sum round ord pow count index find rfind sqrt floor ceil gcd log factorial",
        Kind.BOOL: "bool any all isinstance startswith endswith isdigit isalpha isalnum isupper islower isspace",
        Kind.STRING: "str chr bin hex oct repr format join lower upper strip lstrip rstrip replace swapcase title",
        Kind.LIST: "list sorted split splitlines deque",
        Kind.TUPLE: "tuple divmod",
        Kind.DICT: "dict defaultdict Counter OrderedDict",
        Kind.SET: "set frozenset",
        Kind.COLLECTION: "range enumerate zip map filter reversed keys values items",
    }
)
_RECEIVER_KINDS = _index_kinds_by_name(
    {
        Kind.STRING: "lower upper strip lstrip rstrip split splitlines join replace startswith endswith find swapcase "
        "isdigit isalpha isalnum isupper islower isspace",
        Kind.LIST: "append extend insert sort reverse popleft appendleft",
        Kind.DICT: "keys values items get setdefault",
        Kind.SET: "add discard union intersection difference",
        Kind.COLLECTION: "count index pop remove",
    }
)
_ARGUMENT_KINDS = _index_kinds_by_name(
    {
        Kind.NUMBER: "range abs chr bin hex round sqrt floor ceil divmod gcd",
        Kind.STRING: "ord",
        Kind.COLLECTION: "len sorted list set tuple reversed zip any all join",
    }
)
_KIND_BY_NODE_TYPE: dict[type, Kind] = {
    **dict.fromkeys((cst.Integer, cst.Float, cst.Imaginary), Kind.NUMBER),
    **dict.fromkeys((cst.SimpleString, cst.FormattedString, cst.ConcatenatedString), Kind.STRING),
    **dict.fromkeys((cst.List, cst.ListComp), Kind.LIST),
    **dict.fromkeys((cst.Dict, cst.DictComp), Kind.DICT),
    **dict.fromkeys((cst.Set, cst.SetComp), Kind.SET),
    cst.Tuple: Kind.TUPLE,
    cst.GeneratorExp: Kind.COLLECTION,
    cst.Comparison: Kind.BOOL,
    cst.Lambda: Kind.FUNCTION,
}
_KIND_BY_CONSTANT = {"True": Kind.BOOL, "False": Kind.BOOL, "None": Kind.NONE}
_NUMERIC_OPERATORS = frozenset({"-", "/", "//", "%", "**", "<<", ">>", "-=", "/=", "//=", "%=", "**=", "<<=", ">>="})
_IMPRECISE_KINDS = (Kind.UNKNOWN, Kind.COLLECTION, Kind.NONE)


def infer_kinds(sites: list[Site]) -> None:
    """Set `kind` on `sites` and on their variables. Names must already be bound."""
    for site in sites:
        if variable := site.variable:
            if declared_kind := _get_declared_kind(site, variable):
                variable.kind = declared_kind
            elif variable.kind in _IMPRECISE_KINDS and (usage_kind := _infer_kind_from_usage(site)) is not Kind.UNKNOWN:
                variable.kind = usage_kind
    # Visit inner expressions before outer ones, in source order, so that kinds propagate through assignments.
    for site in sorted((site for site in reversed(sites) if site.is_value), key=lambda site: site.end):
        node_type = type(site.node)
        site.kind = (
            _INFERENCE_RULES[node_type](site)
            if node_type in _INFERENCE_RULES
            else _KIND_BY_NODE_TYPE.get(node_type, Kind.UNKNOWN)
        )
        if site.field in ("value", "iter", "default"):
            _propagate_to_targets(site)
    for site in sites:
        if site.variable and (site.is_target or site.kind is Kind.UNKNOWN):
            site.kind = site.variable.kind


def infer_expected_kind(site: Site) -> Kind:
    """Return the kind that the context of the expression `site` requires."""
    parent = site.parent
    if parent is None:
        return Kind.UNKNOWN
    node = parent.node
    if type(node) is cst.Arg:
        call = get_enclosing_call(site)
        return _ARGUMENT_KINDS.get(get_callee_name(call), Kind.UNKNOWN) if call else Kind.UNKNOWN
    if type(node) is cst.Attribute:
        return _RECEIVER_KINDS.get(node.attr.value, Kind.UNKNOWN) if parent.field == "func" else Kind.UNKNOWN
    if type(node) is cst.BinaryOperation or type(node) is cst.AugAssign:
        is_string_formatting = type(parent.children[0].node) is cst.SimpleString
        return (
            Kind.NUMBER
            if get_operator_text(parent) in _NUMERIC_OPERATORS and not is_string_formatting
            else Kind.UNKNOWN
        )
    if type(node) is cst.Slice or (type(node) is cst.UnaryOperation and not is_negation(parent)):
        return Kind.NUMBER
    if site.field == "iter" or type(node) is cst.Subscript:
        return Kind.COLLECTION
    if type(node) is cst.ComparisonTarget and type(node.operator) in (cst.In, cst.NotIn):
        return Kind.COLLECTION
    return Kind.FUNCTION if site.field == "func" else Kind.UNKNOWN


def _get_declared_kind(site: Site, variable: Variable) -> Kind | None:
    if variable.role is Role.FUNCTION:
        return Kind.FUNCTION
    declaration = site.parent.node if site.is_target and site.parent else None
    if (type(declaration) is cst.Param or type(declaration) is cst.AnnAssign) and declaration.annotation:
        annotation = declaration.annotation.annotation
        base_type = annotation.value if type(annotation) is cst.Subscript else annotation
        return _KIND_BY_ANNOTATION.get(base_type.value) if type(base_type) is cst.Name else None
    return None


def _infer_kind_from_usage(site: Site) -> Kind:
    """Return the kind that the context of `site` requires, or that of a literal it is added to or compared with."""
    kind, parent = infer_expected_kind(site), site.parent
    if kind is not Kind.UNKNOWN or parent is None:
        return kind
    node = parent.node
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add:
        return _KIND_BY_NODE_TYPE.get(type(node.right if site.field == "left" else node.left), kind)
    if type(node) is cst.Comparison and type(node.comparisons[0].operator) not in (cst.In, cst.NotIn):
        return _KIND_BY_NODE_TYPE.get(type(node.comparisons[0].comparator), kind)
    return kind


def _propagate_to_targets(value: Site) -> None:
    parent = value.parent
    if parent is None:
        return
    parent_type = type(parent.node)
    if parent_type is cst.Assign:
        for target in parent.all("targets"):
            _propagate_assignment(target["target"], value)
    elif parent_type in (cst.AnnAssign, cst.NamedExpr, cst.Param):
        _propagate_assignment(parent.children[0], value)
    elif value.field == "iter":
        target, function_name = parent["target"], get_callee_name(value)
        if function_name == "enumerate" and type(target.node) is cst.Tuple and target.children:
            _update_variable_kind(target.children[0]["value"], Kind.NUMBER)
        elif function_name == "range" or value.kind is Kind.STRING:
            _update_variable_kind(target, Kind.NUMBER if function_name == "range" else Kind.STRING)


def _propagate_assignment(target: Site, value: Site) -> None:
    if type(target.node) is cst.Tuple and type(value.node) is cst.Tuple:
        for target_element, value_element in zip(target.children, value.children, strict=False):
            _propagate_assignment(target_element["value"], value_element["value"])
    else:
        _update_variable_kind(target, value.kind)


def _update_variable_kind(target: Site, kind: Kind) -> None:
    """Merge `kind` into the kind of the variable that `target` assigns. Incompatible kinds merge to `UNKNOWN`."""
    variable = target.variable
    if variable is None or kind in (Kind.UNKNOWN, Kind.NONE):
        return
    if kind is Kind.COLLECTION and variable.kind in COLLECTION_KINDS:
        return
    if target is variable.binding_site or variable.kind in _IMPRECISE_KINDS:
        variable.kind = kind
    elif KIND_SIMILARITY[variable.kind][kind] == 0:
        variable.kind = Kind.UNKNOWN


def _infer_name_kind(site: Site) -> Kind:
    return site.variable.kind if site.variable else _KIND_BY_CONSTANT.get(site.text, Kind.UNKNOWN)


def _infer_call_kind(site: Site) -> Kind:
    function_name = get_callee_name(site)
    if function_name in ("min", "max") and len(site.children) > 2:
        return _get_first_known_kind(*(argument["value"] for argument in site.all("args")))
    return _RETURN_KINDS.get(function_name, Kind.UNKNOWN)


def _infer_binary_kind(site: Site) -> Kind:
    left, right, symbol = site["left"], site["right"], get_operator_text(site)
    if left.kind in COLLECTION_KINDS:
        return left.kind
    if right.kind in COLLECTION_KINDS:
        return right.kind
    return Kind.NUMBER if symbol in _NUMERIC_OPERATORS else _get_first_known_kind(left, right)


def _infer_subscript_kind(site: Site) -> Kind:
    base_kind = site["value"].kind
    if type(site["slice"]["slice"].node) is cst.Slice:
        return base_kind if base_kind in COLLECTION_KINDS else Kind.COLLECTION
    return base_kind if base_kind is Kind.STRING else Kind.UNKNOWN


def _get_first_known_kind(*sites: Site) -> Kind:
    return next((site.kind for site in sites if site.kind not in (Kind.UNKNOWN, Kind.NONE)), Kind.UNKNOWN)


_INFERENCE_RULES: dict[type, Callable[[Site], Kind]] = {
    cst.Name: _infer_name_kind,
    cst.Attribute: _infer_name_kind,
    cst.Call: _infer_call_kind,
    cst.BinaryOperation: _infer_binary_kind,
    cst.Subscript: _infer_subscript_kind,
    cst.UnaryOperation: lambda site: Kind.BOOL if is_negation(site) else Kind.NUMBER,
    cst.BooleanOperation: lambda site: _get_first_known_kind(site["right"], site["left"]),
    cst.IfExp: lambda site: _get_first_known_kind(site["body"], site["orelse"]),
}
