"""A live terminal display of the agent's latest attempts."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console, Group
from rich.text import Text

from bugforge_env.display import escape_control_characters
from bugforge_env.env import Attempt

_MAX_ROWS = 8


class _NumberedAttempt(NamedTuple):
    number: int
    attempt: Attempt


@contextmanager
def show_live_attempts(title: str, *, enabled: bool) -> Iterator[Callable[[Attempt], None] | None]:
    """Yield an `on_step` callback, or None unless `enabled` is true and standard error is a terminal.

    The callback only records the attempt. A timer thread renders the display, so the search is not slowed.
    """
    if not (enabled and sys.stderr.isatty()):
        yield None
        return
    from rich.live import Live

    rows: tuple[_NumberedAttempt, ...] = ()

    def record_attempt(attempt: Attempt) -> None:
        nonlocal rows
        if attempt.result:
            rows = (*rows, _NumberedAttempt(rows[-1].number + 1 if rows else 1, attempt))
        if len(rows) > _MAX_ROWS:  # evict non-improving edits first
            evicted_row = next((row for row in rows[:-1] if not row.attempt.kept), rows[0])
            rows = tuple(row for row in rows if row is not evicted_row)

    def render_rows() -> Group:
        return Group(Text(escape_control_characters(title), "bold"), *(_render_row(*row) for row in rows))

    console = Console(stderr=True)
    with Live(get_renderable=render_rows, console=console, refresh_per_second=8, transient=True, redirect_stdout=False):
        yield record_attempt
    if rows:  # reprint the transient display, since most searches end too quickly to read it
        console.print(render_rows(), "")


def _render_row(number: int, attempt: Attempt) -> Text:
    assert attempt.result and attempt.edit
    report = attempt.result.report
    score = "timeout" if report.timed_out else f"{report.passed}/{report.total} pass"
    verdict = "fixed" if report.all_passed else "better" if attempt.kept else ""
    text = f"{number:6}  {score:>10}  {verdict:6}  {escape_control_characters(attempt.edit.describe())}"
    return Text(text, "green" if attempt.kept else "dim", no_wrap=True, overflow="ellipsis")
