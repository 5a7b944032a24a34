"""Collects the plausible patches of one region, and decides how long to search for alternatives."""

import ast
from functools import cached_property
from math import inf

from bugforge_env import source
from bugforge_env.env import Attempt, ProgramVariant
from bugforge_env.fix_actions import OPERATORS
from bugforge_env.harness import TestReport
from bugforge_env.repair.minimization import minimize_patch
from bugforge_env.repair.patch_tester import PatchTester
from bugforge_env.repair.ranking import static_checks
from bugforge_env.repair.ranking.call_extraction import ExtractedCalls, extract_calls
from bugforge_env.repair.ranking.differential_testing import DifferentialTester, ExecutionProfile
from bugforge_env.repair.ranking.selection import PlausiblePatch, rank_patches
from bugforge_env.repair.target import RepairTarget
from bugforge_env.task import Program

_MAX_PATCHES = 8
_MIN_EXTRA_RUNS = 30
_MAX_SMALL_SUITE_TESTS = 3
_LINES_PER_RUN = 25
_RUNS_FOR_LOW_CONFIDENCE = 300
_RUNS_FOR_MISSED_EXAMPLE = 1_500
_PROJECT_RUNS_FOR_DEAD_CODE = 150


class PatchRanker:
    """Minimizes, filters and profiles each passing variant that the search with `tester` finds in `target`."""

    def __init__(self, tester: PatchTester, target: RepairTarget) -> None:
        self._tester, self._target, self._start = tester, target, tester.state.start
        self.patches: list[PlausiblePatch] = []
        """The accepted patches, in the order in which they were found."""
        self._first_patch_runs = 0
        self._low_confidence_runs = 0
        self._expansion_cost = self._start.program.code.count("\n") // _LINES_PER_RUN
        """The cost of the search apart from its test runs, in runs. In a long file everything costs more."""
        self._seen_trees: set[str] = set()
        self._test_inputs: tuple[ExtractedCalls, DifferentialTester] | None = None
        self._baseline_work: int | None = None

    def add_patch(self, variant: ProgramVariant) -> None:
        """Add the passing `variant`, unless it bypasses an obstacle, is overfitted or equals an earlier patch."""
        tester, runs_before = self._tester, self._tester.state.test_runs
        patch = self._target.filter_patch(minimize_patch(variant, tester), is_untrusted=tester.is_untrusted)
        if patch is None:
            return
        tree = source.parse_source(patch.program.code, "code")
        if (tree_dump := ast.dump(tree)) in self._seen_trees:
            return
        self._seen_trees.add(tree_dump)
        if self._test_inputs is None:
            test_calls = extract_calls(self._target.read_test_source(), tree)
            self._test_inputs = test_calls, DifferentialTester(tree, test_calls)
        test_calls, differential_tester = self._test_inputs
        if static_checks.is_overfitted(patch.edits, patch.report.total):
            return
        if static_checks.hardcodes_test_input(self._start.program.code, tree, test_calls.calls):
            return
        if not self.patches:
            self._first_patch_runs, self._baseline_work = (
                runs_before,
                max(self._start.report.max_executed_lines, variant.report.max_executed_lines),
            )
        # A file of a project cannot run generated tests apart from the project's own.
        profile = (
            ExecutionProfile() if self._target.is_project else differential_tester.compute_profile(patch.program, self)
        )
        self.patches.append(PlausiblePatch(patch, static_checks.count_dead_code(tree), profile))
        self._low_confidence_runs = self._compute_low_confidence_runs(rank_patches(self.patches)[0])

    def run_generated_tests(self, program: Program, tests: str) -> TestReport | None:
        return self._tester.run_generated_tests(program, tests, self._baseline_work or 0)

    def record_attempt(self, attempt: Attempt) -> None:
        """Count the expansion of an improving `attempt`, which takes about as long as one run for each line."""
        if self.patches and attempt.kept and attempt.result and not attempt.is_passing:
            self._expansion_cost += attempt.result.program.code.count("\n")

    def needs_alternatives(self, candidate_count: int) -> bool:
        """Return whether to continue, with `candidate_count` edits in the queue. Low confidence allows more runs."""
        extra_runs = self._tester.state.test_runs - self._first_patch_runs
        if self._target.is_project:  # every alternative costs a run of the whole suite
            return extra_runs < self._low_confidence_runs
        is_small_suite = self.patches[0].variant.report.total <= _MAX_SMALL_SUITE_TESTS
        max_runs = (_MIN_EXTRA_RUNS + self._first_patch_runs // 2) * (
            2 if is_small_suite else 1
        ) + self._low_confidence_runs
        # An empty queue needs an expansion, which only low confidence in the best patch justifies.
        is_justified = self._low_confidence_runs > 0 or (candidate_count > 1 and len(self.patches) < _MAX_PATCHES)
        return is_justified and extra_runs + self._expansion_cost < max_runs

    def _compute_low_confidence_runs(self, best: PlausiblePatch) -> int:
        """Return the additional test runs that the evidence against `best` justifies."""
        adds_dead_code = best.dead_code_count > self._initial_dead_code_count
        if self._target.is_project:
            return _PROJECT_RUNS_FOR_DEAD_CODE if adds_dead_code else 0
        if best.profile and best.profile.missed_examples:
            return _RUNS_FOR_MISSED_EXAMPLE
        has_synthesis_edit = any(
            edit.operator in OPERATORS and OPERATORS[edit.operator].is_synthesis for edit in best.variant.edits
        )
        has_low_confidence = has_synthesis_edit or adds_dead_code or (best.profile and best.profile.violates_type_hints)
        return _RUNS_FOR_LOW_CONFIDENCE if has_low_confidence else 0

    @cached_property
    def _initial_dead_code_count(self) -> float:
        try:
            return static_checks.count_dead_code(source.parse_source(self._start.program.code, "code"))
        except SyntaxError:
            return inf
