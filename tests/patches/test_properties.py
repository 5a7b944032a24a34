import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bugforge_env import Program, load_dataset
from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.patches import CUT_OFF, MAX_REPLY_CHARS, PatchError, apply_reply, format_code_block

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
CODE_LINES = [
    "",
    " ",
    "x = 1",
    "    x = 1",
    "def f():",
    "    return x",
    "\ty",
    "-- a",
    "++ b",
    "```",
    "...",
    "é\x0c",
    "@@",
    "\\ ",
]
REPLY_LINES = [
    *CODE_LINES,
    *[
        "```python",
        "```diff",
        "~~~",
        "[PYTHON]",
        "[/PYTHON]",
        "<think>",
        "</think>",
        "NO CHANGES",
        CUT_OFF,
        "\r",
        "\ufeff",
    ],
    *["<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE", "--- a/f", "+++ b/f", "@@ -1,2 +1,2 @@", "@@ -0,0 +1 @@"],
    *["@@ -99,0 +1 @@", "-x = 1", "+x = 2", "-", "+", " def f():", "\\ No newline at end of file"],
]


def make_text_strategy(line_strategy):
    line_lists, endings = st.lists(line_strategy, max_size=25), st.sampled_from(["", "\n"])
    return st.builds(lambda lines, ending: "\n".join(lines) + ending, line_lists, endings)


CODE_TEXTS = make_text_strategy(st.sampled_from(CODE_LINES))


@SEEDED
@given(CODE_TEXTS, make_text_strategy(st.sampled_from(REPLY_LINES) | st.text(max_size=8)))
def test_any_reply_gives_a_program_or_a_one_line_error(code, reply):
    try:
        patched_code = apply_reply(code, reply).code
    except PatchError as error:
        assert str(error) and "\n" not in str(error)
    else:
        assert Program(patched_code).code == patched_code.removeprefix("\ufeff")


@SEEDED
@given(CODE_TEXTS, CODE_TEXTS)
def test_applying_a_generated_diff_gives_the_new_code(old, new):
    if diff := unified_diff(old, new, "solution.py"):
        assert apply_reply(old, diff).code == new
        assert apply_reply(old, f"Here:\n{format_code_block(diff, 'diff')}\nDone.").code == new


def test_every_builtin_reference_is_parsed_in_each_reply_format():
    for task in load_dataset("builtin"):
        code, diff = task.program.code, unified_diff(task.program.code, task.reference, "solution.py")
        for reply in (
            task.reference,
            f"Fixed:\n\n{task.reference}\nThat is all.",
            format_code_block(task.reference),
            diff,
        ):
            assert apply_reply(code, reply).code == task.reference


@pytest.mark.parametrize(
    ("fragment", "expected_message"),
    [
        *[(fragment, "no whole program") for fragment in ("`", "a", "a, ", "<", "[PYTHON]", "</think>", "(", "*")],
        (" ", "the reply is empty"),
        ("\n", "the reply is empty"),
        ("```\nx\n", "code blocks are over the limit"),
        ("@@ \n+x\n", "hunks are over the limit"),
    ],
)
def test_long_repetitive_reply_is_rejected_with_its_cause(fragment, expected_message):
    with pytest.raises(PatchError, match=expected_message):
        apply_reply("def f():\n    pass\n", fragment * (MAX_REPLY_CHARS // len(fragment) // 4))
