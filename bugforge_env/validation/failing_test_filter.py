"""Runs low-priority candidates on up to two failing tests, and on the full suite only if one passes."""

from dataclasses import replace
from typing import NamedTuple

from bugforge_env.harness import TestReport

_MAX_SELECTED_TESTS = 2


class FailingTestFilter(NamedTuple):
    base_report: TestReport
    selected_indices: tuple[int, ...]
    """Indices into `base_report.outcomes`."""
    skipped_units: frozenset[int]
    """The units of all other tests."""

    @classmethod
    def from_report(cls, base_report: TestReport) -> FailingTestFilter | None:
        """Return the filter for edits of the program with `base_report`, or None if it would save little."""
        if not base_report.loaded or base_report.total <= _MAX_SELECTED_TESTS:
            return None
        outcomes = base_report.outcomes
        failing_indices = [index for index, outcome in enumerate(outcomes) if outcome.status != "passed"]
        # The test that executes the fewest lines is the cheapest, and the most likely to reach only one bug.
        failing_indices.sort(key=lambda index: len(outcomes[index].lines))
        selected = tuple(failing_indices[: _MAX_SELECTED_TESTS if base_report.total > 2 * _MAX_SELECTED_TESTS else 1])
        skipped_units = frozenset(unit for index, unit in enumerate(base_report.unit_indices) if index not in selected)
        return cls(base_report, selected, skipped_units)

    def is_independent(self, filter_report: TestReport) -> bool:
        """Return whether the selected tests keep their outcomes in `filter_report`, a run without the others."""
        return filter_report.total == self.base_report.total and all(
            filter_report.outcomes[index] == self.base_report.outcomes[index] for index in self.selected_indices
        )

    def make_rejection_report(self, filter_report: TestReport) -> TestReport | None:
        """Return the report of a candidate that `filter_report` rejects, or None if all tests must run.

        The tests that did not run keep their outcomes from `base_report`.
        """
        if filter_report.passed or filter_report.total != self.base_report.total:
            return None
        selected_outcomes = {index: filter_report.outcomes[index] for index in self.selected_indices}
        if not filter_report.loaded or any(outcome.status == "timeout" for outcome in selected_outcomes.values()):
            return filter_report
        outcomes = list(self.base_report.outcomes)
        for index, outcome in selected_outcomes.items():
            outcomes[index] = outcome
        return replace(self.base_report, outcomes=tuple(outcomes), is_partial=True)
