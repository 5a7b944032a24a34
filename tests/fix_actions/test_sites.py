import pytest

from bugforge_env.fix_actions import Kind, Role, propose
from bugforge_env.fix_actions.analysis import analyze_code

CODE = """\
import math
LIMIT = 3

def outer(words: list[str], scale, text, anything):
    seen = set()
    total, done = 0, False
    for index in range(
        len(words)
    ):
        total += scale - max(
            1, index)
        squares = [n * n for n in seen]
        def inner():
            return total < LIMIT
    return text.lower()
"""


def find_last_site(text, code=CODE):
    return [site for site in analyze_code(code).sites if site.text == text][-1]


def test_site_records_its_position_and_parent():
    site = find_last_site("len(words)")
    assert (site.start, site.line, site.field) == (CODE.index("len(words)"), 8, "value")
    assert type(site.parent.node).__name__ == "Arg"
    assert list(site.iter_ancestors())[-1].parent is None


@pytest.mark.parametrize(
    ("text", "lines", "loop_depth"),
    [("len(words)", (7, 9), 0), ("1", (10, 11), 1), ("n * n", (12, 12), 2), ("total < LIMIT", (14, 14), 0)],
)
def test_site_records_statement_lines_and_loop_depth(text, lines, loop_depth):
    site = find_last_site(text)
    assert (site.lines, site.loop_depth) == (lines, loop_depth)


def test_scope_infers_variable_roles_and_kinds():
    variables = find_last_site("total < LIMIT").scope.variables
    assert {name: (variable.role, variable.kind) for name, variable in variables.items()} == {
        "math": (Role.IMPORT, Kind.UNKNOWN),
        "LIMIT": (Role.GLOBAL, Kind.NUMBER),
        "outer": (Role.FUNCTION, Kind.FUNCTION),
        "words": (Role.PARAMETER, Kind.LIST),
        "scale": (Role.PARAMETER, Kind.NUMBER),
        "text": (Role.PARAMETER, Kind.STRING),
        "anything": (Role.PARAMETER, Kind.UNKNOWN),
        "seen": (Role.LOCAL, Kind.SET),
        "total": (Role.LOCAL, Kind.NUMBER),
        "done": (Role.LOCAL, Kind.BOOL),
        "index": (Role.LOOP, Kind.NUMBER),
        "squares": (Role.LOCAL, Kind.LIST),
        "inner": (Role.FUNCTION, Kind.FUNCTION),
    }


def test_augmented_assignment_is_both_read_and_write():
    total = find_last_site("total").variable
    assert total.writes == [CODE.index("total, done"), CODE.index("total +=")]
    assert total.reads == [CODE.index("total +="), CODE.index("total <")]


def test_comprehension_variable_is_invisible_in_enclosing_function():
    scope = find_last_site("n * n").scope
    assert scope.lookup("n").role is Role.LOOP
    assert scope.function.lookup("n") is None


def test_method_resolves_self_attributes_but_not_class_level_names():
    code = "class A:\n    size = 0\n    def f(self):\n        self.items = []\n        return self.items\n"
    site = find_last_site("self.items", code)
    assert (site.variable.role, site.kind) == (Role.ATTRIBUTE, Kind.LIST)
    assert "size" not in site.scope.variables


def test_global_declaration_skips_a_local_of_an_enclosing_function():
    code = "y = 0\ndef f():\n    x = 1\n    def g():\n        global x\n        x = 2\nprint(x + 1)\n"
    assert propose(code)
    variable = find_last_site("x", code).variable
    assert (variable.role, variable.writes) == (Role.GLOBAL, [code.index("x = 2")])
