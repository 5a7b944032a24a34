import pickle

import pytest

from bugforge_env.errors import InputError, InvalidSourceError
from bugforge_env.fix_actions import CLASSIC, Edit, propose


def apply_proposals(code, *names):
    return [proposal.edit.apply(code) for proposal in propose(code, names or None)]


def test_edit_has_plain_fields_and_survives_pickling():
    edit = propose("\n\n\nx = a < b\n", CLASSIC)[0].edit
    assert edit == Edit("swap_comparison_operator", "ComparisonTarget", 4, 9, 10, "<", "<=")
    assert edit.describe() == "line 4: `<` became `<=`"
    assert pickle.loads(pickle.dumps(edit)) == edit


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("    if a:\n        f()\n", "", "`if a: f()` was removed"),
        ("", ", -1", "`, -1` was added"),
        ("x" * 99, "y", f"`{'x' * 57}...` became `y`"),
    ],
)
def test_describe_returns_one_truncated_line(old, new, expected):
    assert Edit("name", "Node", 1, 0, len(old), old, new).describe() == f"line 1: {expected}"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a\n\nb", "  a\n\n  b", "lines 1 to 3: the indentation was changed"),
        ("if a\nf()\ng(", "if a:\nf()\ng()", "line 1: `if a` became `if a:`; line 3: `g(` became `g()`"),
        ("a\nb\nc", "a\nc", "line 2: `b` was removed"),
    ],
)
def test_describe_lists_only_changed_lines_of_a_multiline_edit(old, new, expected):
    assert Edit("name", "Module", 1, 0, len(old), old, new).describe() == expected


@pytest.mark.parametrize("code", ["", "# a < b\n"])
def test_code_without_statements_has_no_proposals(code):
    assert propose(code) == []


@pytest.mark.parametrize(
    "code",
    [
        '"""a < b"""',
        "import a.b as c\nfrom d import e",
        "from typing import *\nfrom functools import cache\n@cache(1 + 2)\ndef f(a: List[1 + 2]) -> Literal[0]: pass",
        "assert f(1) == 2",
        "if __name__ == '__main__': pass\nelse: pass",
        "match len:\n    case 1 | 'a' | -2 + 3j: pass",
    ],
)
def test_excluded_constructs_have_no_proposals(code):
    assert propose(code) == []


def test_duplicate_edit_keeps_first_operator_and_highest_weight():
    def find_proposal(names):
        [match] = [proposal for proposal in propose("def f(): return 0", names) if proposal.edit.new == "1"]
        return match

    classic, general = find_proposal(["wrong_return_value"]), find_proposal(["change_number"])
    combined = find_proposal(["change_number", "wrong_return_value"])
    assert general.edit.operator == "change_number"
    assert combined.edit.operator == "wrong_return_value"
    assert combined.weight == general.weight > classic.weight


def test_edits_with_equal_results_are_deduplicated():
    assert apply_proposals("f()\nf()\nf()\n", "drop_statement") == ["f()\nf()\n"]


def test_operators_are_selected_by_name():
    assert propose("a < b", []) == []
    with pytest.raises(InputError, match="unknown operator 'nope'"):
        propose("a < b", ["nope"])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("off_by_one", "range(a << b)", "range((a << b) + 1)"),
        ("off_by_one", "range(a if b else c)", "range((a if b else c) - 1)"),
        ("invert_conditional", "if a or b: pass", "if not (a or b): pass"),
        ("invert_conditional", "if not (a or b): pass", "if a or b: pass"),
        ("swap_variable_reference", "-a ** -b", "-(-b) ** a"),
        ("unwrap_call", "abs(a + b).real", "(a + b).real"),
        ("unwrap_call", "x = abs(a\n  + b)", "x = (a\n  + b)"),
        ("drop_operand", "(a + b) * c", "a * c"),
        ("change_number", "2 ** 0 ** a", "2 ** (-1) ** a"),
        ("toggle_minus", "def f(a): return-a", "def f(a): return a"),
        ("drop_statement", "f()  # why\ng()", "pass  # why\ng()"),
        ("sort_in_reverse", "sorted(a for a in b)", "sorted((a for a in b), reverse=True)"),
        ("swap_comparison_operator", "é = 'ñ'\nf'{é<1}'", "é = 'ñ'\nf'{é<=1}'"),
    ],
)
def test_edit_gets_required_parentheses_and_spaces(name, before, after):
    assert after in apply_proposals(before, name)


