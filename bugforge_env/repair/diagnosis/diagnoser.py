"""Runs a program to determine why its tests fail, and checks that a patch does not merely bypass an obstacle."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.harness import Harness, Limits, Outcome, TestReport
from bugforge_env.harness.worker.obstacles import MEMORY
from bugforge_env.repair.diagnosis.inputs import MissingInputAnalysis
from bugforge_env.repair.diagnosis.loops import instrument_loops
from bugforge_env.repair.diagnosis.masking import (
    MaskedProgram,
    is_input_supplied_to_import,
    is_top_level_tested,
    mask_statements,
)
from bugforge_env.repair.diagnosis.obstacle import Obstacle, describe_failing_test
from bugforge_env.repair.diagnosis.silent_accesses import list_modules
from bugforge_env.repair.diagnosis.user_environment import UserEnvironment
from bugforge_env.task import Program
from bugforge_env.userfiles.data_flow import get_line_range
from bugforge_env.userfiles.embedded_tests import find_tested_names
from bugforge_env.userfiles.top_level import TopLevelAnalysis

_MAX_TRACE_WORK = 100_000
_MAX_TRACE_SECONDS = 0.4
_MAX_PROBE_WORK = 1_000_000
_MAX_REPAIRED_WORK = 10_000
"""Executed lines per test. A test that timed out ran thousands of times more, so an optimization cannot reach this."""
_EXACT_COMPARISON = re.compile(r"== *(?!True|False| )|assert(?:Almost|List|Dict)?Equal\(|>>> ")
_NEGATIVE_CHECK = re.compile(r"False|assert not ")
_WAIT_CALL = re.compile(r"\b(?:sleep|wait)\b")
_EXTERNAL_ACCESS = re.compile(r"\b(?:open|os|pathlib|glob|shutil|subprocess|socket|urllib|http|requests|sqlite3)\b")
_MEMORY_RETRY_FACTOR = 4
_MAX_MASKING_ROUNDS = 20


class Diagnosis(NamedTuple):
    report: TestReport
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def cause(self) -> str:
        """The most likely cause of the failures other than a bug, or "" if there is none."""
        return self.blocking_cause or next((obstacle.cause for obstacle in self.obstacles if obstacle.cause), "")

    @property
    def blocking_cause(self) -> str:
        """The cause that makes every patch unacceptable, or "" if there is none."""
        return next((obstacle.cause for obstacle in self.obstacles if obstacle.protected_nodes is None), "")


@dataclass(slots=True)
class Diagnoser:
    """Diagnoses variants of one program against `tests`. Results are memoized by the program's code."""

    tests: str
    harness: Harness
    limits: Limits
    environment: UserEnvironment
    _coverage_reports: dict[str, TestReport] = field(default_factory=dict)
    _diagnoses: dict[str, Diagnosis] = field(default_factory=dict)

    def diagnose(self, program: Program, *, is_rerun_later: bool = False) -> Diagnosis:
        """Return the test report of `program`, and the obstacles that explain its failures.

        Args:
            program: The program to run.
            is_rerun_later: Whether the search will run `program` with the full limits. If so, that run is skipped here
                for a loop that is probably endless.
        """
        if program.code not in self._diagnoses:
            self._diagnoses[program.code] = self._compute_diagnosis(program, is_rerun_later=is_rerun_later)
        return self._diagnoses[program.code]

    def find_bypassed_obstacle(self, program: Program, patched: Program) -> Obstacle | None:
        """Return the obstacle of `program` that `patched` bypasses, or None if there is none."""
        for obstacle in self.diagnose(program).obstacles:
            if obstacle.is_bypassed_by(
                source.parse_source(patched.code, "code"), source.parse_source(program.code, "code")
            ):
                return obstacle
            if obstacle.max_work:
                report = self._run_with_coverage(patched)
                if not (report.all_passed and report.max_executed_lines <= obstacle.max_work):
                    return obstacle
        return None

    def mask_interactive_code(self, program: Program) -> MaskedProgram:
        """Mask the top-level statements that need user input or a missing resource and keep `program` from loading."""
        masked = MaskedProgram(program)
        if (
            is_top_level_tested(self.tests)
            or not (tree := parse_program(program))
            or self._run_with_coverage(program).loaded
        ):
            return masked
        if is_input_supplied_to_import(self.tests) and not any(
            self._find_missing_inputs(program, self._run_with_coverage(program))
        ):
            return masked
        top_level, tested_names = TopLevelAnalysis(tree), find_tested_names(self.tests)
        seeds = set(filter(top_level.has_user_input, top_level.statements))
        for _ in range(_MAX_MASKING_ROUNDS):
            masked = mask_statements(program, tree, top_level.find_interactive_statements(seeds, tested_names))
            report = self._run_with_coverage(masked.program)
            # Tests may reach a function without naming it, as `check(candidate)` and `doctest.testmod` do.
            called_names = top_level.find_called_names({line for outcome in report.outcomes for line in outcome.lines})
            if report.loaded and not called_names <= tested_names:
                tested_names |= called_names
                continue
            executed_lines = report.load_lines | {report.error_line}
            last_statement = next(
                (node for node in reversed(tree.body) if not executed_lines.isdisjoint(get_line_range(node))), None
            )
            if report.loaded or last_statement not in top_level.statements or last_statement in seeds:
                break
            is_import = any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(last_statement))
            is_slow_output = _has_only_limit_failures(report) and top_level.has_name_use(last_statement, "print")
            if is_import or not (is_slow_output or any(self._find_missing_inputs(masked.program, report))):
                break
            seeds.add(last_statement)
        return masked

    def _compute_diagnosis(self, program: Program, *, is_rerun_later: bool) -> Diagnosis:
        report = self._run_with_coverage(program)
        if report.all_passed:
            return Diagnosis(self._run_tests(program, self.limits))
        obstacles = (*self._find_missing_inputs(program, report), *self._protect_print_statements(program, report))
        diagnosis = Diagnosis(report, obstacles)
        if (
            diagnosis.blocking_cause
            or not _has_only_limit_failures(report)
            or self._probe_loops(program, requires_proof=True)
        ):
            return diagnosis
        is_likely_endless = self._is_likely_endless(program, report)
        if not (is_likely_endless and is_rerun_later):
            report = self._run_tests(program, self.limits)
            if _exceeds_memory(report):
                report = self._run_tests(
                    program, replace(self.limits, memory_mb=_MEMORY_RETRY_FACTOR * self.limits.memory_mb)
                )
                if _exceeds_memory(report) and self._checks_exact_values(report):  # unbounded allocation is a bug
                    return diagnosis
        if report.all_passed:
            return Diagnosis(report)
        if not _has_only_limit_failures(report):
            return Diagnosis(report, (*self._find_late_obstacles(program), *obstacles))
        cause = self._describe_limit(report)
        limit = Obstacle(cause, (), max_work=_MAX_REPAIRED_WORK) if is_likely_endless else Obstacle(cause)
        return Diagnosis(report, (limit, *obstacles))

    def _find_late_obstacles(self, program: Program) -> Iterator[Obstacle]:
        """Yield the missing inputs that a slow test accesses only after the limits of the first coverage run."""
        if program.files or _EXTERNAL_ACCESS.search(program.code):
            report = self.harness.run(program, self.tests, limits=self.limits, coverage=True, max_failures=0)
            yield from self._find_missing_inputs(program, report)

    def _is_likely_endless(self, program: Program, report: TestReport) -> bool:
        """Return whether a loop makes no measurable progress, and the tests would fail a patch that exits it early."""
        if _WAIT_CALL.search(program.code) or not self._checks_exact_values(report):
            return False
        return self._probe_loops(program, requires_proof=False)

    def _checks_exact_values(self, report: TestReport) -> bool:
        """Return whether a patch that ends the computation early would fail the failing tests in `report`."""
        names = [outcome.name for outcome in report.outcomes if outcome.status != "passed"]
        tests = "\n".join(names) if all(name.startswith("assert") for name in names) else self.tests
        return bool(_EXACT_COMPARISON.search(tests) or _NEGATIVE_CHECK.search(self.tests))

    def _run_with_coverage(self, program: Program) -> TestReport:
        if program.code not in self._coverage_reports:
            limits = replace(self.limits, work=_MAX_TRACE_WORK, seconds=min(self.limits.seconds, _MAX_TRACE_SECONDS))
            report = self.harness.run(program, self.tests, limits=limits, coverage=True, max_failures=2)
            self._coverage_reports[program.code] = report
        return self._coverage_reports[program.code]

    def _run_tests(self, program: Program, limits: Limits) -> TestReport:
        return self.harness.run(program, self.tests, limits=limits, max_failures=0)

    def _find_missing_inputs(self, program: Program, report: TestReport) -> Iterator[Obstacle]:
        if tree := parse_program(program):
            analysis = MissingInputAnalysis(
                program, tree, self.tests, self.environment, lambda module: self._is_misspelled(program, module)
            )
            yield from analysis.find_obstacles(report)

    def _is_misspelled(self, program: Program, module: str) -> bool:
        """Return whether an available module has a name similar to `module`, and the members that `program` uses."""
        root, dot, _ = module.partition(".")
        if dot:  # a submodule of an installed namespace package may be a separate distribution
            return root in sys.stdlib_module_names or any(path.startswith(f"{root}/") for path, _ in program.files)
        available = list_modules(program) - {module}
        # A name with a different first letter is a different library, such as `ujson`.
        similar = sorted(name for name in available if name[:1].lower() == module[:1].lower())
        for name in get_close_matches(module.lower(), similar, n=1, cutoff=0.75):
            corrected = program.with_code(re.sub(rf"\b{re.escape(module)}\b", name, program.code))
            return any(outcome.status != "error" for outcome in self._run_with_coverage(corrected).outcomes)
        return False

    def _protect_print_statements(self, program: Program, report: TestReport) -> tuple[Obstacle, ...]:
        """Protect the top-level `print` statements, so that a function that raises in one is repaired, not its call."""
        if report.loaded or is_top_level_tested(self.tests) or not (tree := parse_program(program)):
            return ()
        top_level = TopLevelAnalysis(tree)
        nodes = [node for node in top_level.statements if report.error_line not in get_line_range(node)]
        return (Obstacle("", tuple(ast.dump(node) for node in nodes if top_level.has_name_use(node, "print"))),)

    def _probe_loops(self, program: Program, *, requires_proof: bool) -> bool:
        """Return whether a loop of `program` is endless, or a test that the coverage run did not reach fails."""
        if not (tree := parse_program(program)):
            return True
        # A `while` loop may sleep in each iteration, and the probe needs at least two.
        has_while = any(isinstance(node, ast.While) for node in ast.walk(tree))
        seconds = self.limits.seconds if has_while else min(self.limits.seconds, _MAX_TRACE_SECONDS)
        limits = replace(self.limits, work=_MAX_PROBE_WORK, seconds=seconds, total_seconds=self.limits.seconds)
        report = self.harness.run(
            instrument_loops(program, tree, requires_proof=requires_proof), self.tests, limits=limits
        )
        return any(_is_functional_failure(outcome) and not outcome.obstacle for outcome in report.outcomes)

    def _describe_limit(self, report: TestReport) -> str:
        failure = next(outcome for outcome in report.outcomes if outcome.status != "passed")
        subject = describe_failing_test(report, failure)
        location = f" (line {failure.line})" if failure.line else ""
        if failure.status != "timeout":
            return f"{subject} exceeds a limit of the sandbox{location}: {failure.message}. Use a smaller input."
        return (
            f"{subject} exceeds the timeout of {self.limits.seconds:g} s{location}, and no loop was shown to be "
            "endless. If it is only slow, raise the timeout (--timeout)."
        )


def parse_program(program: Program) -> ast.Module | None:
    """Return the syntax tree of `program`, or None on a syntax error. Excessive nesting raises InvalidSourceError."""
    try:
        return source.parse_source(program.code, "code")
    except SyntaxError:
        return None


def _get_exceeded_limit(outcome: Outcome) -> str | None:
    if outcome.status == "passed":
        return None
    if any(access.kind == MEMORY for access in outcome.accesses):
        return "memory"
    return outcome.limit or ("time" if outcome.status == "timeout" else None)


def _exceeds_memory(report: TestReport) -> bool:
    return _has_only_limit_failures(report) and "memory" in map(_get_exceeded_limit, report.outcomes)


def _is_functional_failure(outcome: Outcome) -> bool:
    return outcome.status != "passed" and not _get_exceeded_limit(outcome)


def _has_only_limit_failures(report: TestReport) -> bool:
    """Return whether some tests in `report` exceeded a limit, and all others passed."""
    return not report.all_passed and not any(map(_is_functional_failure, report.outcomes))
