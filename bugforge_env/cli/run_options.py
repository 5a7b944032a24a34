"""Options and progress output shared by the commands that write a run directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from bugforge_env.cli.terminal import create_progress_bar, print_line
from bugforge_env.errors import InputError

if TYPE_CHECKING:
    from bugforge_env.evaluation.runner import ProgressCallback

_ALWAYS_ALLOWED_OPTIONS = {"workers", "cluster", "as_json", "by_type", "rounds"}


def make_model_option(help: str, default: str | bool = False, *names: str) -> Any:
    return typer.Option(*names, help=help, show_default=default, rich_help_panel="Language models and the patch view")


def make_command_agent_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.", rich_help_panel="Command agents")


def list_explicit_options(context: typer.Context) -> list[str]:
    """Return the names of the parameters that were given on the command line."""
    return [name for name in context.params if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"]


def reject_options_for_existing_run(context: typer.Context) -> None:
    """Raise InputError for an option that `--resume`, `--status` or `--rescore` would silently ignore."""
    explicit_names = list_explicit_options(context)
    mode = next((name for name in explicit_names if name in ("resume", "status", "rescore")), None)
    allowed_names = {mode, *_ALWAYS_ALLOWED_OPTIONS, *(["allow_uncontained"] if mode == "rescore" else [])}
    if mode and (conflicting_names := [name for name in explicit_names if name not in allowed_names]):
        option = conflicting_names[0].replace("_", "-")
        raise InputError(f"--{mode} cannot be combined with --{option}: the run directory stores the settings")
    if mode in ("status", "rescore") and "cluster" in explicit_names:
        raise InputError(f"--{mode} cannot be combined with --cluster: it runs no episodes")
    if mode in ("status", "rescore") and "rounds" in explicit_names:
        raise InputError(f"--{mode} cannot be combined with --rounds: use --resume to run more rounds")


def drop_unset_options(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def build_agent_options(
    *, config_paths: list[Path] | None, read_paths: list[Path] | None, **options: Any
) -> dict[str, Any]:
    """Return the options that are set. Paths become absolute, so that the run can be resumed from any directory."""
    for name, paths in (("config_paths", config_paths), ("read_paths", read_paths)):
        options[name] = [str(path.expanduser().absolute()) for path in paths or ()]
    return drop_unset_options(**options)


@contextmanager
def show_episode_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar and prints each run directory once."""
    announced_directories = set()
    with create_progress_bar() as progress:
        progress_task = progress.add_task("Episodes", total=None)

        def on_progress(run_directory: Path, completed_count: int, total_count: int) -> None:
            if run_directory not in announced_directories:
                announced_directories.add(run_directory)
                print_line(f"Writing {run_directory}", stderr=True)
            progress.update(progress_task, completed=completed_count, total=total_count)

        yield on_progress
