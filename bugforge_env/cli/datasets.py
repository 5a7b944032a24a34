"""`bugforge datasets list | show | validate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bugforge_env.cli.loader_options import LoaderOptions, parse_loader_options
from bugforge_env.cli.terminal import create_console, create_progress_bar, print_line
from bugforge_env.display import escape_control_characters
from bugforge_env.errors import InputError, InvalidTaskError

if TYPE_CHECKING:
    from bugforge_env.dataset import Dataset
    from bugforge_env.task import Task

app = typer.Typer(help="List, show and validate datasets.", no_args_is_help=True)

_SourceArgument = Annotated[str, typer.Argument(help="A dataset's name, a task file or a directory of task files.")]
_SplitOption = Annotated[str | None, typer.Option(help="Use only this split: train, validation or test.")]


@app.command("list")
def list_datasets() -> None:
    """List the registered datasets."""
    from rich.table import Table

    from bugforge_env.dataset import get_dataset_sources

    table = Table("name", "licence", "description", box=None, pad_edge=False)
    for name, source in sorted(get_dataset_sources().items()):
        table.add_row(name, source.licence, source.description)
    create_console().print(table)


@app.command("show")
def show_dataset(
    source: _SourceArgument,
    task_id: Annotated[str | None, typer.Argument(metavar="[TASK]", help="The id of one task.")] = None,
    split: _SplitOption = None,
    option: LoaderOptions = None,
    ids: Annotated[bool, typer.Option("--ids", help="Print the ids of the tasks, one per line.")] = False,
) -> None:
    """Show a dataset's statistics, or one task with its tests and reference fix."""
    from bugforge_env.dataset import load_dataset

    dataset = load_dataset(source, split, **parse_loader_options(option))
    if task_id is not None:
        task = next((task for task in dataset if task.id == task_id), None)
        if task is None:
            raise InputError(f"{dataset.name} has no task {task_id!r}; --ids lists its task ids")
        _print_task(task)
    elif ids:
        for task in dataset:
            typer.echo(escape_control_characters(task.id))
    else:
        _print_statistics(dataset)


def _print_statistics(dataset: Dataset) -> None:
    from rich.table import Column, Table

    from bugforge_env.dataset import compute_distribution

    print_line(f"{dataset.name}, version {dataset.version}, licence {dataset.licence}")
    typer.echo(f"{len(dataset)} tasks from {len({task.problem for task in dataset})} problems")
    for title, counts in compute_distribution(dataset).items():
        table = Table(title.replace("_", " "), Column("tasks", justify="right"), box=None, pad_edge=False)
        for label, count in counts.items():
            table.add_row(escape_control_characters(label), str(count))
        typer.echo()
        create_console().print(table)


def _print_task(task: Task) -> None:
    from rich.syntax import Syntax

    from bugforge_env.analysis.diffs import unified_diff
    from bugforge_env.dataset import split_of

    print_line(f"{task.id}: problem {task.problem}, split {split_of(task.problem)}")
    print_line(f"Bugs: {', '.join(task.bug_types) or 'not labelled'}")
    if task.description:
        typer.echo(escape_control_characters(task.description))
    code, tests = task.program.code, task.tests
    if task.subject:  # if the task has no tests, its program is the test that the agent writes
        code, tests = task.subject.buggy.code, task.tests or task.program.code
    sections = [("Code", code, "python"), ("Tests", tests, "python")]
    if task.reference is not None:
        sections.append(("Fix", unified_diff(task.program.code, task.reference, task.program.path), "diff"))
    console = create_console()
    for title, text, language in sections:
        console.print(f"\n{title}", style="bold")
        console.print(Syntax(escape_control_characters(text.strip("\n")), language, theme="ansi_dark", word_wrap=True))


@app.command("validate")
def validate_dataset(source: _SourceArgument, split: _SplitOption = None, option: LoaderOptions = None) -> None:
    """Run every task: its reference must pass, and its starting code must fail. Exits 1 if any is invalid."""
    from bugforge_env.dataset import check_task, load_dataset
    from bugforge_env.harness import Harness

    dataset = load_dataset(source, split, **parse_loader_options(option))
    error_messages = []
    with Harness() as harness, create_progress_bar() as progress:
        for task in progress.track(dataset, description="Validating"):
            try:
                check_task(task, harness)
            except InvalidTaskError as error:
                error_messages.append(str(error))
    for line in (*error_messages, f"{len(dataset) - len(error_messages)} of {len(dataset)} tasks are valid"):
        print_line(line)
    if error_messages:
        raise typer.Exit(1)
