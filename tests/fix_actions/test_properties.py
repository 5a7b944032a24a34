import ast
import io
import os
import random
import subprocess
import sys
import tokenize
from pathlib import Path

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from bugforge_env.fix_actions import propose
from bugforge_env.fix_actions.analysis import analyze_code
from bugforge_env.source import split_lines

EDGE_CASES = Path(__file__).with_name("edge_cases.txt").read_text(encoding="utf-8")
DEFINITIONS = [
    "".join(split_lines(EDGE_CASES)[node.lineno - 1 : node.end_lineno])
    for node in ast.parse(EDGE_CASES).body
    if hasattr(node, "body")
]
LOSSY_WHITESPACE_PROGRAMS = [
    "def f(a):\n\f    b = a + 1\n    return b < 2\n",
    "\fx = 1\n\f\nif x < 2:\n  \f  y = x - 1",
    "try:\n    x = 1\nexcept E :\n    x = x + 2\n",
    "if a:\n    b = 1\n  # stray\nc = b - 1 \n   ",
]
EXPRESSION_TEMPLATES = (
    *("{} " + symbol + " {}" for symbol in ("+", "-", "*", "//", "**", "%", "&", "<<", "<", "==", "in", "and", "or")),
    *("{}-{}", "{}<{}", "-{}", "not {}", "({})", "({}  # note\n)", "{} if {} else {}", "(lambda: {})", "(w := {})"),
    *("abs({})", "min({}, {})", "range({}, {})", "sorted({})", "a[{}]", "a[{}:{}]", "({}).lower()", "[{}, {}]"),
    *("({}, {})", "[{} for i in ({}) if ({})]", "f(*{}, k={})", "f'{{({})}}'"),
)
STATEMENT_TEMPLATES = (
    "return {}",
    "c = {}",
    "c += {}",
    "if {}: c = {}",
    "for i in {}: break",
    "while {}:\n        b = {}",
)


def generate_expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(["a", "b", "c", "0", "1", "7", "True", '"s"', "a.x"])
    template = rng.choice(EXPRESSION_TEMPLATES)
    return template.format(*(generate_expression(rng, depth - 1) for _ in range(3)))


def generate_program(seed):
    rng = random.Random(seed)
    while True:
        body = [
            rng.choice(STATEMENT_TEMPLATES).format(generate_expression(rng, 3), generate_expression(rng, 2))
            for _ in range(2)
        ]
        code = "def f(a, b):\n    c = 0\n" + "".join(f"    {line}\n" for line in body)
        try:
            compile(code, "<bugforge>", "exec")
        except SyntaxError:
            continue
        return code


def extract_comments(code):
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    return sorted(token.string for token in tokens if token.type == tokenize.COMMENT)


def assert_edit_invariants(code):
    proposals = propose(code)
    assert proposals
    programs, original_comments = {code}, extract_comments(code)
    for edit, site, weight in proposals:
        edited = edit.apply(code)
        compile(edited, "<bugforge>", "exec")
        assert edited not in programs, edit
        programs.add(edited)
        assert code[edit.start : edit.end] == edit.old
        assert edited == code[: edit.start] + edit.new + code[edit.end :]
        assert edit.line == code.count("\n", 0, edit.start) + 1
        assert "#" not in edit.old or extract_comments(edited) == original_comments, edit
        assert site.lines[0] <= site.line <= site.lines[1]
        assert 0 < weight <= 1
    starts = [proposal.edit.start for proposal in proposals]
    assert starts == sorted(starts)


@pytest.mark.parametrize("code", DEFINITIONS + LOSSY_WHITESPACE_PROGRAMS, ids=lambda code: code.split("\n")[0][:16])
def test_edit_invariants_hold_for_syntax_edge_cases(code):
    assert_edit_invariants(code)


@pytest.mark.parametrize("seed", range(20))
def test_edit_invariants_hold_for_random_programs(seed):
    assert_edit_invariants(generate_program(seed))


def test_positions_agree_with_libcst():
    sites = analyze_code(EDGE_CASES).sites
    expected = MetadataWrapper(sites[0].node, unsafe_skip_copy=True).resolve(PositionProvider)
    for site in sites:
        if site.is_value and not isinstance(site.node, cst.Tuple | cst.GeneratorExp):
            start, end = expected[site.node].start, expected[site.node].end
            assert (site.line, site.start - EDGE_CASES.rfind("\n", 0, site.start) - 1) == (start.line, start.column)
            assert site.end - EDGE_CASES.rfind("\n", 0, site.end) - 1 == end.column


def test_proposals_do_not_depend_on_the_hash_seed():
    code = "".join(definition for definition in DEFINITIONS if not definition.startswith("def brackets"))
    script = (
        "import sys; from bugforge_env.fix_actions import propose;"
        "print(ascii([(edit, weight) for edit, _, weight in propose(sys.argv[1])]))"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    output = subprocess.check_output([sys.executable, "-c", script, code], env=environment, text=True)
    expected = [(edit, weight) for edit, _, weight in propose(code)]
    assert expected
    assert output.strip() == ascii(expected)


@pytest.mark.parametrize(
    "line", ["    v{i} = v{j} + {i}", "    self.a{i} = self.a{j} + 'text {i}'", "    if v0 < {i}: return f(v0, {j})"]
)
def test_edit_count_is_linear_in_program_size(line):
    def count_proposals(line_count):
        lines = "".join(f"    {line.format(i=i + 1, j=i)}\n" for i in range(line_count))
        return len(propose(f"class A:\n    def f(self, v0):\n{lines}"))

    assert count_proposals(70) < 2.2 * count_proposals(35)
