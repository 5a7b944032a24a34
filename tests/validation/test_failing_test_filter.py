"""Low-priority candidates run on a few failing tests first."""

import pytest

from bugforge_env import Program
from bugforge_env.harness import DEFAULT_LIMITS, Harness
from bugforge_env.validation.patch_validator import PatchValidator


@pytest.fixture(scope="module")
def harness():
    with Harness() as harness:
        yield harness


def make_program(expression):
    return Program(f"def f(n):\n    print('ran', n)\n    return {expression}\n")


@pytest.mark.parametrize(
    "tests",
    [
        "".join(f"assert f({n}) == {2 * n}\n" for n in range(5)),
        "".join(f"def test_{n}():\n    assert f({n}) == {2 * n}\n" for n in range(5)),
        "import pytest\n@pytest.mark.parametrize('n', range(5))\ndef test(n):\n    assert f(n) == 2 * n\n",
    ],
    ids=["asserts", "functions", "parametrized"],
)
def test_filter_runs_the_other_tests_only_if_a_failing_test_passes(harness, tests):
    validator = PatchValidator(make_program("n * n"), tests, harness, DEFAULT_LIMITS)
    test_filter = validator.make_filter(validator.original, validator.calibrate(None))
    rejection = validator.validate_edit(make_program("99"), None, test_filter)
    assert rejection.is_partial
    assert [outcome.actual for outcome in rejection.outcomes] == [None, "99", None, "99", "16"]
    assert validator.complete_report(make_program("99"), rejection).passed == 0
    assert validator.validate_edit(make_program("n + 1"), None, test_filter).passed == 1
    assert validator.validate_edit(make_program("n + n"), None, test_filter).all_passed


def test_no_filter_is_made_for_tests_that_depend_on_each_other(harness):
    program = Program("seen = []\ndef add(n):\n    seen.append(n)\n    return sum(seen)\n")
    tests = "assert add(1) == 1\nassert add(2) == 3\nassert add(3) == 7"
    validator = PatchValidator(program, tests, harness, DEFAULT_LIMITS)
    assert validator.make_filter(program, validator.calibrate(None)) is None
