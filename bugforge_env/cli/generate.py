"""`bugforge generate`."""

import re
from collections.abc import Container, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bugforge_env.cli.cluster_option import ClusterOption
from bugforge_env.cli.run_options import list_explicit_options
from bugforge_env.cli.terminal import create_progress_bar, print_line
from bugforge_env.errors import InputError, InvalidTaskError

if TYPE_CHECKING:
    from bugforge_env.dataset.pdb.making import CompletionFunction

_DEFAULT_TARGET = 300
_PROJECT_OPTIONS = {"project", "arguments", "python", "out", "target", "seed", "lines", "workers"}
_PDB_PANEL = "For --format pdb"
_OPERATOR_DRAFTER, _PROPERTY_AUGMENTATION = "operators", "properties"


class OutputFormat(StrEnum):
    TASKS = "tasks"
    PDB = "pdb"


_SUFFIXES = {OutputFormat.TASKS: (".jsonl", ".jsonl.gz"), OutputFormat.PDB: (".json",)}


def _make_pdb_option(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=f"PDB: {help}", rich_help_panel=_PDB_PANEL, **options)


def generate_bugs(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(help="The file to write: NAME.jsonl or NAME.jsonl.gz, or NAME.json for PDB.", dir_okay=False)
    ],
    project: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A pytest project to inject into, instead of programs.")
    ] = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- PYTEST ARGUMENTS]", help="For a project.", show_default=False)
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A project's interpreter.", show_default="its virtual environment's"),
    ] = None,
    target: Annotated[
        int | None,
        typer.Option(
            min=1, help="Number of tasks to generate; for PDB, the maximum.", show_default="300; for PDB, no limit"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Random seed. Equal seeds give equal files.")] = 0,
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--programs",
            metavar="SOURCE",
            help="A file or directory of correct programs with tests. May be repeated.",
            show_default="builtin",
        ),
    ] = None,
    max_bugs: Annotated[int, typer.Option(min=1, max=10, help="Maximum number of bugs per task.")] = 3,
    split: Annotated[str | None, typer.Option(help="Use only the programs of train, validation or test.")] = None,
    hidden_tests: Annotated[
        bool, typer.Option(help="Generate hidden tests for each program that has none; otherwise exclude the program.")
    ] = True,
    format: Annotated[
        OutputFormat, typer.Option(help="A task file, or atomic bugs in PDB's format.")
    ] = OutputFormat.TASKS,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Number of worker processes.", show_default="1; on a cluster, all its cores"),
    ] = None,
    cluster: ClusterOption = None,
    lines: Annotated[
        str | None,
        typer.Option(
            metavar="N|MIN-MAX", help="Number of lines per bug.", show_default="for PDB, 1; for a project, 1-30"
        ),
    ] = None,
    stride: Annotated[int, _make_pdb_option("minimum number of unchanged lines between two bugs.", min=1)] = 2,
    per_count: Annotated[int, _make_pdb_option("maximum number of tasks per program and bug count.", min=1)] = 5,
    per_program: Annotated[int | None, _make_pdb_option("maximum number of tasks per program.", min=1)] = None,
    drafter: Annotated[
        str, _make_pdb_option("the source of candidate mutants: operators, hf:MODEL or llm:PROVIDER/MODEL.")
    ] = _OPERATOR_DRAFTER,
    drafts: Annotated[int, _make_pdb_option("maximum number of candidate mutants per program.", min=1)] = 40,
    coverage_gate: Annotated[
        bool, _make_pdb_option("inject bugs only into lines that the tests cover.", "--coverage-gate")
    ] = False,
    augment: Annotated[
        list[str] | None, _make_pdb_option("add tests: properties, or those that a model writes. May be both.")
    ] = None,
    temperature: Annotated[float, _make_pdb_option("sampling temperature of the models.", min=0)] = 0.7,
) -> None:
    """Inject bugs into correct programs or a project, and write those that the tests detect."""
    from bugforge_env.cluster import resolve_worker_count
    from bugforge_env.dataset import generate_tasks, load_programs, write_generated_tasks
    from bugforge_env.dataset.pdb.making import Recipe, generate_pdb, write_pdb
    from bugforge_env.dataset.programs import locate_programs
    from bugforge_env.harness import Harness

    if not out.name.lower().endswith(_SUFFIXES[format]):
        raise InputError(f"--out {out}: the name must end in {' or '.join(_SUFFIXES[format])}")
    if project:
        _reject_options(context, context.params.keys() - _PROJECT_OPTIONS, "is for programs, not for a project")
        _generate_in_project(
            context, project, python, arguments or (), out, target or _DEFAULT_TARGET, seed, lines, workers
        )
        return
    _reject_options(context, {"python"}, "requires a project directory")
    if format != OutputFormat.PDB:
        _reject_options(context, {"lines", *_list_pdb_options(context)}, "requires --format pdb")
    if len(writer_models := [name for name in augment or () if name != _PROPERTY_AUGMENTATION]) > 1:
        raise InputError(f"--augment takes {_PROPERTY_AUGMENTATION} and one model, not {len(writer_models)} models")
    workers = resolve_worker_count(workers, cluster)
    recipe = Recipe(
        *_parse_line_range(lines or "1"),
        max_bugs=max_bugs,
        stride=stride,
        per_count=per_count,
        per_program=per_program,
        drafts=drafts,
        coverage_gate=coverage_gate,
        drafter=None if drafter == _OPERATOR_DRAFTER else _create_model(drafter, seed, temperature),
        augment_inputs=_PROPERTY_AUGMENTATION in (augment or ()),
        test_writer=_create_model(writer_models[0], seed, temperature) if writer_models else None,
    )
    task_count = target or _DEFAULT_TARGET
    _reserve_outputs(context, out, format, [locate_programs(source) for source in sources or ["builtin"]])
    with Harness() as harness, create_progress_bar() as progress:
        progress_task = progress.add_task("Checking programs", total=None)
        programs = [
            program
            for source in sources or ["builtin"]
            for program in load_programs(source, split, harness=harness, on_invalid=_print_invalid_program)
        ]
        progress.reset(
            progress_task, description="Injecting bugs", total=target if format == OutputFormat.PDB else task_count
        )
        if format == OutputFormat.PDB:
            tasks = generate_pdb(
                programs,
                recipe,
                harness,
                seed,
                target,
                lambda _: progress.advance(progress_task),
                workers=workers,
                cluster=cluster,
                make_hidden_tests=hidden_tests,
                on_invalid=_print_invalid_program,
            )
            side_file_description = f"tests to {write_pdb(out, tasks)}"
        else:
            tasks = generate_tasks(
                programs,
                task_count,
                seed,
                harness,
                max_bugs,
                lambda _: progress.advance(progress_task),
                workers=workers,
                cluster=cluster,
                make_hidden_tests=hidden_tests,
                on_invalid=_print_invalid_program,
            )
            side_file_description = f"index to {write_generated_tasks(out, tasks, programs, seed)}"
    problem_count = len({task.problem for task in tasks})
    print_line(f"Wrote {len(tasks)} tasks from {problem_count} program(s) to {out}, and their {side_file_description}")


