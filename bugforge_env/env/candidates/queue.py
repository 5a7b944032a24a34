"""Keeps the candidate table filled as a search proceeds, and encodes it for a policy."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bugforge_env.env.candidates.expansion import ExpansionQueue, SearchNode, estimate_expansion_seconds
from bugforge_env.env.candidates.options import SlotOptions
from bugforge_env.env.candidates.table import CandidateTable
from bugforge_env.env.state import Attempt, SearchState
from bugforge_env.errors import InputError
from bugforge_env.harness import TestReport
from bugforge_env.validation.patch_validator import PatchValidator
from bugforge_env.validation.variant import Candidate


class CandidateQueue:
    """The untried edits of `state`, most suspicious first.

    A slot is a position in the queue, and changes with every step. A row identifies an edit for the whole search.

    Args:
        state: The search, which the queue only reads.
        validator: Adds coverage to the report of a variant before its edits are proposed.
        options: Selects the edits and the observation.

    Raises:
        InputError: The starting code exceeds the size or nesting limit of the fix actions.
    """

    def __init__(self, state: SearchState, validator: PatchValidator, options: SlotOptions) -> None:
        self._state, self._validator, self._slot_count = state, validator, options.slots
        self._table, self._nodes = CandidateTable(options), ExpansionQueue(options.widen_after)
        self._report_features: tuple[float, ...]
        self._add_current_variant(keep_earlier=False)
        self.expand()

    def __len__(self) -> int:
        return len(self._table.untried_rows)

    def get_row(self, slot: int) -> int | None:
        """Return the row of the edit in `slot`, or None if the slot is empty or does not exist."""
        return self._table.untried_rows[slot] if 0 <= slot < min(self._slot_count, len(self)) else None

    def get_candidate(self, row: int) -> Candidate:
        return Candidate(self._table.nodes[row].variant, self._table.edits[row])

    def list_candidates(self) -> list[Candidate]:
        """Return the candidate in each filled slot."""
        return list(map(self.get_candidate, self._table.untried_rows[: self._slot_count]))

    def is_low_priority(self, row: int) -> bool:
        """Return whether `row` is a synthesis edit, or an edit of a variant that was never the best."""
        node = self._table.nodes[row]
        return node.is_synthesis or node.weight < 1

    def record(self, row: int, attempt: Attempt) -> None:
        """Remove `row` from the queue. If `attempt` was kept and the search can continue, add its result's edits."""
        self._table.mark_tried(row, attempt)
        if not attempt.kept:
            self._nodes.record_non_improving_step(attempt, self._table.nodes[row].weight)
        elif not attempt.is_passing and self._is_searching:
            with suppress(InputError):  # the edit took the program past the nesting limit
                self._add_current_variant(keep_earlier=self._state.rollback)

    def _add_current_variant(self, *, keep_earlier: bool) -> None:
        variant = self._state.current
        self._table.add_best_variant(variant, keep_earlier=keep_earlier)
        self._nodes.add_best_variant(variant, keep_earlier=keep_earlier)
        self._report_features = _describe_report(variant.report)

    @property
    def _is_searching(self) -> bool:
        return self._state.is_within_limits and not self._state.current.report.all_passed

    def expand(self) -> None:
        """Expand the search node that is due, and further nodes while the queue is empty."""
        while self._is_searching and (node := self._nodes.pop_due_node(is_queue_empty=not self)):
            self._expand_node(node)
            if self:
                return

    def _expand_node(self, node: SearchNode) -> None:
        if self._validator.remaining_seconds <= estimate_expansion_seconds(node):
            return
        variant = node.variant
        report = self._validator.complete_report(variant.program, variant.report)
        if not report.all_passed:
            completed_node = node._replace(variant=variant._replace(report=report))
            with suppress(InputError):  # the variant is past the nesting limit
                self._table.add_node(completed_node, is_current=variant is self._state.current, keep_earlier=True)

    def make_observation(self) -> dict[str, NDArray[Any]]:
        """Return the observation of Debugger-v0, in newly allocated arrays."""
        observation = {name: part.ravel() for name, part in self._table.describe_slots(self._slot_count).items()}
        state, edit_count = self._state, len(self)
        pass_rates = state.current.report.pass_rate, state.start.report.pass_rate
        progress = state.test_runs / (state.test_runs + 10), edit_count / (edit_count + 200)
        values = (*pass_rates, *self._report_features, *progress, state.remaining_step_fraction)
        observation["state"], observation["action_mask"] = np.array(values, np.float32), self.make_action_mask()
        return observation

    def make_action_mask(self) -> NDArray[np.int8]:
        """Return 1 for each filled slot, and for slot 0 even if it is empty."""
        return _get_mask(self._slot_count, min(len(self) or 1, self._slot_count)).copy()


@lru_cache(maxsize=4096)
def _get_mask(slot_count: int, filled_count: int) -> NDArray[np.int8]:
    return (np.arange(slot_count) < filled_count).astype(np.int8)


def _describe_report(report: TestReport) -> tuple[float, ...]:
    """Return the `STATE` columns from "tests" to "timing_out"."""
    statuses = [outcome.status for outcome in report.outcomes]
    total, failing_count = report.total, report.total - report.passed
    fractions = statuses.count("error") / total, statuses.count("timeout") / total
    return total / (total + 5), failing_count / (failing_count + 2), *fractions
