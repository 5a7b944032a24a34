import pytest

from bugforge_env import run_tests
from bugforge_env.errors import InvalidTestsError
from bugforge_env.userfiles import read_pasted, reject_missing_names

CODE = "def add(a, b):\n    return a - b\n"
TWO_FUNCTIONS = CODE + "\ndef neg(a):\n    return -a\n"
TESTS = "assert add(1, 2) == 3\n"


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        (f"Here it is:\n```python\n{CODE}```\nRun it:\n```sh\npython add.py\n```\n", CODE),
        (f"```\n{CODE}", CODE),
        ("    def add(a, b):\n        return a - b\n", CODE),
        ("def add(a, b):\n        return a - b\n\n    def neg(a):\n        return -a\n", TWO_FUNCTIONS),
        (CODE.replace("    ", "\xa0" * 4), CODE),
        ("Python 3.11.7\n>>> def add(a, b):\n...     return a - b\n...\n>>> add(1, 2)\n-1\n>>>", CODE),
        (">>> def add(a, b):\n    return a - b\n", CODE),
        ("  ```pycon\r\n  >>> def add(a, b):\r\n  ...     return a - b\r\n  ```\r\n", CODE),
    ],
)
def test_paste_artifacts_are_removed_from_code(text, expected_code):
    pasted = read_pasted(text, TESTS)
    assert (pasted.code_text, pasted.tests_text, len(pasted.notes)) == (expected_code, TESTS, 1)


@pytest.mark.parametrize(
    "code",
    [
        'HELP = """\n```python\nx\n```\n>>> 1\n"""\r\n',
        'def f(:\n    """\n    ```\n    x\n    ```\n    >>> f()\n    """\n',
        'def f(:\n    pass\nHELP = """\n>>> f()\n1\n"""\n',
    ],
)
def test_fences_and_prompts_inside_strings_are_preserved(code):
    pasted = read_pasted(code, TESTS)
    assert (pasted.code_text, pasted.notes) == (code, ())


def test_prompts_in_pasted_tests_are_preserved():
    assert read_pasted(CODE, "```pycon\n>>> add(1, 2)\n3\n```").tests == ">>> add(1, 2)\n3\n"


def test_session_output_becomes_doctests_when_no_tests_are_given():
    pasted = read_pasted(">>> def add(a, b):\n...     return a - b\n...\n>>> add(1, 2)\n3\n")
    assert (pasted.code_text, pasted.tests_text) == (CODE, ">>> add(1, 2)\n3\n")


def test_repaired_file_keeps_embedded_tests_bom_and_line_endings():
    text = "\ufeff" + (CODE + TESTS).replace("\n", "\r\n")
    pasted = read_pasted(text)
    assert "assert" not in pasted.program.code
    assert pasted.encode_file(pasted.program.code.replace("a - b", "a + b")) == text.replace("a - b", "a + b").encode()


@pytest.mark.parametrize(
    ("name", "expected_name"), [("../../a b.py", "a_b.py"), ("c:\\x\\y.txt", "y_txt.py"), ("", "solution.py")]
)
def test_name_is_sanitized_to_a_file_name(name, expected_name):
    assert read_pasted(CODE, TESTS, name).name == expected_name


@pytest.mark.parametrize(
    "tests",
    [
        "assert plus(1, 2)",
        "from solution import plus\nassert plus",
        "import solution\nassert solution.plus",
        ">>> plus\n3",
    ],
)
def test_tests_that_use_an_undefined_name_are_rejected(tests):
    with pytest.raises(InvalidTestsError, match=r"use `plus`, which the code does not define\. It defines `add`"):
        reject_missing_names(CODE, run_tests(CODE, tests))


def test_name_error_inside_the_code_is_not_rejected():
    code = CODE.replace("- b", "+ c")
    report = run_tests(code, TESTS)
    reject_missing_names(code, report)
    assert [(outcome.status, outcome.line) for outcome in report.outcomes] == [("error", 2)]
