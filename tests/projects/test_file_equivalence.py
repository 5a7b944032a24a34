"""A file is a project with one region: `fix` and `fix_project` give equal outcomes."""

import pytest

from bugforge_env import Program, fix, fix_project
from bugforge_env.agents import ScriptedAgent
from bugforge_env.harness import is_contained
from bugforge_env.patches import format_code_block

CORRECT = """\
def initials(name):
    # Hyphens do not separate words.
    words = name.split()
    return ".".join(word[0] for word in words)
"""
TESTS = """\
from names import initials


def test_two_words():
    assert initials("Ada King") == "A.K"


def test_one_word():
    assert initials("Al") == "A"
"""
WRONG_INDEX = CORRECT.replace("word[0]", "word[1]")
MISSING_RESULT = CORRECT.replace('".".join(word[0] for word in words)', "None")
REWRITE = '"""Names."""\n' + CORRECT.replace("    # Hyphens do not separate words.\n", "")
HARD_CODED = MISSING_RESULT.replace("None", '"A.K" if name == "Ada King" else "A"')


@pytest.mark.skipif(not is_contained(), reason="needs containment")
@pytest.mark.parametrize(
    ("buggy_code", "max_runs", "reply", "expected"),
    [
        (WRONG_INDEX, 200, REWRITE, ("fixed", False, CORRECT)),
        (MISSING_RESULT, 1, REWRITE, ("fixed", True, CORRECT)),
        (MISSING_RESULT, 1, HARD_CODED, ("not-fixed", False, MISSING_RESULT)),
        (MISSING_RESULT, 1, WRONG_INDEX, ("not-fixed", False, MISSING_RESULT)),
        (CORRECT, 1, REWRITE, ("already-passing", False, CORRECT)),
    ],
    ids=["search", "minimized LLM patch", "hard-coded LLM patch", "wrong LLM patch", "no bug"],
)
def test_fix_and_fix_project_give_equal_outcomes(tmp_path, python, buggy_code, max_runs, reply, expected):
    (tmp_path / "names.py").write_text(buggy_code)
    (tmp_path / "test_names.py").write_text(TESTS)
    options = {"seconds": 600, "max_runs": max_runs, "llm": ScriptedAgent(lambda _: format_code_block(reply))}
    file_repair = fix(Program(buggy_code, "names.py"), TESTS, **options)
    project_repair = fix_project(tmp_path, python=python, **options)
    project_code = next(iter(project_repair.files.values()), buggy_code)
    assert (file_repair.status, file_repair.by_llm, file_repair.code) == expected
    assert (project_repair.status, project_repair.by_llm, project_code) == expected
    assert project_repair.diff == file_repair.diff
    assert [edit for _, edit in project_repair.edits] == list(file_repair.edits)
    assert (project_repair.passed, project_repair.total) == (file_repair.passed, file_repair.total)
