import json
from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise
from random import Random

import pytest

from bugforge_env import load_dataset, run_tests, score_patch
from bugforge_env.agents import registry
from bugforge_env.agents.llm import ScriptedAgent
from bugforge_env.dataset import CorrectProgram, check_task
from bugforge_env.dataset.pdb.making import Recipe, add_generated_input_tests, add_model_tests, generate_pdb, write_pdb
from bugforge_env.dataset.pdb.making.input_variation import generate_varied_calls
from bugforge_env.errors import InputError
from bugforge_env.scoring import Scores

CODE = """\
def stats(numbers, limit):
    total = 0
    count = 0
    largest = numbers[0]
    for number in numbers:
        total += number * 2
        if number > limit:
            count += 1
        largest = max(largest, number)
    if limit == 999:
        return None
    gap = largest - limit
    return [total, count, gap]
"""
TESTS = "assert stats([1, 5, 3], 3) == [18, 1, 2]\nassert stats([4, 2], 1) == [12, 2, 3]\n"
PROGRAM = CorrectProgram("stats", CODE, TESTS, "assert stats([0], 0) == [0, 0, 0]\n", "Some statistics.")


def apply_gt_diff(record, keys):
    """Return the buggy code with the `gt_diff` entries in `keys` applied, independently of the code under test."""
    lines = []
    for number, line in enumerate([*record["buggy_code"].splitlines(), ""], 1):
        edits = [record["gt_diff"][key] for key in sorted(keys) if int(key) == number]
        lines += [edit["modified"] for edit in edits if edit["type"] != "Delete"]
        lines += [line] * all(edit["type"] == "Add" for edit in edits)
    return "\n".join(lines)


def group_lines_by_bug(record):
    bugs, next_line = [], None
    for key, edit in record["gt_diff"].items():
        bugs += [[]] * (int(key) != next_line)
        bugs[-1] = [*bugs[-1], int(key)]
        next_line = int(key) + (edit["type"] != "Add")
    return bugs


def make_scripted_model(*replies):
    remaining = iter(replies)
    return lambda prompt: next(remaining, "I have no more.")


@pytest.mark.parametrize(
    ("seed", "recipe"),
    [
        (0, Recipe(per_count=2)),
        (1, Recipe(per_count=2, stride=4, max_bugs=2)),
        (2, Recipe(2, 4, per_count=2, max_bugs=1)),
        (3, Recipe(2, 2, per_count=2, max_bugs=2)),
        (4, Recipe(5, 5, per_count=1, max_bugs=1, drafts=200)),
    ],
)
def test_written_set_round_trips_and_no_partial_fix_passes(seed, recipe, harness, tmp_path):
    path = tmp_path / "missing_directory" / "set.json"
    tests = write_pdb(path, generate_pdb([PROGRAM], recipe, harness, seed))
    records = json.loads(path.read_text())
    assert Counter(record["bug_count"] for record in records) == dict.fromkeys(
        range(1, recipe.max_bugs + 1), recipe.per_count
    )
    assert len({record["buggy_code"] for record in records}) == len(records)
    for record, task in zip(records, load_dataset("pdb", path=path, tests=tests), strict=True):
        check_task(task, harness)
        assert (task.problem, task.hidden_tests) == ("stats", PROGRAM.hidden_tests)
        assert score_patch(task, CODE, harness=harness) == Scores(1, 1, 1, 1)
        bugs, keys = group_lines_by_bug(record), list(record["gt_diff"])
        assert len(bugs) == record["bug_count"] and all(len(bug) in recipe.sizes for bug in bugs)
        assert all(second[0] - first[-1] >= recipe.stride for first, second in pairwise(bugs))
        for size in range(len(keys) + 1):
            for part in combinations(keys, size):
                assert run_tests(apply_gt_diff(record, part), TESTS).all_passed == (size == len(keys))


def test_seed_determines_the_tasks_and_limits_cap_their_number(harness):
    recipe = Recipe(per_count=1, per_program=2)
    programs = [PROGRAM, replace(PROGRAM, name="other")]
    tasks = generate_pdb(programs, recipe, harness, 5)
    assert [task.id for task in tasks] == ["other_0", "other_1", "stats_0", "stats_1"]
    assert tasks == generate_pdb(programs, recipe, harness, 5) != generate_pdb(programs, recipe, harness, 6)
    assert [task.id for task in generate_pdb(programs, recipe, harness, 5, target=2)] == ["other_0", "stats_0"]


