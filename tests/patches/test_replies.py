import pytest

from bugforge_env.patches import (
    CUT_OFF,
    MAX_REPLY_CHARS,
    PatchError,
    apply_reply,
    compute_changed_fraction,
    format_code_block,
    is_same_code,
)

CODE = """\
import math


def area(r):
    return math.pi * r


def total(radii):
    result = 0
    for r in radii:
        result += area(r)
    return result
"""
FIXED_CODE = CODE.replace("pi * r", "pi * r * r")
HUNK = " def area(r):\n-    return math.pi * r\n+    return math.pi * r * r\n"
DIFF = f"--- a/solution.py\n+++ b/solution.py\n@@ -4,2 +4,2 @@\n{HUNK}"
EXAMPLE = format_code_block("print(total([1, 2]))")
DUPLICATED_CODE = "def f():\n    x = 1\n    return x\n\ndef g():\n    x = 1\n    return x\n"


def format_search_replace(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def indent_lines(text, width):
    return "".join(" " * width + line for line in text.splitlines(keepends=True))


SEARCH_REPLACE = format_search_replace("    return math.pi * r", "    return math.pi * r * r")

PROGRAM_REPLIES = {
    "bare": FIXED_CODE,
    "bare in prose": f"Here's the fix:\n\n{FIXED_CODE}\nIt's squared now, isn't it?\n- one\n",
    "fenced": f"Sure.\n{format_code_block(FIXED_CODE)}\nDone.",
    "no language": format_code_block(FIXED_CODE, ""),
    "tildes": f"~~~py\n{FIXED_CODE}~~~",
    "fence after prose": f"Try this: ```python\n{FIXED_CODE}```",
    "fence closed on the last line": f"```python\n{FIXED_CODE.rstrip()}```\nThat's all.",
    "fence never closed": f"```python\n{FIXED_CODE}",
    "fence in a list": f"1. Use:\n{indent_lines(format_code_block(FIXED_CODE), 4)}\n2. Run it.",
    "tags": f"I use [PYTHON] tags.\n[PYTHON]\n{FIXED_CODE}[/PYTHON]\nBye",
    "tags on the code's lines": f"[PYTHON]{FIXED_CODE.rstrip()}[/PYTHON]",
    "fence in tags": f"[PYTHON]\n{format_code_block(FIXED_CODE)}\n[/PYTHON]",
    "tags in a fence": format_code_block(f"[PYTHON]\n{FIXED_CODE}[/PYTHON]", ""),
    "between examples": f"{EXAMPLE}\n{format_code_block(FIXED_CODE)}\n{EXAMPLE}\n{format_code_block('15.7', 'text')}",
    "followed by a test": f"{format_code_block(FIXED_CODE)}\n"
    + format_code_block("def test_area():\n    assert area(0) == 0"),
    "followed by the original": f"{format_code_block(FIXED_CODE)}\nIt was:\n{format_code_block(CODE)}",
    "followed by one function": f"{format_code_block(FIXED_CODE)}\n"
    + format_code_block("def area(r):\n    return math.pi * r * r"),
    "self-correction": f"{format_code_block(CODE.replace('pi * r', 'pi * 2'))}\nNo, wait:\n{format_code_block(FIXED_CODE)}",
    "reasoning": f"<think>\n```python\n{CODE.replace('0', '1')}</think>\n{format_code_block(FIXED_CODE)}",
    "reasoning opened by the template": f"Hmm.\n{DIFF.replace('r * r', '7')}</think>\n\n{FIXED_CODE}",
    "CRLF": format_code_block(FIXED_CODE).replace("\n", "\r\n"),
    "followed by a truncated block": f"{format_code_block(FIXED_CODE)}\nOr:\n```python\n{CODE[:-18]}{CUT_OFF}",
    "after an explanatory diff": f"{format_code_block('-r' + chr(10) + '+r * r', 'diff')}\n{format_code_block(FIXED_CODE)}",
}
DIFF_REPLIES = {
    "bare": DIFF,
    "bare in prose": f"The fix:\n\n{DIFF}\n- the radius is squared\n+ more\n",
    "fenced": f"Here:\n{format_code_block(DIFF, 'diff')}\n{EXAMPLE}",
    "bare beside an example": f"{DIFF}\n{EXAMPLE}",
    "in a Python fence": format_code_block(DIFF),
    "in tags": f"[PYTHON]\n{DIFF}[/PYTHON]",
    "from git": f"diff --git a/x.py b/x.py\nindex 1..2 100644\n{DIFF}",
    "wrong numbers": f"@@ -40,9 +1,1 @@\n{HUNK}",
    "no numbers": f"@@ ... @@\n{HUNK}",
    "no header": format_code_block(HUNK, "diff"),
    "context without its space": format_code_block(HUNK[1:], "diff"),
    "blank context missing": f"@@ -1,3 +1,3 @@\n import math\n{HUNK} def total(radii):\n",
    "context misquoted": f"@@ -1,3 +1,3 @@\n import maths\n{HUNK}",
    "indentation lost": format_code_block("- return math.pi * r\n+ return math.pi * r * r", "diff"),
    "after the original": f"{format_code_block(CODE)}\n{format_code_block(DIFF, 'diff')}",
    "CRLF": DIFF.replace("\n", "\r\n"),
}
SEARCH_REPLACE_REPLIES = {
    "bare": SEARCH_REPLACE,
    "fenced with a file name": f"solution.py\n{format_code_block(SEARCH_REPLACE)}\nDone.",
    "part of a line": format_search_replace("pi * r", "pi * r * r"),
    "indentation lost": format_search_replace("return math.pi * r", "return math.pi * r * r"),
    "two blocks in sequence": format_code_block(format_search_replace("pi * r", "pi * R"))
    + "\nThen\n"
    + format_code_block(format_search_replace("pi * R", "pi * r * r")),
    "fences inside": format_search_replace(
        format_code_block("    return math.pi * r"), format_code_block("    return math.pi * r * r")
    ),
}


@pytest.mark.parametrize(
    ("expected_format", "reply"),
    [
        pytest.param(expected_format, reply, id=f"{expected_format}: {name}")
        for expected_format, replies in {
            "program": PROGRAM_REPLIES,
            "diff": DIFF_REPLIES,
            "search/replace": SEARCH_REPLACE_REPLIES,
        }.items()
        for name, reply in replies.items()
    ],
)
def test_patch_is_extracted_from_each_reply_format(expected_format, reply):
    assert apply_reply(CODE, reply) == (FIXED_CODE, expected_format)


@pytest.mark.parametrize(
    "reply", ["NO CHANGES", "It is right.\n\n**No changes needed.**", f"{format_code_block(CODE)}\nNO CHANGES"]
)
def test_no_changes_reply_keeps_the_code(reply):
    assert apply_reply(CODE, reply) == (CODE, "no changes")


@pytest.mark.parametrize(
    ("reply", "expected_message"),
    [
        (" \n", "empty"),
        ("Done", "no whole program"),
        ("I can't help with that.", "no whole program"),
        (f"Call it so:\n{EXAMPLE}", "no whole program"),
        (f"Use:\n{format_code_block('return math.pi * r * r')}", "no whole program"),
        ("<think>so", "inside its reasoning"),
        (f"```python\n{FIXED_CODE[:-30]}(", "middle of its code"),
        (f"```python\n{FIXED_CODE[:-18]}{CUT_OFF}", "cut off"),
        (f"{FIXED_CODE[:-18]}{CUT_OFF}", "cut off"),
        (DIFF.replace("-    return math.pi", "-    return math.e"), "no line `return math.e * r`"),
        (DIFF + DIFF.replace("solution", "other"), "2 files"),
        ("@@ -1 +1 @@\n import math\n", "no line that starts"),
        (format_search_replace("nothing like it", "x"), "no line `nothing like it`"),
        (format_search_replace("area(r)", "area(x)"), "more than one place (lines 4, 11)"),
        (format_search_replace("", "x = 1"), "search block 1"),
        (SEARCH_REPLACE.replace(">>>>>>> REPLACE\n", ""), "incomplete"),
        ("def area(r):\0", "binary"),
        ("def area(r): '\ud800'", "binary"),
        pytest.param("x" * (MAX_REPLY_CHARS + 1), "over the limit", id="long reply"),
        pytest.param(format_code_block(FIXED_CODE + "#" * 600_000), "over the limit", id="long code"),
        pytest.param(format_code_block(FIXED_CODE + "x = " + "-" * 5000 + "1"), "nested", id="deep code"),
    ],
)
def test_invalid_reply_raises_error_that_names_the_cause(reply, expected_message):
    with pytest.raises(PatchError) as error:
        apply_reply(CODE, reply)
    assert expected_message in str(error.value)


def test_ambiguous_match_is_resolved_only_by_a_line_number():
    expected_code = DUPLICATED_CODE[:30] + DUPLICATED_CODE[30:].replace("x = 1", "x = 2")
    assert apply_reply(DUPLICATED_CODE, "@@ -7 +7 @@\n-    x = 1\n+    x = 2\n").code == expected_code
    for reply in ("@@ @@\n-    x = 1\n+    x = 2\n", format_search_replace("    x = 1", "    x = 2")):
        with pytest.raises(PatchError, match="lines 2, 6"):
            apply_reply(DUPLICATED_CODE, reply)


def test_program_with_a_syntax_error_is_accepted():
    broken = FIXED_CODE.replace("(radii):", "(radii)")
    assert apply_reply(CODE, format_code_block(broken)).code == broken


def test_program_with_a_renamed_function_is_accepted():
    assert (
        apply_reply("def fibb(n): return n\n", f"So:\n{format_code_block('def fib(n): return n')}").code
        == "def fib(n): return n\n"
    )


def test_program_that_moves_a_function_into_a_class_is_accepted():
    moved = "class Solution:\n    def f(self): return 1\n"
    assert apply_reply("def f(self): return 1\n", moved).code == moved


def test_fix_that_removes_the_last_line_outranks_the_quoted_original():
    assert (
        apply_reply(
            FIXED_CODE + "oops\n", f"{format_code_block(FIXED_CODE)}\nIt was:\n{format_code_block(FIXED_CODE + 'oops')}"
        ).code
        == FIXED_CODE
    )


def test_script_outranks_its_usage_example():
    script = "n = int(input())\nm = n + 1\nprint(m)\n"
    fixed = script.replace("+", "-")
    assert apply_reply(script, f"{format_code_block(fixed)}\n{format_code_block('print(3)')}").code == fixed


def test_program_outranks_its_usage_example_when_the_original_is_blank():
    usage_example = "def main():\n    print(area(2))\n\nmain()\n"
    assert (
        apply_reply("", f"{format_code_block(FIXED_CODE)}\nTry it:\n{format_code_block(usage_example)}").code
        == FIXED_CODE
    )


def test_markers_inside_string_literals_are_preserved():
    program = f'def area(r):\n    """\n```python\nx\n```\n</think>\n{SEARCH_REPLACE}{DIFF}"""\n    return 1\n'
    fixed = program.replace("return 1", "return 2")
    assert apply_reply(program, fixed).code == apply_reply(program, f"Here:\n{format_code_block(fixed)}").code == fixed


def test_patch_size_ignores_only_insignificant_whitespace():
    assert compute_changed_fraction(CODE, CODE + "\n\n") == 0
    assert compute_changed_fraction(CODE, FIXED_CODE) == 1 / 8
    assert compute_changed_fraction(CODE, "x = 1\n") == 1
    assert is_same_code(CODE, CODE.replace("\n\n\n", "  \n"))
    assert not is_same_code('x = """a \n"""\n', 'x = """a\n"""\n')
