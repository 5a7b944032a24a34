"""The table of a search's edits and their features."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bugforge_env.env.candidates.expansion import SearchNode
from bugforge_env.env.candidates.options import SlotOptions
from bugforge_env.env.features import FEATURES, TOKENS, VARIANT_COLUMNS, VOCABULARY
from bugforge_env.env.features.evidence import EVIDENCE_COLUMNS, compute_evidence, to_log_scale
from bugforge_env.env.features.focus import blank_unreached_functions
from bugforge_env.env.features.history import HISTORY_COLUMNS, AttemptHistory
from bugforge_env.env.features.program_edits import EDIT_GROUPS, ProgramEdits, get_program_edits
from bugforge_env.env.features.symptoms import SYMPTOM_COLUMNS, classify_symptoms
from bugforge_env.env.features.syntax import SYNTAX_COLUMNS, hash_token
from bugforge_env.env.state import Attempt
from bugforge_env.fix_actions import Edit
from bugforge_env.validation.variant import ProgramVariant

_SUSPICIOUSNESS, _LOG_SUSPICIOUSNESS = FEATURES.index("suspicion"), FEATURES.index("log_suspicion")
_IS_CURRENT, _RUN_BY_FAILING = FEATURES.index("base_is_current"), FEATURES.index("run_by_failing")
_ON_EDITED_LINE = _IS_CURRENT + len(VARIANT_COLUMNS) - 1
_EARLIER_VARIANT_DISCOUNT = 0.7
_HELPFULNESS_BONUS = 4


class CandidateTable:
    """One row for each proposed edit.

    An improvement may be a local optimum, so the edits of earlier variants stay beside those of the current one.
    """

    def __init__(self, options: SlotOptions) -> None:
        self._options = options
        self.edits: list[Edit] = []
        self.nodes: list[SearchNode] = []
        """The node that proposed each row."""
        self.untried_rows = array("q")
        """In descending order of suspiciousness. Unlike a NumPy array, it can remove a row cheaply."""
        self._arrays: dict[str, NDArray[Any]] = {}
        """For each key of the observation, one row per edit."""
        self._history = AttemptHistory()
        self._program_hashes: set[int] = set()

    def add_best_variant(self, variant: ProgramVariant, *, keep_earlier: bool) -> None:
        """Add the edits of `variant`, which has become the current one."""
        if keep_earlier:
            features = self._arrays["features"]
            features[:, _SUSPICIOUSNESS] *= _EARLIER_VARIANT_DISCOUNT
            features[:, _IS_CURRENT] = 0
        self.add_node(SearchNode(variant, 1.0), is_current=True, keep_earlier=keep_earlier)

    def add_node(self, node: SearchNode, *, is_current: bool, keep_earlier: bool) -> None:
        """Add the edits of `node`. Without `keep_earlier` they replace all rows."""
        variant = node.variant
        code = blank_unreached_functions(variant.program.code, variant.report)
        program_edits = get_program_edits(
            code, self._options.select_operators(is_synthesis=node.is_synthesis), tokens=self._options.tokens
        )
        helpfulness = self._history.add_edits(program_edits.group_keys, keep_earlier=keep_earlier)
        arrays = self._describe_edits(node, program_edits, helpfulness, is_current=is_current)
        rows = np.arange(len(program_edits.edits))
        is_reached = arrays["features"][:, _RUN_BY_FAILING] > 0
        if keep_earlier:
            is_included = self._find_new_edits(variant, program_edits)
            if variant.report.loaded and (node.is_synthesis or not is_current or variant.program.project):
                is_included &= is_reached  # an edit that no failing test reaches cannot fix one
            rows = np.concatenate([np.array(self.untried_rows, np.int64), rows[is_included] + len(self.edits)])
            self._arrays = {name: np.concatenate([self._arrays[name], values]) for name, values in arrays.items()}
        else:
            self._arrays, rows = arrays, rows[is_reached] if variant.program.project else rows
            self.edits, self.nodes, self._program_hashes = [], [], set()
        self.edits += program_edits.edits
        self.nodes += [node] * len(program_edits.edits)
        order = np.argsort(-self._arrays["features"][rows, _SUSPICIOUSNESS], kind="stable")
        self.untried_rows = array("q", rows[order].tolist())

    def _describe_edits(
        self, node: SearchNode, program_edits: ProgramEdits, helpfulness: NDArray[np.float32], *, is_current: bool
    ) -> dict[str, NDArray[Any]]:
        program, report, earlier_edits = node.variant
        features = np.zeros((len(program_edits.edits), len(FEATURES)), np.float32)
        features[:, : len(EVIDENCE_COLUMNS)] = compute_evidence(program_edits, report)
        # The bonus combines the fixes of independent bugs, which were found in different variants.
        suspiciousness = features[:, _SUSPICIOUSNESS] * node.weight * (1 + _HELPFULNESS_BONUS * helpfulness)
        features[:, _SUSPICIOUSNESS] = suspiciousness.clip(max=1)
        features[:, _LOG_SUSPICIOUSNESS] = to_log_scale(features[:, _SUSPICIOUSNESS])
        features[:, len(EVIDENCE_COLUMNS) : _IS_CURRENT] = program_edits.structure
        base_values = is_current, report.pass_rate, bool(earlier_edits), to_log_scale(node.weight), node.is_synthesis
        features[:, _IS_CURRENT:_ON_EDITED_LINE] = base_values
        for line in {edit.line for edit in earlier_edits}:
            features[program_edits.group_keys[:, EDIT_GROUPS.index("same_line")] == line, _ON_EDITED_LINE] = 1
        arrays: dict[str, NDArray[Any]] = {"features": features}
        if (syntax := program_edits.syntax) is not None:
            symptoms = [
                hash_token(name + word) for name, word in zip(SYMPTOM_COLUMNS, classify_symptoms(report), strict=True)
            ]
            tokens = arrays["tokens"] = np.empty((len(features), len(TOKENS)), np.int16)
            tokens[:, : len(SYMPTOM_COLUMNS)] = symptoms
            tokens[:, len(SYMPTOM_COLUMNS) : -len(SYNTAX_COLUMNS)] = (syntax[:, :2] * [31] + symptoms[:2]) % VOCABULARY
            tokens[:, -len(SYNTAX_COLUMNS) :] = syntax
        if encoder := self._options.encoder:
            spans = np.array([(edit.start, edit.end) for edit in program_edits.edits], np.int64).reshape(-1, 2)
            arrays["vectors"] = encoder.encode(program.code).pool_spans(spans)
        return arrays

    def _find_new_edits(self, variant: ProgramVariant, program_edits: ProgramEdits) -> NDArray[np.bool_]:
        """Return False for each edit that repeats the last one, or gives a program that was already proposed."""
        known_hashes, edits = self._program_hashes, program_edits.edits
        if not known_hashes and self.nodes:  # few episodes get here, so the first variant's hashes are computed lazily
            first_code = self.nodes[0].variant.program.code
            known_hashes.update([hash(first_code), *(hash(edit.apply(first_code)) for edit in self.edits)])
        hashes = [hash(edit.apply(variant.program.code)) for edit in edits]
        is_new = np.array([program_hash not in known_hashes for program_hash in hashes], np.bool_)
        known_hashes.update(hashes)
        for last_edit in variant.edits[-1:]:  # otherwise a constant is incremented until it matches the tests
            last_site = last_edit.operator, last_edit.start, last_edit.start + len(last_edit.new)
            is_new &= np.array([(edit.operator, edit.start, edit.end) != last_site for edit in edits], np.bool_)
        return is_new

    def mark_tried(self, row: int, attempt: Attempt) -> None:
        if row in self.untried_rows:  # a retry records its row again
            self.untried_rows.remove(row)
        if attempt.result:
            self._history.record(row, attempt.base.report, attempt.result.report)

    def describe_slots(self, slot_count: int) -> dict[str, NDArray[Any]]:
        """Return the arrays of the first `slot_count` untried edits, padded with rows of zeros."""
        rows = np.frombuffer(self.untried_rows[:slot_count], np.int64)
        parts = {}
        for name, values in self._arrays.items():
            if len(rows) == slot_count:
                parts[name] = values.take(rows, 0)
            else:
                parts[name] = np.zeros((slot_count, values.shape[1]), values.dtype)
                values.take(rows, 0, parts[name][: len(rows)], "clip")
        parts["features"][: len(rows), -len(HISTORY_COLUMNS) :] = self._history.describe_rows(rows)
        return parts
