import pickle

import pytest

from bugforge_env.errors import InvalidSourceError
from bugforge_env.source import MAX_NESTING, check_text, encode_source, normalize_source, parse_source, split_lines


def test_normalize_source_removes_the_bom_and_converts_line_endings():
    assert normalize_source("\ufeffa\r\nb\rc\n") == "a\nb\nc\n"


def test_split_lines_does_not_split_at_a_form_feed():
    assert split_lines("a\fb\r\nc\rd") == ["a\fb\r\n", "c\r", "d"]


def test_encode_source_uses_the_encoding_of_the_coding_line():
    assert encode_source("# coding: latin-1\né = 1\n") == b"# coding: latin-1\n\xe9 = 1\n"


@pytest.mark.parametrize(
    "text",
    ["-" * MAX_NESTING + "1", "(" * 300 + ")" * 300, "-" * 100_000 + "1"],
    ids=["tree depth", "tokenizer limit", "parser stack"],
)
def test_parse_source_rejects_deep_nesting(text):
    with pytest.raises(InvalidSourceError, match=r"^tests: nested more than"):
        parse_source(text, "tests")


def test_invalid_source_error_keeps_its_fields_when_pickled():
    with pytest.raises(InvalidSourceError) as exception_info:
        check_text("x = 1", "code", max_chars=4)
    error = pickle.loads(pickle.dumps(exception_info.value))
    assert (error.source_name, error.reason) == ("code", "5 characters is over the limit of 4")
    assert str(error) == "code: 5 characters is over the limit of 4"
