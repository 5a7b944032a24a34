"""The observation of Debugger-v0, and the names of its columns. None depends on the reference or the hidden tests.

Policies store the column names, so these must not change.
"""

from bugforge_env.env.features.evidence import EVIDENCE_COLUMNS
from bugforge_env.env.features.history import HISTORY_COLUMNS
from bugforge_env.env.features.structure import STRUCTURE_COLUMNS
from bugforge_env.env.features.symptoms import SYMPTOM_COLUMNS
from bugforge_env.env.features.syntax import SYNTAX_COLUMNS, VOCABULARY

__all__ = ["FEATURES", "STATE", "TOKENS", "VARIANT_COLUMNS", "VOCABULARY"]

VARIANT_COLUMNS = ("base_is_current", "base_pass_rate", "base_is_edited", "base_weight", "is_deep", "on_edited_line")
FEATURES = (*EVIDENCE_COLUMNS, *STRUCTURE_COLUMNS, *VARIANT_COLUMNS, *HISTORY_COLUMNS)
TOKENS = (*SYMPTOM_COLUMNS, "relation_with_operator", "direction_with_change", *SYNTAX_COLUMNS)
STATE = (
    *("pass_rate", "first_pass_rate", "tests", "failing", "raising", "timing_out"),
    *("runs", "edits_left", "steps_left"),
)
