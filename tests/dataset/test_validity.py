"""The checks that a task is valid."""

from dataclasses import replace

import pytest

from bugforge_env.dataset import check_reference, check_task
from bugforge_env.errors import InvalidTaskError
from bugforge_env.task import Program, Task

CORRECT = "def total(n):\n    result = 0\n    while n:\n        result += n\n        n -= 1\n    return result\n"
TASK = Task("sum", Program(CORRECT.replace("= 0", "= 1")), "assert total(10) == 55", "assert total(0) == 0", CORRECT)


def test_check_task_returns_the_reference_work(harness):
    assert 30 <= check_task(TASK, harness) == check_reference(TASK, harness) < 50
    assert check_task(replace(TASK, reference=None), harness) == 0


def test_endless_loop_is_a_valid_bug(harness):
    assert check_task(replace(TASK, program=Program(CORRECT.replace("n -= 1", "pass"))), harness)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tests": "assert total(1) == 3\nassert total(2) == 3"}, "fails 1 of 2 visible tests .*expected 3"),
        ({"hidden_tests": "assert total(0) == 1"}, "fails 1 of 1 hidden tests"),
        ({"reference": "def total(:"}, "fails 1 of 1 visible tests .*SyntaxError"),
        ({"program": Program(CORRECT)}, "starting code already passes"),
        ({"tests": "assert (", "reference": None}, "visible tests are unusable"),
        ({"hidden_tests": "x = 1"}, "hidden tests are unusable"),
    ],
)
def test_invalid_task_error_names_the_cause(harness, change, cause):
    with pytest.raises(InvalidTaskError, match=f"^sum: .*{cause}"):
        check_task(replace(TASK, **change), harness)
