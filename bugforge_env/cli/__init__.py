"""The `bugforge` command. Each subcommand has a module, which defers its slow imports until it runs."""

import io
import sys
from typing import Annotated

import typer

from bugforge_env.cli import datasets, discover, eval, fix, generate, score, train, ui
from bugforge_env.display import escape_control_characters
from bugforge_env.errors import BugForgeError

_EXIT_INVALID_INPUT = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

app.command("fix")(fix.fix_code)
app.command("train")(train.train_policy)
app.command("eval")(eval.evaluate_agents)
app.command("score", cls=score.ScoreCommand)(score.score_patches)
app.command("generate")(generate.generate_bugs)
app.command("ui")(ui.serve_ui)
datasets.app.command("hard")(score.select_hard_subset)
app.add_typer(datasets.app, name="datasets")
app.add_typer(discover.app, name="discover")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"bugforge {version('bugforge')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Agents that learn to debug Python from test results, and repair your code."""


def _format_error(error: Exception) -> str:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return escape_control_characters(message).replace("\n", " ")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may not cover the user's text
    try:
        app(prog_name="bugforge")  # Typer turns Ctrl-C into exit status 130
    except (BugForgeError, OSError) as error:
        typer.echo(f"bugforge: {_format_error(error)}", err=True)
        sys.exit(_EXIT_INVALID_INPUT)
