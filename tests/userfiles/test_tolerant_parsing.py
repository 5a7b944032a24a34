from random import Random

import pytest

from bugforge_env import run_tests
from bugforge_env.errors import InputError, InvalidTestsError
from bugforge_env.userfiles import load_subject, read_pasted, separate_tests

CODE = """import functools

LIMIT = 10


@functools.cache
def clip(n):
    if n > LIMIT:
        return min([LIMIT, n])
    return n
"""
TESTS = """
CASES = [
(1, 1),
(12, 10),
]


def test_clip():
    for value, expected in CASES:
        assert clip(value) == expected


assert clip(3) == 3
"""


@pytest.mark.parametrize(
    ("valid_text", "invalid_text"),
    [
        ("clip(n):", "clip(n)"),
        ("def clip", "deff clip"),
        ("n])", "n]"),
        ("n])", "n]))"),
        ("n > LIMIT", "n > 'LIMIT"),
        ("    return n", "return n"),
        ("    if n", "if n"),
        ("= 10", "= (10"),
        ("import functools", "imprt functools"),
    ],
)
def test_tests_are_separated_from_code_with_a_syntax_error(valid_text, invalid_text):
    expected, actual = separate_tests(CODE + TESTS), separate_tests(CODE.replace(valid_text, invalid_text) + TESTS)
    assert (actual.tests, actual.code) == (expected.tests, expected.code.replace(valid_text, invalid_text))
    assert actual.restore(expected.code) == CODE + TESTS
    assert not run_tests(actual.code, actual.tests).loaded


def test_random_typo_in_the_code_never_leaves_a_test_editable():
    rng, expected_tests = Random(0), separate_tests(CODE + TESTS).tests
    for _ in range(120):
        offset = rng.randrange(CODE.index("    if"), len(CODE) - 1)
        separated = separate_tests(CODE[:offset] + rng.choice(["", *"()[]'\":= "]) + CODE[offset + 1 :] + TESTS)
        assert separated.tests == expected_tests and "assert" not in separated.code


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "line"),
    [("test_clip():", "test_clip()", 18), ("clip(3) ==", "clip(3 ==", 23), ("CASES = [", "CASES = [[", 12)],
)
@pytest.mark.parametrize("external_tests", [None, "assert clip(1) == 1"])
def test_embedded_tests_with_a_syntax_error_are_rejected(valid_text, invalid_text, line, external_tests):
    with pytest.raises(InvalidTestsError, match=rf"the tests in the file do not parse: .*\(line {line}\)"):
        separate_tests(CODE + TESTS.replace(valid_text, invalid_text), external_tests)


def test_doctests_are_found_in_a_function_that_does_not_parse():
    pasted = read_pasted('def double(n)\n    """\n    >>> double(2)\n    4\n    """\n    return n * 2\n')
    assert run_tests("def double(n):\n    return n * 2\n", pasted.tests).all_passed


def test_long_strings_and_tables_are_parsed_as_single_statements():
    prefix = '"""\n' + "assert is a word, (so\n" * 200 + '"""\nTABLE = [\n' + "(1, 2),\n" * 200 + "]\n"
    assert separate_tests(prefix + CODE.replace("n):", "n)") + TESTS).tests == separate_tests(CODE + TESTS).tests


def test_file_with_too_many_syntax_errors_is_rejected():
    with pytest.raises(InputError, match=r"too many syntax errors .*\(line 1\)"):
        separate_tests("a b c\n" * 200 + TESTS, "assert clip(1) == 1")


def test_syntax_error_is_reported_when_there_are_no_tests():
    with pytest.raises(InvalidTestsError, match=r"the code does not parse: expected ':' \(line 3\), and no test"):
        read_pasted("x = 1\n\ndef f(n)\n    return n\n")


def test_imports_of_code_with_a_syntax_error_are_copied(tmp_path):
    for name in ("one", "two", "unused"):
        (tmp_path / f"{name}.py").write_text("A = B = 1\n")
    (tmp_path / "main.py").write_text("from one import (\n    A,\n)\ndef f()\n    import two\nassert f() is None\n")
    assert [name for name, _ in load_subject(tmp_path / "main.py").program.files] == ["one.py", "two.py"]
