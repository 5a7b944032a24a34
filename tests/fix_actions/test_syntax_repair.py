import ast
from random import Random

import pytest

from bugforge_env.dataset.generation.mutants import apply_mutations
from bugforge_env.dataset.generation.typos import SYNTAX_ERROR, UNDEFINED_NAME, draw_typos
from bugforge_env.dataset.program_files import read_programs
from bugforge_env.dataset.registry import BUILTIN_DIRECTORY
from bugforge_env.env.features.program_edits import get_program_edits
from bugforge_env.fix_actions import CLASSIC, OPERATORS, propose
from bugforge_env.fix_actions.registry import Tag
from bugforge_env.fix_actions.syntax_repair import search
from bugforge_env.fix_actions.syntax_repair.fault import find_syntax_fault

OPERATOR_NAMES = tuple(name for name, operator in OPERATORS.items() if Tag.SYNTAX_REPAIR in operator.tags)
PROGRAMS = [program.code for program in read_programs(BUILTIN_DIRECTORY / "programs")]
CORRUPTIONS = [*"()[]{}'\"\\#:=\n\t\f é“", '"""', "/*", " if "]
CORRECT_CODE = (
    "def count(xs):\n    n = 0\n    for x in xs:\n        if x == len(xs):\n            n += 1\n    return n\n"
)


def rank_repairs(code):
    proposals = sorted(propose(code, OPERATOR_NAMES), key=lambda proposal: -proposal.weight)
    return [proposal.edit.apply(code) for proposal in proposals]


def dump_tree(code):
    return None if find_syntax_fault(code) else ast.dump(ast.parse(code))


@pytest.mark.parametrize(
    "replacements",
    [
        {"xs:\n": "xs\n"},
        {"len(xs)": "len(xs"},
        {"len(xs)": "len(xs]"},
        {"==": "="},
        {"    return": "return"},
        {"    n = 0": "n = 0"},
        {"n += 1": "n++"},
        {"return": "retrun"},
        {"def": "function"},
        {"    for": "    # for"},
        {"return n": "return n'"},
        {"    n = 0": "\tn = 0"},
        {"    n = 0": "    int n = 0"},
        {"count(xs):": "count(xs)", "==": "=", "len(xs)": "len(xs", "return": "Return"},
        {"in xs": "in xz"},
        {"    n = 0\n": ""},
        {"    n = 0": "    # n = 0"},
        {"len(xs)": "xs.length"},
        {"len(xs)": "length(xs)"},
        {"    return": "    console.log(n);\n    return"},
    ],
    ids=lambda replacements: repr(list(replacements.values())),
)
def test_top_ranked_edit_restores_the_program(replacements):
    code = CORRECT_CODE
    for old, new in replacements.items():
        code = code.replace(old, new)
    assert rank_repairs(code)[0] == CORRECT_CODE


@pytest.mark.parametrize(
    ("broken_code", "expected_code"),
    [
        ("def f(a):\n    return len(a - 1\n", "def f(a):\n    return len(a) - 1\n"),
        ("def f(a) {\n    if (a) {\n        g()\n    }\n}\n", "def f(a):\n    if (a):\n        g()\n"),
        ("for (int i = 0; i < 9; i++):\n    print i\n", "for i in range(0, 9):\n    print(i)\n"),
        ("x = [\n    1,\n    2\nprint(x)\n", "x = [\n    1,\n    2]\nprint(x)\n"),
        (
            'def f():\n    """One.\n    g()\ndef g():\n    """Two."""\n',
            'def f():\n    """One."""\n    g()\ndef g():\n    """Two."""\n',
        ),
        ('"""Doc."""\nprint(sqrt(2))\n', '"""Doc."""\nfrom math import sqrt\nprint(sqrt(2))\n'),
    ],
)
def test_top_ranked_edit_repairs_multiline_and_foreign_syntax(broken_code, expected_code):
    assert rank_repairs(broken_code)[0] == expected_code


@pytest.mark.parametrize(
    ("bug_type", "min_recall", "min_top_1_accuracy"), [(SYNTAX_ERROR, 0.88, 0.75), (UNDEFINED_NAME, 0.75, 0.55)]
)
def test_injected_typos_are_repaired_at_the_minimum_rates(bug_type, min_recall, min_top_1_accuracy):
    rng, ranks = Random(1), []
    for code in rng.sample(PROGRAMS, 60):
        typo = next(typo for kind, typo in draw_typos(code, rng) if kind == bug_type)
        trees, expected_tree = list(map(dump_tree, rank_repairs(apply_mutations(code, [typo])))), dump_tree(code)
        assert None not in trees
        ranks.append(trees.index(expected_tree) if expected_tree in trees else None)
    assert len(ranks) - ranks.count(None) >= min_recall * len(ranks)
    assert ranks.count(0) >= min_top_1_accuracy * len(ranks)


def test_correct_programs_get_no_proposals():
    assert [code for code in Random(0).sample(PROGRAMS, 40) if propose(code, OPERATOR_NAMES)] == []


def test_unknown_star_import_disables_undefined_name_repair():
    assert propose("from shapes import *\nprint(area)\n", OPERATOR_NAMES) == []
    assert propose("from math import *\nprint(sqrt(2))\n", OPERATOR_NAMES) == []
    assert propose("from math import *\nprint(area)\n", OPERATOR_NAMES)


@pytest.mark.parametrize("seed", range(20))
def test_proposals_for_corrupted_code_are_distinct_and_well_formed(seed):
    rng = Random(seed)
    code = rng.choice(PROGRAMS)
    while not find_syntax_fault(code):
        for _ in range(rng.randint(1, 4)):
            offset = rng.randrange(len(code))
            code = code[:offset] + rng.choice(CORRUPTIONS) + code[offset + rng.randrange(9) :]
    proposals = propose(code)
    assert len({code, *(edit.apply(code) for edit, _, _ in proposals)}) == len(proposals) + 1 <= 17
    for edit, _, weight in proposals:
        assert code[edit.start : edit.end] == edit.old
        assert edit.line == code.count("\n", 0, edit.start) + 1
        assert "\n" not in edit.describe()
        assert 0 < weight <= 1


def test_long_file_gets_partial_repair_within_compile_budget(monkeypatch):
    compiled_programs = []
    monkeypatch.setattr(
        search, "find_syntax_fault", lambda code: compiled_programs.append(code) or find_syntax_fault(code)
    )
    code = "x = 1\n" + CORRECT_CODE.replace("xs:\n", "xs\n") * 2000
    best_proposal = max(propose(code), key=lambda proposal: proposal.weight)
    assert len(compiled_programs) < 10
    assert best_proposal.weight < 0.5
    assert find_syntax_fault(best_proposal.edit.apply(code)).line_number > find_syntax_fault(code).line_number


def test_only_selected_operators_propose_repairs():
    assert propose("if a\n    f()", CLASSIC) == []
    assert {edit.operator for edit, _, _ in propose("if a\n    f()", ["mend_colon"])} == {"mend_colon"}


def test_candidate_features_cover_syntax_repairs():
    candidates = get_program_edits(CORRECT_CODE.replace("==", "="), OPERATOR_NAMES, tokens=True)
    assert len(candidates.structure) == len(candidates.syntax) == len(candidates.edits) > 1
    assert [statement.first_line for statement in candidates.statements] == [4]