@pytest.mark.parametrize(
    ("before", "implausible"),
    [
        ("a == b", "b == a"),
        ("a * b", "b * a"),
        ("max(a, b)", "max(b, a)"),
        ("a + 'x'", "a - 'x'"),
        ("a % 1", "a % 0"),
        ("def f(a):\n    b = a\n    c = b", "def f(a):\n    b = c\n    c = b"),
        ("def f(a: list, i: int): a[i - 1]", "def f(a: list, i: int): a[a - 1]"),
        ("def f(a):\n    [i for i in a]\n    return a", "def f(a):\n    [i for i in a]\n    return i"),
    ],
)
def test_implausible_edits_are_not_proposed(before, implausible):
    assert implausible not in apply_proposals(before)


def test_unused_local_is_the_highest_weighted_return_value():
    code = "def f(xs):\n    total = 0\n    for x in xs:\n        total += x\n    return x\n"
    assert max(propose(code, ["wrong_return_value"]), key=lambda proposal: proposal.weight).edit.new == "total"


def test_swap_own_function_prefers_nearby_definitions_in_a_large_module():
    code = "".join(f"def f{index}(a): pass\n" for index in range(40)) + "f39(0)\n"
    names = {proposal.edit.new for proposal in propose(code, ["swap_own_function"])}
    assert {"f37", "f38"} <= names
    assert "f10" not in names


def test_swap_attribute_prefers_nearby_methods_in_a_large_class():
    methods = "".join(f"    def m{index}(self, a): pass\n" for index in range(40))
    code = f"class A:\n{methods}    def run(self): self.m39(0)\n"
    names = {proposal.edit.new for proposal in propose(code, ["swap_attribute"])}
    assert {"m37", "m38"} <= names
    assert "m10" not in names


@pytest.mark.parametrize(
    "code",
    [
        "x = " + " and ".join(["a"] * 3_000),
        "x = " + " + ".join(["a"] * 30_000),
        "x = (" + "'a'\n" * 3_000 + ")",
        "x = (" + "f'{a}'\n" * 3_000 + ")",
        "x = (" + "t'{a}'\n" * 300 + ")",
        "x = f'{" + " or ".join(["a"] * 3_000) + "}'",
        "x = " + "(" * 100 + "a" + (" or a" * 100 + ")") * 100,
        "x = [a " + "for a in b " * 5_000 + "]",
        "import " + ".".join(["a"] * 3_000),
        "if a: pass\n" + "elif a: pass\n" * 5_000,
        "x = " + "[" * 190 + "]" * 190,
        "x = 1\n" * 100_000,
    ],
    ids=lambda code: code[:14],
)
def test_code_over_the_limits_raises_invalid_source_error(code):
    with pytest.raises(InvalidSourceError, match="limit") as caught:
        propose(code)
    assert caught.value.source_name == "code"


@pytest.mark.parametrize(
    "code",
    [
        "x = " + " and ".join(["a"] * 240),
        "x = " + "a[" * 140 + "0" + "]" * 140,
        "if a: f()\n" + "elif a: f()\n" * 140,
        "x = " + " < ".join(["a"] * 300),
        "x = 0x" + "f" * 5_000 + " + 1",
    ],
    ids=lambda code: code[:14],
)
def test_code_within_the_limits_has_proposals(code):
    assert propose(code)
