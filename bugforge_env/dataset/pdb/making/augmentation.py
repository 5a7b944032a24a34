"""Test augmentation: adds tests to a correct program, keeping only those that it passes in repeated runs."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from random import Random

from bugforge_env.dataset.pdb.making.input_variation import generate_varied_calls
from bugforge_env.dataset.pdb.making.recipe import CompletionFunction
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.errors import InputError
from bugforge_env.harness import ExecutionMode, Harness, Limits, TestReport
from bugforge_env.patches import format_code_block
from bugforge_env.source import parse_expression
from bugforge_env.task import Program

_MAX_ADDED_TESTS = 10
_MAX_CANDIDATE_TESTS = 30
_VALIDATION_RUN_COUNT = 3
_MAX_PROMPT_TESTS_CHARS = 2000
_MAX_RESULT_CHARS = 300
_LIMITS = Limits(work=100_000)
_PROMPT = """\
Write {count} more tests for this correct Python program. Aim at edge cases and at lines that its tests miss.
Each test is one line: `assert`, a call, and what it must return. Reply with them in one Python code block.

{description}

{code}

Its tests so far:
{tests}
"""


def add_model_tests(program: CorrectProgram, model: CompletionFunction, harness: Harness) -> CorrectProgram:
    """Return `program` with additional visible tests that `model` writes."""
    code_blocks = {
        "code": format_code_block(program.code),
        "tests": format_code_block(program.tests[:_MAX_PROMPT_TESTS_CHARS]),
    }
    reply = model(_PROMPT.format(count=_MAX_ADDED_TESTS, description=program.description, **code_blocks))
    asserts = [line for line in map(str.strip, reply.split("\n")) if line.startswith("assert ")]
    return _add_passing_tests(program, asserts[:_MAX_CANDIDATE_TESTS], harness, untrusted=True)


def add_generated_input_tests(program: CorrectProgram, rng: Random, harness: Harness) -> CorrectProgram:
    """Return `program` with additional visible tests that assert its own results on variations of its test inputs."""
    calls = generate_varied_calls(program.code, program.tests, rng, _MAX_CANDIDATE_TESTS)
    asserts = (
        f"assert {call} == {result}" for call in calls if (result := _compute_result_literal(program, call, harness))
    )
    return _add_passing_tests(program, asserts, harness, untrusted=False)


def _compute_result_literal(program: CorrectProgram, call: str, harness: Harness) -> str | None:
    """Return the source of the result of `call` if it is a short literal, or else None.

    A result that contains a float is rejected, since another correct program may round it differently.
    """
    probe = f"assert {call} == NotImplemented"
    report = _run_with_added_tests(program, [probe], harness, untrusted=False)
    failures = [outcome for outcome in report.outcomes if outcome.status != "passed"] if report else []
    if len(failures) != 1 or not (result := failures[0].actual) or len(result) > _MAX_RESULT_CHARS:
        return None
    try:
        ast.literal_eval(tree := parse_expression(result))
    except SyntaxError, ValueError, TypeError:
        return None
    return None if any(isinstance(getattr(node, "value", None), float) for node in ast.walk(tree)) else result


def _add_passing_tests(
    program: CorrectProgram, asserts: Iterable[str], harness: Harness, *, untrusted: bool
) -> CorrectProgram:
    kept: list[str] = []
    original_count = harness.run(
        Program(program.code), program.tests, untrusted=untrusted, mode=ExecutionMode.DIRECT
    ).total

    def passes_repeatedly(test: str) -> bool:
        reports = (
            _run_with_added_tests(program, [*kept, test], harness, untrusted=untrusted)
            for _ in range(_VALIDATION_RUN_COUNT)
        )
        return all(report and report.passed == report.total == original_count + len(kept) + 1 for report in reports)

    new_tests = (test for test in asserts if test not in kept and test not in program.tests)
    for test in islice(filter(passes_repeatedly, new_tests), _MAX_ADDED_TESTS):
        kept.append(test)  # append at once: the next test is validated together with `kept`
    return replace(program, tests=_append_tests(program.tests, kept)) if kept else program


def _run_with_added_tests(
    program: CorrectProgram, added_tests: list[str], harness: Harness, *, untrusted: bool
) -> TestReport | None:
    try:
        tests = _append_tests(program.tests, added_tests)
        return harness.run(
            Program(program.code), tests, limits=_LIMITS, untrusted=untrusted, mode=ExecutionMode.DIRECT, max_failures=0
        )
    except InputError:  # the added text is not valid Python
        return None


def _append_tests(tests: str, added_tests: list[str]) -> str:
    return "\n".join([tests.rstrip(), *added_tests]) + "\n"