def _print_invalid_program(error: InvalidTaskError) -> None:
    print_line(f"excluded {error}", stderr=True)


def _reserve_outputs(context: typer.Context, out: Path, format: OutputFormat, input_paths: Sequence[Path]) -> None:
    """Check `out` and its side file against `input_paths`, and lock both until the command ends."""
    from bugforge_env.dataset.generation.output import get_index_path
    from bugforge_env.dataset.pdb.making.output import get_tests_path
    from bugforge_env.outputs import check_outputs, lock_files

    output_paths = [out, get_tests_path(out) if format == OutputFormat.PDB else get_index_path(out)]
    check_outputs(output_paths, input_paths)
    context.with_resource(lock_files(output_paths))


def _generate_in_project(
    context: typer.Context,
    project_directory: Path,
    python: str | None,
    arguments: Sequence[str],
    out: Path,
    target: int,
    seed: int,
    lines: str | None,
    workers: int | None,
) -> None:
    from bugforge_env.cli.fix_project_report import print_excluded_tests
    from bugforge_env.dataset import write_generated_tasks
    from bugforge_env.dataset.projects.candidates import MAX_PROJECT_BUG_LINES
    from bugforge_env.dataset.projects.generation import generate_project_tasks
    from bugforge_env.dataset.projects.validation import validate_project
    from bugforge_env.harness import Harness
    from bugforge_env.harness.projects import open_project

    project = open_project(project_directory, python, arguments)
    line_range = _parse_line_range(lines) if lines else (1, MAX_PROJECT_BUG_LINES)
    if out.resolve().is_relative_to(project.root):
        raise InputError(f"--out {out}: must be outside the project, or tests could read the correct code")
    _reserve_outputs(context, out, OutputFormat.TASKS, [project_directory])
    with Harness() as harness, create_progress_bar() as progress:
        progress_task = progress.add_task("Running the tests", total=None)
        baseline = validate_project(project, harness)
        print_excluded_tests(baseline.exclusion_reasons)
        progress.reset(progress_task, description="Injecting bugs", total=target)
        tasks = generate_project_tasks(
            baseline, target, seed, harness, line_range, lambda _: progress.advance(progress_task), workers=workers
        )
    file_count, index_path = len({task.problem for task in tasks}), write_generated_tasks(out, tasks, (), seed)
    print_line(f"Wrote {len(tasks)} tasks from {file_count} file(s) to {out}, and their index to {index_path}")


def _list_pdb_options(context: typer.Context) -> list[str | None]:
    return [option.name for option in context.command.params if getattr(option, "rich_help_panel", "") == _PDB_PANEL]


def _reject_options(context: typer.Context, names: Container[str | None], reason: str) -> None:
    """Raise InputError with `reason` if one of `names` was given, since it would be silently ignored."""
    explicit_names = list_explicit_options(context)
    for option in context.command.params:
        if option.name in explicit_names and option.name in names:
            raise InputError(f"{option.opts[0]} {reason}")


def _parse_line_range(lines: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", lines)):
        raise InputError(f"--lines {lines}: expected a number, or a range such as 2-4")
    return int(match[1]), int(match[2] or match[1])


def _create_model(name: str, seed: int, temperature: float) -> CompletionFunction:
    from bugforge_env.agents.text_models import make_text_model

    return make_text_model(name, seed, temperature=temperature)
