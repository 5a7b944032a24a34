import ast
from random import Random

import pytest

from bugforge_env.dataset.generation.mutation_operators import MUTATION_OPERATORS
from bugforge_env.fix_actions import OPERATORS, Tag, propose
from bugforge_env.fix_actions.analysis import analyze_code
from bugforge_env.fix_actions.splice import build_splice

SYNTHESIS_OPERATORS = [name for name, entry in OPERATORS.items() if entry.is_synthesis]
STATEMENT_OPERATORS = [
    *SYNTHESIS_OPERATORS,
    *(name for name, entry in OPERATORS.items() if entry.tags == {Tag.REPAIR_ONLY}),
]
CORRECT_PROGRAM = """\
def longest_run(readings: list, floor: int):
    if not readings:
        return 0
    best = 0
    run = 0
    for reading in sorted(readings):
        if reading > floor and reading > 0:
            run += 1
        else:
            run = 0
        best = max(best, run)
    return best


def first_gap(taken: list):
    taken.sort()
    for i in range(len(taken)):
        if taken[i] != i:
            return i
    return len(taken)
"""
SIMPLE_STATEMENTS = (
    *("b = a + 1", "c.append(b)  # kept", "a -= 1", "return c[a]", "print(b)", "pass", "b = c.sort()", "a = 1; b = 2"),
    *('b = """one\n  two"""', "c = [a,\n  b]", "yield a", "return", "n += 1", "# own line\n{indent}b = a"),
)


def generate_block(rng, indent, indent_unit, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        if depth and rng.random() < 0.5:
            header = rng.choice(["if a < b", "if c[0] == 1 or 2", "for i in c", "while a", "try", "with c"])
            is_loop = header.startswith(("for", "while"))
            lines += [
                f"{indent}{header}:",
                *generate_block(rng, indent + indent_unit, indent_unit, depth - 1, in_loop or is_loop),
            ]
            clauses = {"if": ["elif b", "else"], "try": ["except E", "else"], "with": []}.get(
                header.split()[0], ["else"]
            )
            for clause in clauses:
                if clause == "except E" or rng.random() < 0.4:
                    lines += [f"{indent}{clause}:", *generate_block(rng, indent + indent_unit, indent_unit, 0, in_loop)]
        else:
            lines.append(indent + rng.choice(SIMPLE_STATEMENTS + ("break", "continue") * in_loop).format(indent=indent))
    return lines


def generate_function(seed):
    rng = Random(seed)
    indent_unit = rng.choice(["    ", "  ", "\t"])
    lines = [
        "def f(a, b, c: list):",
        f"{indent_unit}global n",
        *generate_block(rng, indent_unit, indent_unit, 2, False),
    ]
    return "\n".join(lines) + rng.choice(["", "\n"])


def apply_mutation_operators(code):
    analysis = analyze_code(code)
    splices = [
        build_splice(site, replacement, analysis)
        for rule in MUTATION_OPERATORS
        for site in analysis.sites
        for replacement in rule(site)
    ]
    return [code[:start] + new + code[end:] for start, end, new in filter(None, splices)]


def find_multiline_strings(tree):
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and "two" in str(node.value)}


def apply_proposals_by_weight(code, names):
    proposals = sorted(propose(code, names), key=lambda proposal: -proposal.weight)
    return [proposal.edit.apply(code) for proposal in proposals]


@pytest.mark.parametrize("seed", range(16))
def test_edits_of_random_statements_compile_and_keep_strings_and_comments(seed):
    code = generate_function(seed)
    proposals = propose(code, STATEMENT_OPERATORS)
    assert proposals
    for edit, _, weight in proposals:
        edited = edit.apply(code)
        compile(edited, "<bugforge>", "exec")
        assert 0 < weight <= 1
        assert edited.count("#") == code.count("#"), edit
        if '"""' in edit.new:
            assert find_multiline_strings(ast.parse(edited)) <= {"one\n  two"}, edit


def test_mutants_of_random_statements_compile():
    mutants = [mutant for seed in range(24) for mutant in apply_mutation_operators(generate_function(seed))]
    assert mutants
    for mutant in mutants:
        compile(mutant, "<bugforge>", "exec")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    if not readings:\n        return 0\n", ""),
        (" and reading > 0", ""),
        ("        else:\n            run = 0\n", ""),
        ("        best = max(best, run)\n", ""),
        ("        best = max(best, run)\n", "    best = max(best, run)\n"),
        ("sorted(readings)", "readings"),
        ("    taken.sort()\n", ""),
        ("    taken.sort()\n", "    taken = taken.sort()\n"),
        ("    return len(taken)\n", ""),
        ("    return len(taken)\n", "        else:\n            return len(taken)\n"),
        ("    return best\n", "    print(best)\n"),
    ],
)
def test_fix_for_a_statement_bug_ranks_in_the_top_quarter(old, new):
    ranked = apply_proposals_by_weight(CORRECT_PROGRAM.replace(old, new), [*STATEMENT_OPERATORS, "add_conversion"])
    assert CORRECT_PROGRAM in ranked[: len(ranked) // 4]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    if not readings:\n        return 0\n", ""),
        ("        else:\n            run = 0\n", ""),
        ("sorted(readings)", "readings"),
        ("taken.sort()", "sorted(taken)"),
        ("return best", "print(best)"),
        ("    return len(taken)\n", ""),
        ("    return len(taken)\n", "        else:\n            return len(taken)\n"),
        (
            "    run = 0\n    for reading in sorted(readings):\n",
            "    for reading in sorted(readings):\n        run = 0\n",
        ),
    ],
)
def test_mutation_operators_delete_or_misplace_statements(old, new):
    assert CORRECT_PROGRAM.replace(old, new) in apply_mutation_operators(CORRECT_PROGRAM)


def test_edits_preserve_assertions_and_the_main_guard():
    tests = '\n\nif __name__ == "__main__":\n    a = 1\n    assert f(a) == a\n    a += 1\n    assert f(a) == a\n'
    edited_programs = apply_proposals_by_weight("def f(a):\n    return a" + tests, STATEMENT_OPERATORS)
    assert edited_programs
    for edited in edited_programs:
        assert edited.count("\n    assert f(a) == a\n") == 2
        assert '\nif __name__ == "__main__":\n' in edited


def test_synthesis_edit_count_and_length_are_linear_in_program_size():
    def measure_edits(loop_count):
        loop = "    for i in a:\n        if i > b:\n            b += a[i]\n"
        proposals = propose("def f(a, b):\n" + loop * loop_count, SYNTHESIS_OPERATORS)
        return len(proposals), sum(len(proposal.edit.old) + len(proposal.edit.new) for proposal in proposals)

    (small_count, small_length), (large_count, large_length) = measure_edits(14), measure_edits(28)
    assert large_count < 2.2 * small_count
    assert large_length < 2.5 * small_length


def test_synthesis_edit_count_is_bounded_for_a_short_function():
    assert 1000 < len(propose(CORRECT_PROGRAM.partition("\n\n")[0], SYNTHESIS_OPERATORS)) < 2500
