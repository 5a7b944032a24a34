"""Terminal output. The user's text is printed literally: markup is ignored and control characters are escaped."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from bugforge_env.display import escape_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress


def create_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # avoid wrapping redirected output at the default 80 columns
    return console


def print_line(line: str = "", style: str = "", *, stderr: bool = False) -> None:
    create_console(stderr=stderr).print(
        Text(escape_control_characters(line).replace("\n", "\\n"), style), soft_wrap=True
    )


def print_table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """Print a borderless table. Long cells are wrapped, not truncated."""
    from rich.table import Column, Table

    columns = [Column(escape_control_characters(header), overflow="fold") for header in headers]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(escape_control_characters, row))
    create_console().print(table)


def create_progress_bar() -> Progress:
    """Return a transient progress bar on standard error. It is disabled unless that is a terminal."""
    from rich.progress import MofNCompleteColumn, Progress

    console, columns = create_console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
