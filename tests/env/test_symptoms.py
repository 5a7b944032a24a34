"""The symptom categories, which trained policies depend on."""

import pytest

from bugforge_env import run_tests
from bugforge_env.env.features.symptoms import classify_symptoms


@pytest.mark.parametrize(
    ("expression", "test", "expected"),
    [
        ("False", "assert f()", ("flipped", "is False", "bool bool")),
        ("True", "assert not f()", ("flipped", "is True", "bool bool")),
        ("4", "assert f() == 5", ("off by one", "low", "int int")),
        ("[1, 2, 3]", "assert f() == [1, 2]", ("last item", "long", "list list")),
        ("1 / 0", "assert f() == 5", ("ZeroDivisionError", "raised", "raised")),
    ],
)
def test_harness_report_is_classified_by_relation_direction_and_value_kind(expression, test, expected):
    assert classify_symptoms(run_tests(f"def f():\n    return {expression}\n", test))[:3] == expected
