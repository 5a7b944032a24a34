"""The search nodes that wait for expansion: variants that made progress, and the synthesis edits of expanded ones."""

from collections import Counter
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from bugforge_env.env.candidates.progress import estimate_progress, get_behavior_signature
from bugforge_env.env.features.focus import blank_unreached_functions
from bugforge_env.env.state import Attempt
from bugforge_env.validation.variant import ProgramVariant

DEFAULT_WIDEN_AFTER = 100
_SYNTHESIS_PRIORITY = 0.25
_EARLY_ATTEMPT_COUNT = 5
_IMMEDIATE_PRIORITY = 0.9
_MIN_WEIGHT = 1e-4
_SECONDS_PER_WORD, _SYNTHESIS_SECONDS_PER_WORD = 2e-4, 2e-3


class SearchNode(NamedTuple):
    """A variant whose ordinary edits, or whose synthesis edits, can be proposed."""

    variant: ProgramVariant
    weight: float
    """The factor for the suspiciousness of its edits. The best variant so far has 1."""
    is_synthesis: bool = False


def estimate_expansion_seconds(node: SearchNode) -> float:
    """Return an upper estimate. Expansion cannot be interrupted, so it must not start just before the deadline."""
    word_count = len(blank_unreached_functions(node.variant.program.code, node.variant.report).split())
    return word_count * (_SYNTHESIS_SECONDS_PER_WORD if node.is_synthesis else _SECONDS_PER_WORD)


class ExpansionQueue:
    """A priority queue of nodes. An expansion costs as much as dozens of test runs, so a node waits until it is due.

    Args:
        widen_after: The number of non-improving steps after which the best variant's synthesis edits are due. With
            None there are no synthesis edits, and the only nodes are those derived from code that does not load.
    """

    def __init__(self, widen_after: int | None) -> None:
        self._widen_after = widen_after
        self._heap: list[tuple[float, int, SearchNode]] = []
        self._sequence_numbers = count()
        self._attempt_counts: Counter[str] = Counter()
        """By the code of the base variant."""
        self._behavior_counts: Counter[int] = Counter()
        self._non_improving_count, self._expanded_weight = 0, 0.0
        """Since the last improvement."""

    def add_best_variant(self, variant: ProgramVariant, *, keep_earlier: bool) -> None:
        if not keep_earlier:
            self._heap.clear()
        self._non_improving_count, self._expanded_weight = 0, 0.0
        self._mark_expanded(SearchNode(variant, 1.0))

    def _mark_expanded(self, node: SearchNode) -> None:
        if node.variant.report.loaded and not node.is_synthesis:
            self._expanded_weight += node.weight
            if self._widen_after is not None:
                priority = node.weight * _SYNTHESIS_PRIORITY * min(1.0, 0.2 + node.weight)
                self._push_node(node._replace(is_synthesis=True), priority)

    def _push_node(self, node: SearchNode, priority: float) -> None:
        heappush(self._heap, (-priority, next(self._sequence_numbers), node))

    def record_non_improving_step(self, attempt: Attempt, base_weight: float) -> None:
        """Count `attempt`, and queue its result if that made progress."""
        self._non_improving_count += 1
        base, result = attempt.base, attempt.result
        if result is None or (self._widen_after is None and base.report.loaded):
            return
        self._attempt_counts[base.program.code] += 1
        # The agent tries the edits that it considers likely first, and of the edits with one effect only one is right.
        progress, attempt_count = estimate_progress(base.report, result.report), self._attempt_counts[base.program.code]
        weight = progress * _EARLY_ATTEMPT_COUNT / (_EARLY_ATTEMPT_COUNT + attempt_count)
        if weight:
            self._behavior_counts[behavior := hash(get_behavior_signature(result.report))] += 1
            weight = base_weight * min(1.0, weight / self._behavior_counts[behavior] ** 2)
        if weight > _MIN_WEIGHT:
            self._push_node(SearchNode(result, weight), weight)

    def pop_due_node(self, *, is_queue_empty: bool) -> SearchNode | None:
        """Return the best node once its share of the non-improving steps covers the cost of expanding it."""
        if not self._heap:
            return None
        priority, node = -self._heap[0][0], self._heap[0][2]
        cost = _SYNTHESIS_PRIORITY * (self._widen_after or DEFAULT_WIDEN_AFTER) * max(1.0, self._expanded_weight)
        is_immediate = priority >= _IMMEDIATE_PRIORITY and self._expanded_weight < 2
        if not (is_queue_empty or is_immediate or priority * self._non_improving_count >= cost):
            return None
        heappop(self._heap)
        self._mark_expanded(node)
        return node
