import ast
import difflib
import json
from collections import Counter
from dataclasses import replace
from random import Random

import libcst as cst
import pytest

from bugforge_env.dataset import CorrectProgram, check_task, generate_tasks, inject, load_dataset, write_generated_tasks
from bugforge_env.dataset.generation.bug_types import BUG_WEIGHTS
from bugforge_env.dataset.generation.mutant_validation import MutantValidator
from bugforge_env.dataset.generation.mutants import Mutation, apply_mutations
from bugforge_env.dataset.generation.mutation_operators import MUTATION_OPERATORS
from bugforge_env.dataset.generation.mutations import _compute_mutations, find_mutations
from bugforge_env.errors import InputError
from bugforge_env.fix_actions import OPERATORS, Replacement, operator
from bugforge_env.fix_actions.analysis import analyze_code
from bugforge_env.fix_actions.splice import build_splice
from bugforge_env.harness import Limits
from bugforge_env.task import Program

CODE = """\
def climbs(heights, goal):
    gained = 0
    steps = 0
    for i in range(len(heights) - 1):
        rise = max(0, heights[i + 1] - heights[i])
        if rise > 1:
            steps += 1
        gained += rise
    if gained < goal:
        return False
    return steps
"""
TESTS = """\
assert climbs([1, 3, 2, 6], 6) == 2
assert climbs([1, 2, 2, 6], 6) is False
assert climbs([5, 1, 2, 4], 3) == 1
assert climbs([], 1) is False
"""
CLIMBS = CorrectProgram("climbs", CODE, TESTS)
COUNTDOWN = CorrectProgram(
    "countdown",
    "def digits(n):\n    count = 0\n    while n != 0:\n        n //= 10\n        count += 1\n    return count\n",
    "assert digits(0) == 0\nassert digits(1234) == 4",
)


def draw_tasks(program, harness, count, bugs=1):
    rng = Random(0)
    return [inject(program, rng, harness, bugs) for _ in range(count)]


def test_injected_bugs_are_valid_and_cover_every_type_with_none_dominating(harness):
    tasks = draw_tasks(CLIMBS, harness, 500)
    type_counts = Counter(task.bug_types[0] for task in tasks)
    assert set(type_counts) == set(BUG_WEIGHTS)
    assert max(type_counts.values()) < 0.25 * len(tasks)
    for task in tasks[:15]:
        ast.parse(task.program.code)
        check_task(task, harness)


def test_equal_seeds_give_equal_bugs_with_cold_and_warm_cache(harness):
    _compute_mutations.cache_clear()
    assert draw_tasks(CLIMBS, harness, 8, bugs=2) == draw_tasks(CLIMBS, harness, 8, bugs=2)


def test_each_bug_of_a_multi_bug_task_fails_by_itself(harness):
    checked_count = 0
    for task in draw_tasks(CLIMBS, harness, 10, bugs=3):
        correct, buggy = CODE.splitlines(keepends=True), task.program.code.splitlines(keepends=True)
        changes = [
            opcode for opcode in difflib.SequenceMatcher(None, correct, buggy).get_opcodes() if opcode[0] != "equal"
        ]
        assert len(task.bug_types) == 3
        if len(changes) == 3 and "misplaced_logic" not in task.bug_types:
            checked_count += 1
            for _, start, end, new_start, new_end in changes:
                single_bug_code = "".join(correct[:start] + buggy[new_start:new_end] + correct[end:])
                check_task(CLIMBS.to_task("single_bug_code", single_bug_code), harness)
    assert checked_count


def test_few_injected_bugs_are_infinite_loops(harness):
    tasks = draw_tasks(COUNTDOWN, harness, 100)
    assert sum(harness.run(task.program, task.tests, limits=Limits(work=1000)).timed_out for task in tasks) < 12


def test_mutant_that_reaches_the_timeout_is_rejected(harness):
    code = "from time import sleep\n\ndef pause(is_enabled=False):\n    sleep(is_enabled * 60)\n"
    validator = MutantValidator(Program(code), "assert pause() is None", Random(0), harness)

    def make_mutation(old, new):
        return Mutation(code.index(old), code.index(old) + len(old), new)

    assert not validator.is_valid_bug([make_mutation("False", "True")])
    assert validator.is_valid_bug([make_mutation("sleep(is_enabled * 60)", "return 1")])


def test_inject_returns_none_if_lines_are_too_few_or_the_program_fails(harness):
    assert inject(CorrectProgram("one", "x = 1\n", "assert x == 1"), Random(0), harness, bugs=2) is None
    assert inject(replace(CLIMBS, tests="assert climbs([], 1)"), Random(0), harness) is None
    with pytest.raises(InputError, match="at least 1"):
        inject(CLIMBS, Random(0), harness, bugs=0)


