"""Checks that a bug is atomic: its complete fix passes the tests, and no partial fix does."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain, combinations

from bugforge_env.dataset.pdb.edits import EditBlock, apply_edits
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.harness import ExecutionMode, Harness, TestReport
from bugforge_env.source import split_lines
from bugforge_env.task import LineEdit, Program
from bugforge_env.validation.budgets import LINE_COUNTING_LIMITS, ExecutionBudget, depends_on_machine

_MAX_EXHAUSTIVE_EDITS = 6
_VARIANT_BUDGET = ExecutionBudget(base_work=2000, work_factor=10, base_cpu_seconds=0.5, slowdown_factor=10)


class _RunVerdict(Enum):
    PASSED = auto()
    FAILED = auto()
    INCONCLUSIVE = auto()
    """The run exceeded a time or memory limit, and might pass with a higher one."""


class AtomicityChecker:
    """Runs variants of the correct `program` against its visible tests, and caches the verdict of each variant."""

    def __init__(self, program: CorrectProgram, harness: Harness, *, untrusted: bool) -> None:
        self._reference, self._tests, self._harness = Program(program.code), program.tests, harness
        self._untrusted = untrusted
        self._reference_report = report = harness.run(
            self._reference,
            self._tests,
            limits=LINE_COUNTING_LIMITS,
            coverage=True,
            untrusted=untrusted,
            mode=ExecutionMode.DIRECT,
        )
        self._limits = _VARIANT_BUDGET.make_limits(report.max_executed_lines, report.max_test_seconds)
        self._verdicts: dict[str, _RunVerdict] = {}

    def find_mutable_lines(self, *, only_covered: bool) -> frozenset[int]:
        """Return the numbers of the lines that hold code or, if `only_covered`, of those that the tests execute."""
        if only_covered:
            return self._reference_report.load_lines.union(
                *(outcome.lines for outcome in self._reference_report.outcomes)
            )
        numbered_lines = enumerate(split_lines(self._reference.code), 1)
        return frozenset(
            number for number, line in numbered_lines if line.strip() and not line.lstrip().startswith("#")
        )

    def is_atomic(self, buggy_code: str, fixes: Sequence[EditBlock]) -> bool:
        """Return whether `buggy_code` passes with all `fixes` applied, and fails with each partial fix."""
        partially_fixed = (apply_edits(buggy_code, edits) for edits in _iter_partial_fixes(fixes))
        if any(self._get_verdict(code) is not _RunVerdict.FAILED for code in partially_fixed):
            return False
        return self._get_verdict(apply_edits(buggy_code, *fixes)) is _RunVerdict.PASSED

    def _get_verdict(self, code: str) -> _RunVerdict:
        if code not in self._verdicts:
            report = self._harness.run(
                self._reference.with_code(code),
                self._tests,
                limits=self._limits,
                untrusted=self._untrusted,
                mode=ExecutionMode.DIRECT,
                original=self._reference,
                max_failures=0,
            )
            self._verdicts[code] = _classify_report(report)
        return self._verdicts[code]


def _classify_report(report: TestReport) -> _RunVerdict:
    failure = report.first_failure
    if failure is None:
        return _RunVerdict.PASSED
    exceeded_limit = failure.status == "timeout" or depends_on_machine(failure)
    return _RunVerdict.INCONCLUSIVE if exceeded_limit else _RunVerdict.FAILED


def _iter_partial_fixes(fixes: Sequence[EditBlock]) -> Iterator[Sequence[LineEdit]]:
    """Yield every proper subset of the edits in `fixes`, if there are at most `_MAX_EXHAUSTIVE_EDITS` edits.

    Otherwise yield each proper subset of `fixes`, and each proper subset of one fix together with all other fixes.
    """
    edits = list(chain(*fixes))
    if len(edits) <= _MAX_EXHAUSTIVE_EDITS:
        yield from _iter_proper_subsets(edits)
        return
    yield from (list(chain(*chosen)) for chosen in _iter_proper_subsets(fixes))
    for fix in fixes:
        other_edits = [edit for edit in edits if edit not in fix]
        yield from ([*other_edits, *part] for part in _iter_proper_subsets(fix))


def _iter_proper_subsets[Item](items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    """Yield the proper subsets of `items` in decreasing size, since larger partial fixes are more likely to pass."""
    return chain.from_iterable(combinations(items, size) for size in reversed(range(len(items))))
