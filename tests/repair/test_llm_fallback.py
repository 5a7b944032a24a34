"""An LLM as the fallback after a failed search."""

from functools import partial

import pytest

import bugforge_env
from bugforge_env.agents import ScriptedAgent
from bugforge_env.errors import InputError
from bugforge_env.harness import is_contained
from bugforge_env.patches import format_code_block
from bugforge_env.userfiles import read_pasted

fix = partial(bugforge_env.fix, seconds=200)  # so that a busy machine does not reach the deadline
pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
BUGGY = """def initials(name):
    # Hyphens do not count.
    words = name.split()
    letters = [word[0] for word in words]
    return None
"""
FIXED = BUGGY.replace("None", "'.'.join(letters)")
TESTS = "assert initials('Ada King') == 'A.K'\nassert initials('Al') == 'A'\n"


def fix_with_llm(*replies, code=BUGGY, tests=TESTS, **options):
    remaining_replies = iter(replies)
    llm = ScriptedAgent(lambda _: format_code_block(next(remaining_replies, replies[-1])))
    return fix(code, tests, "heuristic", **{"max_runs": 2, **options}, llm=llm)


def test_llm_rewrite_is_minimized():
    rewrite = '"""Names."""\n' + FIXED.replace("words", "parts").replace("    # Hyphens do not count.\n", "")
    repair = fix_with_llm("def initials(name):\n    return 1\n", rewrite)
    assert (repair.status, repair.by_llm, repair.code, repair.found_after) == ("fixed", True, FIXED, 4)
    assert [edit.line for edit in repair.edits] == [5] and repair.test_runs > 4


def test_llm_is_not_called_if_the_search_succeeds_or_is_cancelled():
    unexpected_llm = ScriptedAgent(lambda _: pytest.fail("the LLM was called"))
    assert not fix("def f(a):\n    return a - 1\n", "assert f(5) == 6", "heuristic", llm=unexpected_llm).by_llm
    assert fix(FIXED, TESTS, "heuristic", llm=unexpected_llm).status == "already-passing"
    assert fix(BUGGY, TESTS, "heuristic", llm=unexpected_llm, should_stop=lambda: True).status == "not-fixed"


@pytest.mark.parametrize(
    "reply",
    [BUGGY.replace("None", "''"), BUGGY.replace("None", "'A.K' if name == 'Ada King' else 'A'")],
    ids=["wrong", "hard-coded"],
)
def test_rejected_llm_patch_leaves_the_code_unchanged(reply):
    repair = fix_with_llm(reply)
    assert (repair.status, repair.code, repair.by_llm) == ("not-fixed", BUGGY, False)


def test_llm_cannot_change_tests_in_the_file():
    pasted = read_pasted(BUGGY + TESTS)
    repair = fix_with_llm(FIXED + "assert True\n", code=pasted.program, tests=pasted.tests)
    assert pasted.restore(repair.code) == FIXED + TESTS


def test_llm_patch_is_refused_without_a_sandbox(monkeypatch):
    monkeypatch.setattr("bugforge_env.harness.harness.is_contained", lambda: False)
    with pytest.raises(InputError, match="no sandbox"):
        fix_with_llm(FIXED)


def test_text_agent_as_the_main_agent_reports_the_starting_code_under_the_full_limits():
    slow_tests = TESTS + "import time\nassert time.sleep(0.5) is None\n"
    repair = fix(BUGGY, slow_tests, ScriptedAgent(lambda _: format_code_block(FIXED)), timeout=60)
    assert (repair.status, repair.code, repair.by_llm, repair.before.passed) == ("fixed", FIXED, False, 1)