def list_mutants_by_type(code):
    return {
        bug_type: [apply_mutations(code, [mutation]) for mutation in mutations]
        for bug_type, mutations in find_mutations(code).items()
    }


@pytest.mark.parametrize(
    ("bug_type", "old", "new"),
    [
        ("wrong_return_value", "return steps", "return gained"),
        ("operator_misuse", "gained += rise", "gained = rise"),
        ("value_misuse", "rise > 1", "rise > 2"),
        ("function_misuse", "max(", "min("),
        ("missing_logic", "        gained += rise\n", ""),
        ("excess_logic", "steps += 1\n", "steps += 1\n            break\n"),
        ("misplaced_logic", "        gained += rise", "    gained += rise"),
    ],
)
def test_mutation_is_classified_under_its_bug_type(bug_type, old, new):
    assert CODE.replace(old, new) in list_mutants_by_type(CODE)[bug_type]


def test_degenerate_expressions_are_not_generated():
    code = "def f(a, b):\n    a = b\n    return a + 1\n"
    all_mutants = "".join(mutant for group in list_mutants_by_type(code).values() for mutant in group)
    assert "a + 2" in all_mutants
    assert not any(expression in all_mutants for expression in ("a + 0", "a * 1\n", "a = a\n"))


COMBINED_CODE = CODE + COUNTDOWN.code


@pytest.mark.parametrize("rule", MUTATION_OPERATORS)
@pytest.mark.parametrize("code", [COMBINED_CODE, COMBINED_CODE.replace("    ", "\t").rstrip()], ids=["spaces", "tabs"])
def test_every_mutation_operator_produces_code_that_compiles(rule, code):
    analysis = analyze_code(code)
    splices = [build_splice(site, replacement, analysis) for site in analysis.sites for replacement in rule(site)]
    assert splices
    for start, end, new in splices:
        compile(code[:start] + new + code[end:], "mutant", "exec")


def test_generate_tasks_distributes_distinct_bugs_evenly(harness):
    tasks = generate_tasks([CLIMBS, COUNTDOWN], 15, 0, harness)
    assert len({task.program.code for task in tasks}) == 15
    assert sorted(Counter(task.problem for task in tasks).values()) == [7, 8]
    assert tasks == generate_tasks([COUNTDOWN, CLIMBS], 15, 0, harness)
    with pytest.raises(InputError, match="two programs are named 'climbs'"):
        generate_tasks([CLIMBS, CLIMBS], 1, 0, harness)


def test_generate_tasks_rejects_max_bugs_below_one(harness):
    with pytest.raises(InputError, match="max_bugs must be at least 1, not 0"):
        generate_tasks([CLIMBS], 1, 0, harness, max_bugs=0)


def test_write_generated_tasks_creates_a_missing_directory(tmp_path):
    tasks = [CLIMBS.to_task("climbs/1", CODE.replace("rise > 1", "rise > 2"), ("value_misuse",))]
    index_path = write_generated_tasks(tmp_path / "new" / "bugs.jsonl", tasks, [CLIMBS], seed=0)
    assert list(load_dataset(tmp_path / "new")) == tasks
    assert json.loads(index_path.read_text())["bug_type"] == {"value_misuse": 1}


def test_typos_parameter_sets_the_fraction_of_tasks_with_a_typo(harness):
    rng = Random(0)
    tasks = [inject(CLIMBS, rng, harness, bugs=2, typos=0.5) for _ in range(30)]
    typos = [[name for name in task.bug_types if name not in BUG_WEIGHTS] for task in tasks]
    assert all(len(task.bug_types) == 2 for task in tasks)
    assert {tuple(names) for names in typos} == {(), ("syntax_error",), ("undefined_name",)}
    assert 10 <= sum(map(len, typos)) <= 20
    for task in tasks:
        check_task(task, harness)
    with pytest.raises(InputError, match="from 0 to 1"):
        inject(CLIMBS, rng, harness, typos=2)


def test_operator_registered_later_makes_bugs_in_a_cached_program():
    def list_replacements():
        return {mutation.new for mutations in find_mutations(CODE).values() for mutation in mutations}

    assert "4242" not in list_replacements()
    try:

        @operator(cst.Integer, prior=0.5)
        def insert_4242(site):
            yield Replacement("4242")

        assert "4242" in list_replacements()
    finally:
        del OPERATORS["insert_4242"]
