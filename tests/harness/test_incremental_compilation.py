"""A long program that is compiled one definition at a time has the same outcomes as when it is compiled whole."""

from random import Random

import pytest

from bugforge_env import load_dataset
from bugforge_env.fix_actions import propose
from bugforge_env.harness import Limits, ProcessReuse
from bugforge_env.harness.worker.incremental_compilation import compile_incrementally
from bugforge_env.task import Program

FILLER = "".join(f"def filler_{n}(x):\n    return x + {n}\n" for n in range(30))
LIMITS = Limits(work=2000)


@pytest.fixture
def run_both_ways(harness, second_harness):
    def run_and_compare(code, tests, original=None):
        options = {"limits": LIMITS, "coverage": True, "original": Program(original or code)}
        report = harness.run(Program(code), tests, reuse=ProcessReuse.SAME_TASK, **options)
        assert report == second_harness.run(Program(code), tests, **options), code
        return report

    return run_and_compare


@pytest.mark.parametrize(
    ("prefix", "suffix", "should_pass"),
    [
        ('text = """\ndef a(): pass\nclass B: pass\n"""', "ok = text.count('\\n') == 3", True),
        ("def twice(f): return 2", "@twice\n# why\n\n@twice\ndef two(): pass\nok = two == 2", True),
        ("import dataclasses", "@dataclasses.dataclass\nclass A:\n    a: int\nok = A(1) == A(1)", True),
        (
            "from __future__ import annotations\nimport typing",
            "def f(a: B): pass\nok = f.__annotate__(1)['a'] == 'B'",
            True,
        ),
        ("a: int = 1", "b: str = ''\nok = len(__annotate__(1)) == 2", True),
        ("'The manual.'", "ok = __doc__ == 'The manual.'", True),
        ("ok = 1", "@len", False),
        ("ok = 1\nif ok:", "", False),
        ("ok = 1 \\", "", False),
        ("raise KeyError", "def broken(:", False),
        ("ok = 1", "def f():\n    return 1 // 0\nf()", False),
    ],
)
def test_unusual_layout_has_the_same_outcomes(run_both_ways, prefix, suffix, should_pass):
    assert run_both_ways(f"{prefix}\n{FILLER}{suffix}\n", "assert ok").all_passed == should_pass


def test_edits_of_a_long_program_have_the_same_outcomes(run_both_ways):
    rng = Random(0)
    tasks = rng.sample(list({task.problem: task for task in load_dataset("builtin")}.values()), 8)
    code, tests = "\n".join(task.reference for task in tasks), "".join(task.tests for task in tasks)
    reports = [run_both_ways(proposal.edit.apply(code), tests, code) for proposal in rng.sample(propose(code), 60)]
    assert len({report.passed for report in reports}) > 3


def test_lines_are_counted_in_a_definition_that_first_ran_untraced(harness):
    program = Program(FILLER + "def spin(n):\n    while n:\n        pass")
    harness.run(
        Program("def spin(n): pass"),
        "assert not spin(0)",
        reuse=ProcessReuse.SAME_TASK,
        coverage=True,
        original=program,
    )
    for limits in (Limits(), Limits(work=1)):
        report = harness.run(
            program, "assert not spin(0)", limits=limits, reuse=ProcessReuse.SAME_TASK, original=program
        )
    assert report.timed_out


def test_only_the_changed_definition_is_compiled_again():
    before, after = (
        compile_incrementally(code, "f", is_traced=False) for code in (FILLER, FILLER.replace("+ 17", "- 17"))
    )
    assert [index for index in range(30) if before[index] is not after[index]] == [17]
