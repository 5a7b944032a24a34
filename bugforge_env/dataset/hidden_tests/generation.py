"""Generates hidden tests from the correct program's results on mutated inputs, or else by holding out visible tests."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from bugforge_env.analysis.input_mutation import Strictness
from bugforge_env.dataset.hidden_tests.cases import CallableNames, EqualityCase, extract_cases
from bugforge_env.dataset.hidden_tests.doctests import convert_examples, read_examples
from bugforge_env.dataset.hidden_tests.holdout import list_partitions
from bugforge_env.dataset.hidden_tests.results import ReferenceResult, compute_results, format_tests
from bugforge_env.dataset.hidden_tests.variants import mutate_cases
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.errors import InvalidTaskError, InvalidTestsError
from bugforge_env.harness import Harness, Limits, TestReport
from bugforge_env.patches.programs import dedent_code, try_parse_module
from bugforge_env.task import Program
from bugforge_env.validation.budgets import LINE_COUNTING_LIMITS, ExecutionBudget, depends_on_machine

_MAX_TESTS = 24
_MIN_TESTS = 8
_MAX_HOLDOUT_ATTEMPTS = 20
_MAX_OUTPUT_CHARS = 2_000_000
_BUGGY_CODE_BUDGET = ExecutionBudget(base_work=10_000, work_factor=20)
_CASE_BUDGET = ExecutionBudget(base_work=2_000, work_factor=6, min_cpu_seconds=0.5)
"""Each case runs twice. An input that needs far more work than the visible ones could time out a slower patch."""


def add_hidden_tests(program: CorrectProgram, harness: Harness) -> CorrectProgram:
    """Return `program` with hidden tests that it passes, on inputs that its visible tests lack.

    The result is deterministic. Visible tests may be held out to become hidden tests.

    Args:
        program: The correct program. If it already has hidden tests, it is returned unchanged.
        harness: Runs the program.

    Raises:
        InvalidTaskError: If no input can be mutated and no test can be held out.
    """
    if program.hidden_tests is not None:
        return program
    for visible, hidden in _SuiteGenerator(program, harness).generate_suites():
        if _passes_tests(program, hidden, harness) and (
            visible == program.tests or _passes_tests(program, visible, harness)
        ):
            return replace(program, tests=visible, hidden_tests=hidden)
    raise InvalidTaskError(
        f"{program.name}: no hidden test can be made, since no input can be mutated and no test can be held out "
        "(add tests or hidden_tests, or pass --no-hidden-tests)"
    )


def prepare_program(
    program: CorrectProgram, harness: Harness, *, make_hidden_tests: bool, untrusted: bool = False
) -> tuple[CorrectProgram, Callable[[str], bool]]:
    """Return the program to inject bugs into, and a predicate that selects the buggy code to keep.

    If hidden tests are generated here, the predicate requires them to detect the bug. Otherwise the buggy code would
    pass after a lookup table of the visible inputs.
    """
    if not make_hidden_tests or program.hidden_tests is not None:
        return program, lambda buggy_code: True
    program = add_hidden_tests(program, harness)
    return program, _HiddenTestFilter(program, harness, untrusted=untrusted).detects_bug


class _HiddenTestFilter:
    def __init__(self, program: CorrectProgram, harness: Harness, *, untrusted: bool) -> None:
        assert program.hidden_tests is not None
        self._correct, self._tests, self._harness = Program(program.code), program.hidden_tests, harness
        self._untrusted = untrusted
        self._limits = _BUGGY_CODE_BUDGET.make_limits(
            self._run_tests(self._correct, LINE_COUNTING_LIMITS).max_executed_lines
        )

    def detects_bug(self, buggy_code: str) -> bool:
        failure = self._run_tests(self._correct.with_code(buggy_code), self._limits).first_failure
        return failure is not None and not depends_on_machine(failure)

    def _run_tests(self, program: Program, limits: Limits) -> TestReport:
        return self._harness.run(
            program, self._tests, limits=limits, untrusted=self._untrusted, original=self._correct, max_failures=0
        )


def _passes_tests(program: CorrectProgram, tests: str, harness: Harness) -> bool:
    try:
        return harness.run(Program(program.code), tests, max_failures=0).all_passed
    except InvalidTestsError:
        return False


def _has_distinct_values(results: Sequence[ReferenceResult]) -> bool:
    """Return whether `results` differ. If not, a lookup table with their value as its default would pass."""
    return len({result.literal for result in results}) > 1


class _SuiteGenerator:
    def __init__(self, program: CorrectProgram, harness: Harness) -> None:
        self._program, self._harness = program, harness
        self._code = try_parse_module(program.code) or ast.Module()
        self._tests = self._parse_tests(program.tests)
        examples = read_examples(self._code, program.tests)
        # An example in the code's own docstrings remains visible there, so it cannot be held out.
        is_in_code = any(f">>> {example.source}" in program.code for example in examples)
        partitions = () if is_in_code else list_partitions(self._tests, examples)
        self._partitions = [partition for partition in partitions if partition.unit_count > 1]
        work = harness.run(Program(program.code), program.tests, limits=LINE_COUNTING_LIMITS).max_executed_lines
        self._limits = _CASE_BUDGET.make_limits(work, limits=Limits(output_chars=_MAX_OUTPUT_CHARS))

    def _parse_tests(self, tests: str) -> ast.Module:
        examples = read_examples(self._code, tests)
        return convert_examples(examples) if examples else try_parse_module(dedent_code(tests)) or ast.Module()

    def generate_suites(self) -> Iterator[tuple[str, str]]:
        """Yield candidate pairs of visible and hidden tests, in order of preference."""
        cases = extract_cases(self._code, self._tests)
        originals = self._compute_results(cases)
        mutated = self._compute_mutated_results(originals, Strictness.EXACT_RANGES, Strictness.WIDER_RANGES)
        if _has_distinct_values(mutated):
            yield self._program.tests, format_tests(self._tests, mutated)
        elif mutated:
            yield from self._hold_out_distinct_result(originals, mutated)
        for unit_count, select_units in self._partitions:
            yield select_units(range(0, unit_count, 2)), select_units(range(1, unit_count, 2))
        if _has_distinct_values(mutated := self._compute_mutated_results(originals, Strictness.COMMON_INVARIANTS)):
            yield self._program.tests, format_tests(self._tests, mutated)

    def _compute_results(self, cases: Sequence[EqualityCase]) -> list[ReferenceResult]:
        try:
            return compute_results(self._program.code, self._tests, cases, self._harness, self._limits)
        except InvalidTestsError:  # a case does not compile outside its test, as with `await`
            return []

    def _compute_mutated_results(
        self, originals: Sequence[ReferenceResult], *strictness_levels: Strictness
    ) -> list[ReferenceResult]:
        """Return results for mutated inputs, of the kinds in `originals`, with as many distinct values as possible.

        Each of `strictness_levels` is used only if the earlier ones give too few results.
        """
        cases, kinds = [result.case for result in originals], {result.kind for result in originals}
        by_literal: dict[str, dict[str, ReferenceResult]] = defaultdict(dict)
        for strictness in strictness_levels:
            variants = mutate_cases(cases, self._code, CallableNames.from_modules(self._code, self._tests), strictness)
            for result in self._compute_results(variants):
                if result.kind in kinds:
                    by_literal[result.literal][result.case.text] = result
            if len(by_literal) > 1 and sum(map(len, by_literal.values())) >= _MIN_TESTS:
                break
        interleaved = chain(*zip_longest(*(results.values() for results in by_literal.values())))
        return [result for result in interleaved if result][:_MAX_TESTS]

    def _hold_out_distinct_result(
        self, originals: Sequence[ReferenceResult], mutated: list[ReferenceResult]
    ) -> Iterator[tuple[str, str]]:
        """Yield suites that hold out one visible test whose result differs from the constant that passes `mutated`."""
        for unit_count, select_units in self._partitions:
            for index in reversed(range(min(unit_count, _MAX_HOLDOUT_ATTEMPTS))):
                visible = select_units(set(range(unit_count)) - {index})
                remaining = {case.text for case in extract_cases(self._code, self._parse_tests(visible))}
                held_out = [result for result in originals if result.case.text not in remaining]
                if any(result.literal != mutated[0].literal for result in held_out):
                    yield visible, format_tests(self._tests, [*held_out, *mutated])