def test_model_mutant_is_kept_only_if_atomic_and_one_block_of_the_requested_size(harness):
    valid = CODE.replace("total = 0", "total = 1").replace("count = 0", "count = 1")
    mutants = [
        CODE.replace("total = 0", "total = 1").replace("count = 0", "count = 0 * 1"),  # half of the fix passes
        CODE.replace("total = 0", "total = 1").replace("count += 1", "count += 2"),  # two blocks
        CODE.replace("total = 0", "total = 1"),
        valid.replace("count = 1", "count = 1  # the bug"),
        valid.replace("count = 1", "count = ("),
        valid.replace("count = 1", "while True: pass"),
        CODE,
        valid,
        valid,
    ]
    model = make_scripted_model(*(f"Here:\n```python\n{mutant}```" for mutant in mutants))
    assert [task.program.code for task in generate_pdb([PROGRAM], Recipe(2, 2, drafter=model), harness)] == [valid]


def test_bugs_that_cancel_out_are_not_composed(harness):
    program = CorrectProgram("p", "def f(n):\n    a = n\n    b = 0\n    c = 0\n    return a\n", "assert f(1) == 1\n")
    model = make_scripted_model(program.code.replace("a = n", "a = -n"), program.code.replace("return a", "return -a"))
    assert [len(task.bug_types) for task in generate_pdb([program], Recipe(drafter=model), harness)] == [1, 1]


def test_coverage_gate_rejects_bugs_on_uncovered_lines(harness):
    mutant = CODE.replace("return None", "yield None")
    assert generate_pdb([PROGRAM], Recipe(drafter=make_scripted_model(mutant)), harness)
    with pytest.raises(InputError, match="no atomic bug"):
        generate_pdb([PROGRAM], Recipe(drafter=make_scripted_model(mutant), coverage_gate=True), harness)


def test_model_test_is_kept_only_if_the_correct_code_passes_it(harness):
    valid = "assert stats([9], 999) is None"
    reply = f"```python\n{valid}\n{valid}\nassert stats([1], 0) == []\nassert stats(\n```"
    assert add_model_tests(PROGRAM, lambda prompt: reply, harness).tests == f"{TESTS}{valid}\n"


@pytest.mark.parametrize("seed", range(2))
def test_generated_input_tests_pass_on_correct_code_and_detect_another_bug(seed, harness):
    tests = "def check(candidate):\n    assert candidate(items=[2, 2]) == 2\ncheck(Solution().top)\n"
    code = "class Solution:\n    def top(self, items):\n        return max(items)\n"
    augmented_tests = add_generated_input_tests(CorrectProgram("top", code, tests), Random(seed), harness).tests
    assert run_tests(code, augmented_tests).passed == 11
    assert [run_tests(code.replace("max", "min"), suite).all_passed for suite in (tests, augmented_tests)] == [
        True,
        False,
    ]


def test_varied_calls_list_the_items_of_a_nested_set_in_sorted_order():
    tests = "assert f(5, ({'d', 'b', 'f', 'a', 'e', 'c'},))"
    calls = generate_varied_calls("def f(n, groups):\n    return n\n", tests, Random(0), count=5)
    assert {call.partition(", ")[2] for call in calls} == {"({'a', 'b', 'c', 'd', 'e', 'f'},))"}


def test_nondeterministic_results_produce_no_tests(harness):
    code = "import os\ndef f(n):\n    return 0 if n == 9 else os.urandom(16).hex()\n"
    program = CorrectProgram("f", code, "assert f(9) == 0\n")
    assert add_generated_input_tests(program, Random(0), harness) == program


def test_generate_command_writes_a_pdb_set_and_rejects_invalid_options(run_command, tmp_path, monkeypatch):
    (tmp_path / "stats.py").write_text(CODE)
    (tmp_path / "test_stats.py").write_text(TESTS)
    output_path = tmp_path / "out" / "set.json"
    common_arguments = ("generate", "--programs", tmp_path / "stats.py", "--format", "pdb", "--out", output_path)
    assert "Wrote 2 tasks" in run_command(*common_arguments, "--lines", "2-4", "--target", 2, "--coverage-gate").output

    def write_reply(prompt):
        return "assert stats([7], 7) == [14, 0, 0]" if "more tests" in prompt else CODE.replace("* 2", "* 3")

    monkeypatch.setitem(registry.PREFIXES, "scripted", lambda name, options: ScriptedAgent(write_reply))
    run_command(
        *common_arguments,
        "--drafter",
        "scripted:model",
        "--augment",
        "scripted:model",
        "--augment",
        "properties",
        "--drafts",
        2,
    )
    [task] = load_dataset("pdb", path=output_path, tests=output_path.with_suffix(".tests.jsonl"))
    assert "* 3" in task.program.code and run_tests(CODE, task.tests).passed == 13
    for arguments, cause in [
        ((*common_arguments, "--lines", "4-2"), "within 1-10"),
        ((*common_arguments, "--lines", "few"), "a number"),
        ((*common_arguments, "--drafter", "dqn"), "not a language model"),
        (("generate", "--out", tmp_path / "x.jsonl", "--stride", 3), "--stride .* --format pdb"),
        (("generate", "--out", tmp_path / "x.jsonl", "--format", "pdb"), "must end in .json"),
    ]:
        with pytest.raises(InputError, match=cause):
            run_command(*arguments)
