"""`bugforge discover`."""

from pathlib import Path
from typing import Annotated

import typer

from bugforge_env.cli.run_options import (
    build_agent_options,
    make_command_agent_option,
    make_model_option,
    reject_options_for_existing_run,
    show_episode_progress,
)
from bugforge_env.errors import InputError

app = typer.Typer(help="Run agents that find unreported bugs in web apps.", no_args_is_help=True, rich_markup_mode=None)

_TasksOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATH",
        help="A task file, a task directory, or a directory of those.",
        show_default="the built-in tasks",
    ),
]
_CaseOption = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this task. May be repeated.")]
_CasesFileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Only the tasks listed in this file, one id per line.")
]
_OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new run directory.", show_default="under runs/")
]
_JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
_AllowUncontainedOption = Annotated[
    bool, typer.Option("--allow-uncontained", help="Run apps even if no sandbox is available.")
]


@app.command("predict")
def predict_patches(
    context: typer.Context,
    agent: Annotated[
        list[str] | None, typer.Option(help="hf:MODEL, llm:PROVIDER/MODEL or cmd:COMMAND. May be repeated.")
    ] = None,
    tasks: _TasksOption = None,
    case: _CaseOption = None,
    cases_file: _CasesFileOption = None,
    level: Annotated[str, typer.Option(help="scoped names a product area; specified describes the bug.")] = "scoped",
    browser_instruction: Annotated[bool, typer.Option(help="Tell the agent to test in the browser.")] = True,
    steps: Annotated[int, typer.Option(min=1, help="Maximum number of actions per task.")] = 100,
    seconds: Annotated[float | None, typer.Option(help="Time limit per task.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Random seed for the agents' sampling.")] = 0,
    workers: Annotated[int, typer.Option(min=1, help="Number of concurrent episodes.")] = 1,
    out: _OutOption = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Run the missing episodes of an earlier run.")
    ] = None,
    as_json: _JsonOption = False,
    temperature: Annotated[float | None, make_model_option("Sampling temperature; 0 is greedy.", "0")] = None,
    max_new_tokens: Annotated[int | None, make_model_option("Maximum number of tokens per reply.", "2048")] = None,
    time_limit: Annotated[
        float | None, make_model_option("Timeout in seconds for a request or a command.", "600")
    ] = None,
    pass_env: Annotated[list[str] | None, make_command_agent_option("NAME", "An environment variable to pass.")] = None,
    agent_config: Annotated[
        list[Path] | None, make_command_agent_option("PATH", "A path that it may read and write.")
    ] = None,
    agent_read: Annotated[list[Path] | None, make_command_agent_option("PATH", "A path that it may read.")] = None,
    allow_uncontained: _AllowUncontainedOption = False,
) -> None:
    """Run agents and save their patches, without running the hidden tests. Exits 1 if any episode is incomplete."""
    from bugforge_env import evaluation
    from bugforge_env.cli.discover_report import print_run
    from bugforge_env.evaluation import app_evaluation

    reject_options_for_existing_run(context)
    if not (agent or resume):
        raise InputError("specify an agent with --agent, or validate only the tasks with `bugforge discover verify`")
    with show_episode_progress() as on_progress:
        if resume:
            run = evaluation.resume(
                app_evaluation.load_discovery_run(resume).folder, workers=workers, on_progress=on_progress
            )
        else:
            task_options = {"level": level, "browser_instruction": browser_instruction, "steps": steps}
            run = app_evaluation.generate_patches(
                agent or (),
                _resolve_dataset(tasks),
                options={**task_options, "cases": _read_case_ids(case, cases_file)},
                seconds=seconds,
                seed=seed,
                agent_options=build_agent_options(
                    temperature=temperature,
                    max_new_tokens=max_new_tokens,
                    time_limit=time_limit,
                    pass_env=pass_env,
                    config_paths=agent_config,
                    read_paths=agent_read,
                ),
                allow_uncontained=allow_uncontained,
                workers=workers,
                out=out,
                on_progress=on_progress,
            )
    print_run(run, as_json=as_json)
    if not run.status.complete or run.summary.invalid:
        raise typer.Exit(1)


@app.command("verify")
def verify_saved_patches(
    run_directory: Annotated[
        Path | None,
        typer.Argument(help="A run directory. If omitted, the tasks themselves are validated in a new run."),
    ] = None,
    tasks: _TasksOption = None,
    case: _CaseOption = None,
    cases_file: _CasesFileOption = None,
    verifier: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model for prose tests: hf:MODEL or llm:PROVIDER/MODEL.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also verify the patches that already have a verdict.")
    ] = False,
    out: _OutOption = None,
    as_json: _JsonOption = False,
    allow_uncontained: _AllowUncontainedOption = False,
) -> None:
    """Run the hidden tests on saved patches, the unchanged app and the reference. Run it again to resume.

    Exits 1 if a verdict is uncertain or a task is invalid.
    """
    from bugforge_env.agents.text_models import make_text_model
    from bugforge_env.cli.discover_report import print_run
    from bugforge_env.evaluation import app_evaluation

    if run_directory and (tasks or out):
        raise InputError(
            f"a run directory cannot be combined with {'--tasks' if tasks else '--out'}: it stores the settings"
        )
    cases, model = _read_case_ids(case, cases_file), make_text_model(verifier) if verifier else None
    with show_episode_progress() as on_progress:
        options = {"allow_uncontained": allow_uncontained, "on_progress": on_progress}
        run_directory = (
            run_directory
            or app_evaluation.generate_patches(
                (), _resolve_dataset(tasks), options={"cases": cases}, out=out, **options
            ).folder
        )
        run = app_evaluation.verify_patches(
            run_directory,
            cases=cases,
            model=model,
            force=again,
            allow_uncontained=allow_uncontained,
            on_progress=on_progress,
        )
    print_run(run, as_json=as_json)
    if run.summary.invalid or not run.status.complete or any(record.is_uncertain for record in run.records.values()):
        raise typer.Exit(1)


@app.command("status")
def show_status(
    run_directory: Annotated[Path, typer.Argument(help="A run directory.")], as_json: _JsonOption = False
) -> None:
    """Show a run's progress and verdicts."""
    from bugforge_env.cli.discover_report import print_run
    from bugforge_env.evaluation.app_evaluation import load_discovery_run

    print_run(load_discovery_run(run_directory), as_json=as_json)


def _resolve_dataset(tasks: str | None) -> str | Path:
    from bugforge_env.discovery.task_files import DISCOVERY_DATASET, require_task_files

    if tasks is None or tasks == DISCOVERY_DATASET:
        return DISCOVERY_DATASET
    require_task_files(Path(tasks))
    return Path(tasks)


def _read_case_ids(ids: list[str] | None, file: Path | None) -> list[str]:
    from bugforge_env.discovery.task_files import read_small_text

    lines = read_small_text(file).split("\n") if file else []
    listed_ids = [name for line in lines if (name := line.partition("#")[0].strip())]
    if file and not listed_ids:
        raise InputError(f"{file} lists no task")
    return [*(ids or ()), *listed_ids]
