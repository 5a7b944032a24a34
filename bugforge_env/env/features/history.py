"""The effects of a search's earlier attempts, averaged for each edit, site, line and operator."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from bugforge_env.env.features.program_edits import EDIT_GROUPS
from bugforge_env.env.features.symptoms import measure_distance
from bugforge_env.harness import TestReport

_EFFECTS = ("tried", "mended", "broke", "closer", "changed", "no_effect")
HISTORY_COLUMNS = tuple(f"{group}_{effect}" for group in EDIT_GROUPS for effect in _EFFECTS)
# For each of `EDIT_GROUPS`, the fraction of the distance to 1 by which one attempt raises an effect's value.
# The rates differ because an operator is tried often, and an edit once.
_UPDATE_RATES = (1.0, 0.5, 0.25, 0.25)


class AttemptHistory:
    """Computes the values of `HISTORY_COLUMNS` for the rows of a candidate table."""

    def __init__(self) -> None:
        self._index_by_key: dict[int, int] = {}
        self._group_indices: NDArray[np.intp] = np.zeros((0, len(EDIT_GROUPS)), np.intp)
        """For each edit and each of `EDIT_GROUPS`, an index into `_effect_values`."""
        self._effect_values = np.zeros((0, len(_EFFECTS)), np.float32)

    def add_edits(self, group_keys: NDArray[np.int64], *, keep_earlier: bool) -> NDArray[np.float32]:
        """Add a row for each row of `group_keys`, and return how much each edit helped in other variants.

        Without `keep_earlier`, the new rows replace the existing ones. Recorded effects are kept either way.
        """
        index_by_key = self._index_by_key
        flat_indices = [index_by_key.setdefault(key, len(index_by_key)) for key in group_keys.ravel().tolist()]
        indices = np.array(flat_indices, np.intp).reshape(group_keys.shape)
        self._group_indices = np.concatenate([self._group_indices, indices]) if keep_earlier else indices
        new_values = np.zeros((len(index_by_key) - len(self._effect_values), len(_EFFECTS)), np.float32)
        self._effect_values = np.concatenate([self._effect_values, new_values])
        _, fixed, broke, closer, *_ = self._effect_values[indices[:, EDIT_GROUPS.index("same_edit")]].T
        return np.asarray((fixed + closer / 2) * (1 - broke / 2), np.float32)

    def record(self, row: int, before: TestReport, after: TestReport) -> None:
        """Update the groups of the edit in `row`, which changed the report from `before` to `after`."""
        # So few values change that a loop is faster than NumPy.
        values, group_indices = self._effect_values.data, self._group_indices.data
        effects = list(compress(range(len(_EFFECTS)), _detect_effects(before, after)))
        for group, rate in enumerate(_UPDATE_RATES):
            index = group_indices[row, group]
            for effect in effects:
                values[index, effect] *= 1 - rate  # type: ignore[call-overload]
                values[index, effect] += rate  # type: ignore[call-overload]

    def describe_rows(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return the values of `HISTORY_COLUMNS` for each of `rows`."""
        return self._effect_values.take(self._group_indices.take(rows, axis=0), axis=0).reshape(
            len(rows), len(HISTORY_COLUMNS)
        )


def _detect_effects(before: TestReport, after: TestReport) -> tuple[bool, ...]:
    """Return a flag for each of `_EFFECTS`."""
    fixes_test = breaks_test = is_closer = changes_value = changes_outcome = False
    for old, new in zip(before.outcomes, after.outcomes, strict=False):
        if old is new:
            continue
        changes_outcome = changes_outcome or old.status != new.status or old.message != new.message
        if old.status == "passed":
            breaks_test |= new.status != "passed"
        elif new.status == "passed":
            fixes_test = True
        elif new.status == "failed" and (old.actual != new.actual or old.status != "failed"):
            changes_value = True
            is_closer = is_closer or measure_distance(new) < measure_distance(old)
    return True, fixes_test, breaks_test, is_closer, changes_value, not (changes_outcome or changes_value)
