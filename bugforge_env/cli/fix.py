"""`bugforge fix`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bugforge_env.cli.run_options import drop_unset_options
from bugforge_env.errors import InputError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from bugforge_env.repair.search import OnStep
    from bugforge_env.userfiles import RepairSubject

    _ProgressDisplay = AbstractContextManager[OnStep | None]

_EXIT_NOT_FIXED = 1


def fix_code(
    file: Annotated[
        Path, typer.Argument(metavar="FILE|DIR", help="The Python file or pytest project to repair.", readable=False)
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- PYTEST ARGUMENTS]", help="For a project.", show_default=False)
    ] = None,
    tests: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The test file. By default, the tests in FILE.", readable=False)
    ] = None,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The search agent: dqn, heuristic or random.")] = "dqn",
    policy: Annotated[Path | None, typer.Option(metavar="DIR", help="A policy from `bugforge train`.")] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="Time limit for the search.", show_default="10; for a project, 60")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="N", help="Timeout per test, in seconds.", show_default="3; for a project, at least 10"),
    ] = None,
    max_runs: Annotated[int | None, typer.Option(metavar="N", help="Maximum number of test runs.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Random seed. Equal seeds give equal searches.")] = 0,
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A file or directory that the tests need. May be repeated."),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A project's interpreter.", show_default="its virtual environment's"),
    ] = None,
    memory_mb: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Memory limit for a project's tests.", show_default="640")
    ] = None,
    llm: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="If the search fails, ask hf:MODEL, llm:PROVIDER/MODEL or cmd:COMMAND."),
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Device for a local model, such as cuda.")] = None,
    pass_env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An environment variable for a command agent. May be repeated."),
    ] = None,
    agent_config: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A path that a command agent may read and write. May be repeated."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    write: Annotated[bool, typer.Option("--write", help="Apply the fix.")] = False,
) -> None:
    """Search for edits that make a file or a project pass its tests.

    Exits 0 if the tests pass, 1 if no fix was found, and 2 on invalid input.
    """
    from bugforge_env.userfiles import load_subject

    for option, value in (("--seconds", seconds), ("--timeout", timeout)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option} must be a number above 0, not {value:g}")
    if max_runs is not None and max_runs < 1:
        raise InputError(f"--max-runs must be at least 1, not {max_runs}")
    if policy and agent != "dqn":
        raise InputError(f"--policy is for the dqn agent, not for {agent}")
    if not llm and (device or pass_env or agent_config):
        raise InputError("--device, --pass-env and --agent-config are for --llm")
    if file.is_dir() and (tests or include):
        raise InputError(f"{file}: --tests and --include are for a file; select a project's tests after --")
    if not file.is_dir() and (arguments or python or memory_mb):
        unused_options = f"{arguments[0]}: pytest arguments" if arguments else "--python and --memory-mb"
        raise InputError(
            f"{unused_options} are for a project directory, and {file} is not one; pass a file's tests with --tests"
        )
    subject = None if file.is_dir() else load_subject(file, tests, include or ())

    from bugforge_env.agents.registry import has_agent_prefix, make_agent
    from bugforge_env.cli.fix_progress import show_live_attempts

    if llm and not has_agent_prefix(llm):
        raise InputError(f"--llm must be hf:MODEL, llm:PROVIDER/MODEL or cmd:COMMAND, not {llm}")
    config_paths = [str(path.resolve()) for path in agent_config or ()]
    fallback_agent = make_agent(llm, device=device, pass_env=pass_env or (), config_paths=config_paths) if llm else None
    search_options = drop_unset_options(
        agent=policy or agent, seconds=seconds, max_runs=max_runs, timeout=timeout, seed=seed, llm=fallback_agent
    )
    progress = show_live_attempts(f"The {agent} agent is trying edits", enabled=not as_json)
    if subject:
        status = _fix_file(subject, search_options, progress, as_json=as_json, write=write)
    else:
        search_options |= {"arguments": arguments or (), "python": python, "memory_mb": memory_mb}
        status = _fix_project(file, search_options, progress, as_json=as_json, write=write)
    if status == "not-fixed":
        raise typer.Exit(_EXIT_NOT_FIXED)


def _fix_file(
    subject: RepairSubject, search_options: dict[str, Any], progress: _ProgressDisplay, *, as_json: bool, write: bool
) -> str:
    from bugforge_env.cli.fix_report import print_json, print_report
    from bugforge_env.repair.diagnosis import UserEnvironment
    from bugforge_env.repair.file_repair import fix
    from bugforge_env.userfiles import prefix_errors_with_paths

    environment = UserEnvironment.from_process(*subject.input_directories)
    with prefix_errors_with_paths(subject.file.path, subject.tests_path), progress as on_step:
        repair = fix(subject.program, subject.tests, **search_options, environment=environment, on_step=on_step)
    code = subject.restore(repair.code) if repair.status == "fixed" else subject.file.text
    repair = replace(repair, code=code, diff=subject.file.diff(code))
    written = False
    try:
        if write and repair.status == "fixed":
            subject.file.write(code)
            written = True
    finally:  # print the fix even if writing it failed
        if as_json:
            print_json(repair, written=written)
        else:
            print_report(repair, subject.file, written=written, write_requested=write)
    return repair.status


def _fix_project(
    project_directory: Path, search_options: dict[str, Any], progress: _ProgressDisplay, *, as_json: bool, write: bool
) -> str:
    from bugforge_env.cli.fix_project_report import print_json, print_report
    from bugforge_env.repair.project_repair import fix_project

    with progress as on_step:
        repair = fix_project(project_directory, **search_options, on_step=on_step)
    written = False
    try:
        if write and repair.status == "fixed":
            repair.write()
            written = True
    finally:
        if as_json:
            print_json(repair, written=written)
        else:
            print_report(repair, str(project_directory), written=written, write_requested=write)
    return repair.status
