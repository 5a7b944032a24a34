"""Code and tests in the newest syntax of the Python that runs them."""

import ast
import builtins
import sys

import pytest

from bugforge_env import fix, run_tests
from bugforge_env.analysis.names import NameUsage
from bugforge_env.fix_actions import propose

MAX_RUNS = 200


def make_case(min_minor_version, name, *values):
    """Return a test case that is skipped before Python 3.`min_minor_version`."""
    mark = pytest.mark.skipif(
        sys.version_info < (3, min_minor_version), reason=f"syntax of Python 3.{min_minor_version}"
    )
    return pytest.param(*values, id=name, marks=mark)


MATCH = """\
def size(shape):
    match shape:
        case {"side": side, **rest} if not rest:
            return side * side
        case [width, *heights]:
            return width * sum(heights)
        case str() as name:
            return len(name)
"""
EXCEPTION_GROUPS = """\
def faults(errors):
    count = 0
    try:
        raise ExceptionGroup("all", errors)
    except* ValueError as group:
        count += len(group.exceptions)
    except* KeyError:
        pass
    return count
"""
GENERIC_CLASS = """\
class Stack[T: (int, str), *Ts, **P]:
    def __init__(self, items: list[T]):
        self.items = items

    def top[U](self, default: U) -> T | U:
        return self.items[-1] if self.items else default
"""
TYPE_ALIAS = """\
type Pair[T] = tuple[T, T]
type Row = list[Later]


def spread(pair: Pair[int]) -> int:
    type Gap = int
    low, high = pair
    gap: Gap = high - low
    return gap
"""
NESTED_QUOTES = """\
def label(row):
    return f"{row["name"]}: {"\\n".join(f"{n * 2:>{row["width"]}}" for n in row["marks"])}{
        ""  # the end
    }"
"""
TYPE_DEFAULTS = """\
type Many[T = int, *Ts = *tuple[int, ...]] = list[T]


def middle[T = int, **P = [int]](items: Many[T]) -> T:
    return items[len(items) // 2]
"""
TEMPLATE_STRING = """\
def parts(name, count):
    template = t"{name}: {count}"
    return len(template.values) + count
"""
UNPARENTHESIZED_EXCEPT = """\
def number(text: Later) -> Later:
    try:
        return int(text) * 2
    except ValueError, TypeError:
        return -1
"""
LAZY_IMPORT = """\
lazy import math


def roots(rows):
    flat = [*row for row in rows]
    return sum(math.isqrt(n) for n in flat) + len(flat)
"""
PROGRAMS = {
    "match": (11, MATCH, "assert size({'side': 3}) == 9\nassert size([2, 3, 4]) == 14\nassert size([3, 1]) == 3\nassert size('ab') == 2"),
    "groups": (11, EXCEPTION_GROUPS, "assert faults([ValueError(), ValueError(), KeyError()]) == 2\nassert faults([ValueError()]) == 1"),
    "generic": (12, GENERIC_CLASS, "assert Stack([1, 2, 3]).top(0) == 3\nassert Stack([4, 5]).top(0) == 5\nassert Stack([]).top(7) == 7"),
    "alias": (12, TYPE_ALIAS, "assert spread((2, 7)) == 5\nassert spread((3, 4)) == 1"),
    "quotes": (12, NESTED_QUOTES, "assert label({'name': 'a', 'width': 2, 'marks': [3, 5]}) == 'a:  6\\n10'"),
    "defaults": (13, TYPE_DEFAULTS, "assert middle([1, 2, 3]) == 2\nassert middle([1, 2, 3, 4, 5]) == 3\nassert middle([6]) == 6"),
    "template": (14, TEMPLATE_STRING, "assert parts('a', 3) == 5\nassert parts('b', 7) == 9"),
    "bare": (14, UNPARENTHESIZED_EXCEPT, "assert number('3') == 6\nassert number('5') == 10\nassert number(None) == number('x') == -1"),
    "lazy": (15, LAZY_IMPORT, "assert roots([[4], [9, 16]]) == 12\nassert roots([[25]]) == 6"),
}  # fmt: skip
BUGS = [
    ("match", "width * sum", "width + sum"),
    ("match", "sum(heights)", "sum(heigths)"),
    ("match", "as name:", "as name"),
    ("match", "width, *heights", "width *heights"),
    ("match", "side, **rest", "side **rest"),
    ("groups", "count +=", "count -="),
    ("groups", "group.exc", "gruop.exc"),
    ("groups", "KeyError:", "KeyError"),
    ("generic", "[-1]", "[0]"),
    ("generic", "T | U:", "T | U"),
    ("generic", "**P]:", "**P]"),
    ("generic", "else default", "else defualt"),
    ("generic", "(self, default", "(default"),
    ("alias", "high - low", "high + low"),
    ("alias", "return gap", "return gpa"),
    ("alias", "-> int:", "-> int"),
    ("quotes", "n * 2", "n + 2"),
    ("quotes", "in row[", "in rwo["),
    ("quotes", "(row):", "(row)"),
    ("defaults", "// 2", "% 2"),
    ("defaults", "len(items)", "len(items"),
    ("defaults", "-> T:", "-> T"),
    ("template", "+ count", "- count"),
    ("template", "(template.", "(tempalte."),
    ("template", "count):", "count)"),
    ("bare", "* 2", "+ 2"),
    ("bare", "int(text)", "int(txet)"),
    ("bare", "TypeError:", "TypeError"),
    ("lazy", "+ len", "- len"),
    ("lazy", "in flat)", "in falt)"),
    ("lazy", "(rows):", "(rows)"),
]


