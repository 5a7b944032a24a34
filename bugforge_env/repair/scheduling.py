"""Divides the test runs of a search among regions, by their suspiciousness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf

from bugforge_env.env import ProgramVariant
from bugforge_env.repair.region_search import RegionSearch
from bugforge_env.repair.target import SuspiciousRegion

# Costs are in runs of a hot patch.
_TIME_SLICE_COST = 48
_OPENING_COST = 40
_FRESH_PROCESS_COST = 5
_MIN_COST_AFTER_IMPROVEMENT = 400
_LATER_MIN_BATCH_SIZE = 10


@dataclass(slots=True)
class _RegionEntry:
    region: SuspiciousRegion
    search: RegionSearch | None = None

    @property
    def run_cost(self) -> int:
        return _FRESH_PROCESS_COST if self.region.runs_on_import else 1

    @property
    def test_runs(self) -> int:
        return self.search.state.test_runs if self.search else 0

    @property
    def priority(self) -> float:
        """The probability of a fix in the next run falls about as the square of the runs so far."""
        return self.region.suspiciousness / (_OPENING_COST + self.test_runs * self.run_cost) ** 2


class RegionScheduler:
    """Gives each region time slices, and opens its search at the first one.

    Args:
        regions: The regions to search.
        open_search: Returns the search of a region, or None to skip the region.
        stops_after_improvement: Whether to stop once a partial fix has not been improved on for long enough.
    """

    def __init__(
        self,
        regions: Sequence[SuspiciousRegion],
        open_search: Callable[[SuspiciousRegion], RegionSearch | None],
        *,
        stops_after_improvement: bool,
    ) -> None:
        self._entries = [_RegionEntry(region) for region in regions]
        self._open_entries = list(self._entries)
        self._open_search, self._stops_after_improvement = open_search, stops_after_improvement
        self._active: _RegionEntry | None = None
        self._slice_end = self._max_cost = inf
        self.best_variant: ProgramVariant | None = None
        """The partial fix that passes the most tests, if `stops_after_improvement`."""

    def select_search(self) -> tuple[RegionSearch, float] | None:
        """Return the search to run next and the runs left in its time slice, or None when the search is over."""
        while True:
            entry = self._active
            if entry and entry.search:
                if not entry.search.can_continue:
                    self._open_entries.remove(entry)
                elif entry.test_runs < self._slice_end:
                    return entry.search, self._slice_end - entry.test_runs
            self._update_best_variant()
            self._active = None
            if not self._open_entries or self._total_cost >= self._max_cost:
                return None
            self._start_slice(max(self._open_entries, key=lambda entry: entry.priority))

    @property
    def _total_cost(self) -> int:
        return sum(entry.test_runs * entry.run_cost for entry in self._entries)

    def _start_slice(self, entry: _RegionEntry) -> None:
        entry.search = entry.search or self._open_search(entry.region)
        if entry.search is None:
            self._open_entries.remove(entry)
            return
        if self._total_cost:  # most fixes come in the first slice, before the other cores' workers are ready
            entry.search.min_batch_size = _LATER_MIN_BATCH_SIZE
        is_unsliced = len(self._entries) == 1 and not self._stops_after_improvement
        self._active = entry
        self._slice_end = inf if is_unsliced else entry.test_runs + ceil(_TIME_SLICE_COST / entry.run_cost)

    def _update_best_variant(self) -> None:
        if not (self._stops_after_improvement and self._active and self._active.search):
            return
        variant, best = self._active.search.state.current, self.best_variant
        if variant.edits and (best is None or variant.report.passed > best.report.passed):
            self.best_variant, self._max_cost = variant, 2 * self._total_cost + _MIN_COST_AFTER_IMPROVEMENT
