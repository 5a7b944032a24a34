"""The table of attempted edits."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bugforge_env.env import Attempt
from bugforge_env.ui.rendering import show_macro

_MAX_ROWS = 200


class AttemptRow(NamedTuple):
    """The displayed fields of an `Attempt`. Each attempt holds two whole programs, and a search produces thousands."""

    number: int
    edit: str
    result: str
    reward: float

    @classmethod
    def from_attempt(cls, number: int, attempt: Attempt) -> AttemptRow:
        if not (attempt.result and attempt.edit):
            return cls(number, "no change", "", attempt.reward)
        report = attempt.result.report
        result = "timeout" if report.timed_out else f"{report.passed}/{report.total}"
        return cls(number, attempt.edit.describe(), result, attempt.reward)


def build_attempt_rows(attempts: Iterable[Attempt]) -> list[AttemptRow]:
    return [AttemptRow.from_attempt(number, attempt) for number, attempt in enumerate(attempts, 1)]


def show_attempts(rows: Sequence[AttemptRow], max_rows: int = _MAX_ROWS) -> None:
    """Show the last `max_rows` of `rows`, newest first, and any earlier row with a positive reward."""
    visible_rows = [row for row in rows[:-max_rows] if row.reward > 0] + list(rows[-max_rows:])
    show_macro("attempts", visible_rows[::-1], len(rows) - len(visible_rows))
