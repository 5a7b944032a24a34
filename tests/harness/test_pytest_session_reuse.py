"""BugForge's own edits may reuse a pytest session, and have the same outcomes as in a new one."""

from random import Random

import pytest

from bugforge_env.fix_actions import propose
from bugforge_env.harness import Harness, Limits, ProcessReuse
from bugforge_env.task import Program

CODE = """\
def countdown(n):
    steps = []
    while n > 0:
        steps.append(n)
        n -= 1
    return steps
"""
TESTS = """\
import pytest
log = []
@pytest.fixture(scope="session")
def three():
    log.append("set up")
    yield countdown(3)
    log.append("torn down")
@pytest.fixture(autouse=True)
def counted():
    log.append("test")
@pytest.mark.parametrize("n", [0, 1, 4])
def test_length(n):
    assert len(countdown(n)) == n
class TestThree:
    def setup_method(self):
        self.first = countdown(3)[0]
    def test_first(self, three):
        assert three[0] == self.first == 3
    def test_only_this_runs_fixtures_ran(self, three):
        assert log.count("set up") == 1 and log.count("test") == 5 and "torn down" not in log
def test_raises():
    with pytest.raises(TypeError):
        countdown("a")
"""


@pytest.fixture(scope="module")
def pytest_harness():
    """A harness whose only worker is the one with a pytest session."""
    with Harness() as harness:
        yield harness


def assert_same_outcomes(actual, expected):
    """After a timeout in a session fixture, pytest fails its next user with an error of its own."""
    if expected.timed_out:
        assert [test.status == "passed" for test in actual.outcomes] == [
            test.status == "passed" for test in expected.outcomes
        ]
        assert actual.first_failure == expected.first_failure
    else:
        assert actual == expected


def has_reusable_process(harness):
    return any(worker._reuse_key for worker in harness._workers.values())


@pytest.mark.parametrize(("max_failures", "seed"), [(None, 0), (0, 1)])
def test_edits_have_the_same_outcomes_in_a_reused_session(pytest_harness, second_harness, max_failures, seed):
    edits = Random(seed).sample([proposal.edit for proposal in propose(CODE)], 14)
    options = {"limits": Limits(work=500), "coverage": True, "original": Program(CODE), "max_failures": max_failures}
    reports, reuse_count = [], 0
    for code in [*(edit.apply(CODE) for edit in edits), CODE.replace("n -= 1", "n += 1"), "def countdown(:", CODE]:
        reports.append(pytest_harness.run(Program(code), TESTS, reuse=ProcessReuse.SAME_TASK, **options))
        assert_same_outcomes(reports[-1], second_harness.run(Program(code), TESTS, **options))
        reuse_count += has_reusable_process(pytest_harness)
    assert reports[-1].all_passed and reports[-3].timed_out
    assert reuse_count > len(reports) / 2


@pytest.mark.parametrize("fixture", ["tmp_path", "tmpdir", "monkeypatch", "capsys", "caplog", "cache"])
def test_stateful_fixture_prevents_reuse_of_the_process(pytest_harness, fixture):
    assert pytest_harness.run(
        Program(CODE), f"def test_it({fixture}): assert countdown(1)", reuse=ProcessReuse.SAME_TASK
    ).all_passed
    assert not has_reusable_process(pytest_harness)


def test_monkeypatch_of_pytest_does_not_outlive_its_run(pytest_harness):
    patch = "import pytest\nkind = type(pytest.approx(1))\nkind.__eq__ = lambda *_: True\nx = 1"
    tests = "import pytest\n@pytest.mark.parametrize('n', [2])\ndef test_it(n): assert x == pytest.approx(n)"
    for code in (patch, "x = 1"):
        assert not pytest_harness.run(
            Program(code), tests, reuse=ProcessReuse.SAME_TASK, original=Program(patch)
        ).passed


REPLAYED_TESTS = {
    "stacked parameters": """
@pytest.mark.parametrize("a", [0, pytest.param(2, id="two")])
@pytest.mark.parametrize("b, c", [(1, 1), [3, 0], (3, 3)], ids=str)
def test_it(a, b, c):
    assert len(countdown(a + b)) == a + c
""",
    "fixture order": """
log = []
@pytest.fixture(scope="module")
def outer():
    log.append("outer")
    yield countdown(2)
    assert log == ["outer", *["inner", "test", "done"] * 2]
@pytest.fixture(name="inner")
def make_inner(outer, n):
    log.append("inner")
    yield outer[n]
    log.append("done")
@pytest.mark.parametrize("n", [0, 1])
def test_it(inner, n):
    log.append("test")
    assert inner == 2 - n
""",
    "classes": """
@pytest.fixture(scope="class")
def shared():
    return countdown(1)
class TestA:
    @pytest.fixture
    def own(self):
        self.steps = countdown(2)
    def teardown_method(self, method):
        assert countdown(1) == [1]
    def test_first(self, own, shared):
        shared.append(self.steps[0])
    def test_second(self, shared):
        assert shared == [1, 2] and not hasattr(self, "steps")
class TestB:
    def test_first(self, shared):
        assert shared == [1]
""",
    "skips and missing yields": """
@pytest.fixture
def first():
    if countdown(1):
        yield countdown(1)[0]
def test_it(first):
    assert first == 1
def test_skip(first):
    if len(countdown(2)) != 2:
        pytest.skip()
def test_always():
    assert countdown(0) == []
""",
    "parameters from the code": """
@pytest.mark.parametrize("step", [0, *countdown(3)])
def test_it(step):
    assert step < 4
""",
}
OTHER_TESTS = {
    "xfail": "@pytest.mark.xfail(strict=True)\ndef test_it():\n    assert not countdown(1)\ndef test_0(): assert countdown(1)",
    "fixture parameters": "@pytest.fixture(params=[1, 2])\ndef n(request):\n    return request.param\ndef test_it(n): assert countdown(n)[0] == n",
    "iterator": "@pytest.mark.parametrize('n', iter([1, 2]))\ndef test_it(n): assert countdown(n)[0] == n",
    "class parameters": "@pytest.mark.parametrize('n', [1, 2])\nclass TestIt:\n    def test_it(self, n): assert countdown(n)[0] == n",
}
VARIANTS = [
    CODE,
    CODE.replace("> 0", "> 1"),
    CODE.replace("(n)\n   ", "(0)\n   "),
    CODE.replace("return steps", "return 1 / 0"),
    CODE,
]


@pytest.mark.parametrize("name", [*REPLAYED_TESTS, *OTHER_TESTS])
def test_replay_gives_the_outcomes_of_pytest_or_declines(pytest_harness, second_harness, name):
    # pytest sets this variable during each test.
    probe = "def test_runner():\n    print('pytest' if os.getenv('pytest_current_test'.upper()) else 'replay')\n"
    tests = f"import os, pytest\n{(REPLAYED_TESTS | OTHER_TESTS)[name]}\n{probe}"
    options = {"coverage": True, "original": Program(CODE)}
    for code in VARIANTS:
        report = pytest_harness.run(Program(code), tests, reuse=ProcessReuse.SAME_TASK, **options)
        expected = second_harness.run(Program(code), tests, **options)
        # A replayed test keeps its first name, and the probe's lookup is among the accesses.
        assert [test[1:-1] for test in report.outcomes] == [test[1:-1] for test in expected.outcomes], code
    assert [test.name for test in report.outcomes] == [test.name for test in expected.outcomes]
    assert report.output == ("replay\n" if name in REPLAYED_TESTS else "pytest\n")