@pytest.mark.parametrize(
    ("name", "correct_text", "buggy_text"),
    [make_case(PROGRAMS[bug[0]][0], f"{bug[0]}: {bug[2]}", *bug) for bug in BUGS],
)
def test_fix_repairs_a_bug_in_new_syntax(name, correct_text, buggy_text):
    _, code, tests = PROGRAMS[name]
    repair = fix(code.replace(correct_text, buggy_text), tests, "heuristic", seconds=300, max_runs=MAX_RUNS)
    assert (repair.status, repair.code) == ("fixed", code)


@pytest.mark.parametrize(
    "code", [make_case(min_minor_version, name, code) for name, (min_minor_version, code, _) in PROGRAMS.items()]
)
def test_every_edit_of_new_syntax_compiles(code):
    edited_programs = [proposal.edit.apply(code) for proposal in propose(code)]
    assert edited_programs
    for text in edited_programs:
        compile(text, "<bugforge>", "exec")


@pytest.mark.parametrize(
    "code",
    [
        make_case(11, "match", MATCH),
        make_case(11, "groups", EXCEPTION_GROUPS),
        make_case(12, "parameters", "class Box[T]:\n    def kinds[*Ts](self):\n        return T, Ts\n"),
        make_case(12, "alias", "type Count = int\ndef make(text):\n    return Count.__value__(text)\n"),
    ],
)
def test_names_bound_by_new_syntax_are_not_undefined(code):
    assert not propose(code, ["respell_name", "replace_undefined", "drop_undefined"])
    assert NameUsage.from_trees([ast.parse(code)]).free <= set(dir(builtins))


MATCH_CAPTURES = "match [1, {'a': 2}]:\n    case [first, {**rest}, *others]:\n        pass\n"
EXCEPT_STAR_TEST = (
    "def test_it():\n    try:\n        assert f(1) == 2\n    except* KeyError as group:\n        print(group)\n"
)


@pytest.mark.parametrize(
    "tests",
    [
        make_case(11, "match", f"{MATCH_CAPTURES}assert f(first) == rest['a'] + len(others)"),
        make_case(11, "groups", EXCEPT_STAR_TEST),
        make_case(12, "generic", "def same[T](x: T) -> T:\n    return x\nassert same(f(1)) == 2"),
        make_case(12, "alias", "type Count = int\nassert Count.__value__(f(1)) == 2"),
        make_case(12, "quotes", """assert f"{f({"a": 1}["a"])}" == "2\""""),
        make_case(13, "defaults", "def test_it[T = int]():\n    assert f(T.__default__(1)) == 2"),
    ],
)
def test_tests_in_new_syntax_fail_the_bug_and_validate_its_fix(tests):
    code = "def f(x):\n    return x - 1\n"
    assert [outcome.status for outcome in run_tests(code, tests).outcomes] == ["failed"]
    assert fix(code, tests, "heuristic", seconds=300, max_runs=MAX_RUNS).status == "fixed"
