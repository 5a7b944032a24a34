"""Spectrum-based fault localization: the suspiciousness of a line, from the tests that execute it."""

from collections import Counter
from collections.abc import Iterable
from math import sqrt
from typing import Any, NamedTuple


class Coverage:
    """The lines that each test of a group executes. Tests with equal coverage are processed once."""

    def __init__(self, lines_by_test: Iterable[frozenset[int]]) -> None:
        self._test_counts = Counter(lines_by_test)
        self.test_count = self._test_counts.total()

    def count_tests(self, lines: range) -> int:
        """Return the number of tests that execute at least one of `lines`."""
        return sum([count for executed, count in self._test_counts.items() if not executed.isdisjoint(lines)])

    def count_tests_by_line(self) -> Counter[int]:
        counts = Counter[int]()
        for executed, count in self._test_counts.items():
            counts.update(dict.fromkeys(executed, count))
        return counts

    def get_fraction(self, count: int) -> float:
        """Return `count` as a fraction of the group's tests, or 0 if the group is empty."""
        return count / self.test_count if self.test_count else 0.0


class LineScore(NamedTuple):
    """The evidence against a line, or against the lines of one statement."""

    ochiai: float
    """1 if all failing tests execute it and no passing test does."""
    failing_fraction: float
    """The fraction of the failing tests that execute it."""
    passing_fraction: float

    @property
    def suspiciousness(self) -> float:
        return float(compute_suspiciousness(self.ochiai, self.failing_fraction))


def compute_suspiciousness(ochiai: Any, failing_fraction: Any) -> Any:
    """Combine two fields of `LineScore`, given as numbers or as arrays.

    One edit can fix only the tests that reach it, so a line that all failing tests execute ranks well ahead.
    """
    return ochiai * failing_fraction


class Spectrum(NamedTuple):
    """The coverage of one file by the failing and by the passing tests."""

    failing: Coverage
    passing: Coverage

    def score_counts(self, failed_count: int, passed_count: int) -> LineScore:
        """Score a line that `failed_count` failing and `passed_count` passing tests execute."""
        total_failed_count = self.failing.test_count
        ochiai = failed_count / sqrt(total_failed_count * (failed_count + passed_count)) if failed_count else 0.0
        return LineScore(ochiai, self.failing.get_fraction(failed_count), self.passing.get_fraction(passed_count))

    def score_range(self, lines: range) -> LineScore:
        return self.score_counts(self.failing.count_tests(lines), self.passing.count_tests(lines))

    def score_import(self) -> LineScore:
        """Score a line that runs on import, and therefore for every test."""
        return self.score_counts(self.failing.test_count, self.passing.test_count)

    def score_lines(self) -> dict[int, LineScore]:
        """Score each line that a failing test executes, in ascending order."""
        failed_counts, passed_counts = self.failing.count_tests_by_line(), self.passing.count_tests_by_line()
        return {line: self.score_counts(failed_counts[line], passed_counts[line]) for line in sorted(failed_counts)}
