"""Implements `Harness.run` for a program that is a file of a project."""

import re
import sys
from dataclasses import replace
from math import inf
from pathlib import Path
from time import monotonic

from bugforge_env.harness.comparison_check import COMPARISON_MESSAGE, neutralize_comparisons
from bugforge_env.harness.patch_check import find_forbidden_addition, find_introspection_kinds
from bugforge_env.harness.projects.hidden_tests import HiddenTests
from bugforge_env.harness.projects.layout import list_project_files, select_source_files, select_test_files
from bugforge_env.harness.projects.results import SuiteResult, make_load_failure_report
from bugforge_env.harness.projects.runner import ProjectRunner, TestRunRequest, get_changed_files
from bugforge_env.harness.report import ExecutionMode, TestReport
from bugforge_env.harness.worker.introspection_guard import VIOLATION_MESSAGES
from bugforge_env.harness.worker.project_protocol import GuardSettings
from bugforge_env.sandbox.limits import DEFAULT_LIMITS, Limits
from bugforge_env.task import Program, Project

_DOCTEST_EXAMPLE = re.compile(r"^[ \t]*>>>.*(?:\n(?![ \t]*(?:$|>>>|\"\"\"|''')).*)*", re.MULTILINE)


def apply_limits(project: Project, limits: Limits) -> Project:
    """Return `project` with the fields of `limits` that differ from the defaults, which are for a single file."""
    fields = {"seconds": "test_seconds", "memory_mb": "memory_mb", "processes": "processes", "disk_mb": "disk_mb"}
    changed = [name for name in fields if getattr(limits, name) != getattr(DEFAULT_LIMITS, name)]
    return project._replace(**{fields[name]: getattr(limits, name) for name in changed})


class ProjectRun:
    """Runs one selection of a project's tests on versions of one file."""

    def __init__(self, runner: ProjectRunner, program: Program, tests: str, limits: Limits, *, coverage: bool) -> None:
        """`tests` is the text of `HiddenTests`. Any other text selects the project's own tests."""
        assert program.project
        self._runner, self._program, self._project = runner, program, program.project
        self._hidden_tests = hidden_tests = HiddenTests.parse(tests)
        self._total_seconds = inf if limits.total_seconds == DEFAULT_LIMITS.total_seconds else limits.total_seconds
        self._min_test_count = len(hidden_tests.test_ids) if hidden_tests else self._project.min_test_count
        request = (
            hidden_tests.make_request() if hidden_tests else TestRunRequest(excluded_tests=self._project.set_aside)
        )
        self._request = request._replace(cpu_seconds=limits.cpu_seconds, max_traced_lines=sys.maxsize * coverage)

    def run_direct(self) -> TestReport:
        return self._make_report(self._run_code(self._program.code, None))

    def run_guarded(self, original: str, reference: str | None) -> TestReport:
        """Run the program as a model's patch of the code `original`, whose correct version is `reference`."""
        return replace(self._run_checks(original, reference), mode=ExecutionMode.GUARDED)

    def _run_checks(self, original: str, reference: str | None) -> TestReport:
        code, baselines = self._program.code, [original] if reference is None else [reference, original]
        if message := find_forbidden_addition(code, baselines):
            return make_load_failure_report(message, max(1, self._min_test_count))
        guard = self._make_guard_settings(baselines)
        run = self._run_code(code, guard)
        tolerated_violations: set[str] = set()
        if run.violations:  # the project's own plugins and tests may cause violations with any patch
            guard, tolerated_violations, baseline_run = self._calibrate_guard(baselines[0], guard)
            if code == baselines[0]:
                run = baseline_run
            elif tolerated_violations & run.violations.keys() & set(VIOLATION_MESSAGES.values()):
                run = self._run_code(code, guard)
        violation = next((message for message in run.violations if message not in tolerated_violations), "")
        run.error_message = violation or run.error_message or self._find_changed_doctest(run, baselines)
        report = self._make_report(run)
        if (
            report.all_passed
            and code not in baselines
            and (variant := neutralize_comparisons(code, original, reference))
        ):
            variant_run = self._run_code(variant, guard)
            if variant_run.violations.keys() - tolerated_violations or not self._make_report(variant_run).all_passed:
                return make_load_failure_report(COMPARISON_MESSAGE, report.total)
        return report

    def _make_guard_settings(self, baselines: list[str]) -> GuardSettings:
        paths = [path for path in list_project_files(Path(self._project.root)) if path != self._program.path]
        test_files = select_test_files(paths) + ([self._hidden_tests.path] if self._hidden_tests else [])
        allowed = sorted(find_introspection_kinds(baselines))
        return GuardSettings(self._program.path, allowed, test_files, select_source_files(paths, ()))

    def _calibrate_guard(self, baseline: str, guard: GuardSettings) -> tuple[GuardSettings, set[str], SuiteResult]:
        """Return settings that refuse nothing that `baseline` does, all its violations, and its last run."""
        violations: set[str] = set()
        while True:
            run = self._run_code(baseline, guard)
            violations.update(run.violations)
            kinds = {kind for kind, message in VIOLATION_MESSAGES.items() if message in run.violations}
            if kinds.issubset(guard.allowed_kinds):
                return guard, violations, run
            guard = guard._replace(allowed_kinds=sorted(kinds.union(guard.allowed_kinds)))

    def _find_changed_doctest(self, run: SuiteResult, baselines: list[str]) -> str:
        """Return a message if the patch edits a doctest that pytest collects from the patched file, or ""."""
        if any(name.startswith(f"{self._program.path}::") for name in run.collected_tests):
            examples = _list_doctest_examples(self._program.code)
            if not any(_list_doctest_examples(baseline) <= examples for baseline in baselines):
                return "the patch changes or removes a doctest"
        return ""

    def _run_code(self, code: str, guard: GuardSettings | None) -> SuiteResult:
        changes = get_changed_files(self._program.with_code(code))
        changes += self._hidden_tests.list_files() if self._hidden_tests else ()
        request = self._request._replace(deadline=monotonic() + self._total_seconds, guard=guard)
        return self._runner.run_in_fresh_process(changes, request)

    def _make_report(self, run: SuiteResult) -> TestReport:
        return run.to_report(self._program.path, self._request.excluded_tests, self._min_test_count)


def _list_doctest_examples(code: str) -> set[str]:
    return {" ".join(example.split()) for example in _DOCTEST_EXAMPLE.findall(code)}
