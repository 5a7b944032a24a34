"""`bugforge eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bugforge_env.cli.cluster_option import ClusterOption
from bugforge_env.cli.loader_options import LoaderOptions, parse_loader_options
from bugforge_env.cli.run_options import (
    build_agent_options,
    drop_unset_options,
    make_command_agent_option,
    make_model_option,
    reject_options_for_existing_run,
    show_episode_progress,
)
from bugforge_env.errors import InputError

_EXISTING_RUN_PANEL = "Existing runs"


def _make_run_directory_option(name: str, help: str) -> Any:
    return typer.Option(name, metavar="DIR", help=help, rich_help_panel=_EXISTING_RUN_PANEL)


def evaluate_agents(
    context: typer.Context,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="dqn, heuristic, random, oracle, nothing, a policy directory, hf:MODEL, llm:PROVIDER/MODEL or "
            "cmd:COMMAND. May be repeated."
        ),
    ] = None,
    policy: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A trained policy, as an additional agent. May be repeated."),
    ] = None,
    dataset: Annotated[
        str, typer.Option(help="A dataset's name, a task file or a directory of task files.")
    ] = "builtin",
    split: Annotated[str | None, typer.Option(help="Use only this split: train, validation or test.")] = None,
    option: LoaderOptions = None,
    variants: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these variants of each description, and the original.")
    ] = None,
    bugs: Annotated[int | None, typer.Option(min=1, help="Only tasks with this many bugs.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Maximum number of tasks, each with its variants.")] = None,
    max_runs: Annotated[int, typer.Option(min=1, help="Maximum number of test runs per task.")] = 100,
    seconds: Annotated[float | None, typer.Option(help="Time limit per task.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Timeout per test, in seconds.", show_default="3")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Random seed. Equal seeds give equal episodes.")] = 0,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, help="Total number of rounds; each retries the unsolved tasks. Works with --resume."),
    ] = None,
    view: Annotated[str | None, typer.Option(help="The view for all agents: slots, classic or patch.")] = None,
    encoder: Annotated[
        str | None, typer.Option(help="For the classic view: codebert, a hub id or a directory.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="Device for encoders and local models, such as cuda.")] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Number of concurrent episodes.", show_default="1; on a cluster, all its cores"),
    ] = None,
    cluster: ClusterOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty run directory.", show_default="under runs/")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    by_type: Annotated[bool, typer.Option("--by-type", help="Print every metric for each bug type.")] = False,
    temperature: Annotated[float | None, make_model_option("Sampling temperature; 0 is greedy.", "0")] = None,
    max_new_tokens: Annotated[int | None, make_model_option("Maximum number of tokens per reply.", "2048")] = None,
    dtype: Annotated[
        str | None, make_model_option("Data type of a local model: float32, bfloat16 or float16.", "auto")
    ] = None,
    batch_size: Annotated[int | None, make_model_option("Prompts per batch of a local model.", "--workers")] = None,
    turns: Annotated[int | None, make_model_option("Maximum number of replies per task.", "5")] = None,
    feedback: Annotated[str | None, make_model_option("Feedback level: attempts, tests or errors.", "errors")] = None,
    prompt: Annotated[str | None, make_model_option("Prompt style: minimal or free.", "minimal")] = None,
    time_limit: Annotated[
        float | None, make_model_option("Timeout in seconds for a request or a command.", "600")
    ] = None,
    retries: Annotated[int | None, make_model_option("Retries of a failed request or command.", "4")] = None,
    allow_uncontained: Annotated[
        bool, make_model_option("Run model-written code even if no sandbox is available.", False, "--allow-uncontained")
    ] = False,
    pass_env: Annotated[
        list[str] | None, make_command_agent_option("NAME", "An environment variable to pass, such as an API key.")
    ] = None,
    agent_config: Annotated[
        list[Path] | None, make_command_agent_option("PATH", "A path that it may read and write.")
    ] = None,
    agent_read: Annotated[list[Path] | None, make_command_agent_option("PATH", "A path that it may read.")] = None,
    resume: Annotated[
        Path | None, _make_run_directory_option("--resume", "Run the missing episodes and retry errors.")
    ] = None,
    status: Annotated[Path | None, _make_run_directory_option("--status", "Show the run's progress.")] = None,
    rescore: Annotated[
        Path | None, _make_run_directory_option("--rescore", "Retest each episode's final code, without the agents.")
    ] = None,
) -> None:
    """Compare agents on the same tasks. Exits 1 if any episode is incomplete, as after a transient error."""
    from bugforge_env import evaluation
    from bugforge_env.cli import eval_report, eval_rounds

    reject_options_for_existing_run(context)
    if status:
        eval_report.print_status(run := evaluation.load_run(status), as_json=as_json)
        if not as_json:
            eval_rounds.print_status(run)
        return
    with show_episode_progress() as show_progress:
        on_progress = evaluation.wrap_progress_callback(rounds, show_progress)
        changed_records = None
        if resume:
            run = evaluation.resume(resume, workers=workers, cluster=cluster, on_progress=on_progress)
        elif rescore:
            run, changed_records = evaluation.rescore(
                rescore, allow_uncontained=allow_uncontained, on_progress=on_progress
            )
        elif agent or policy:
            run = evaluation.evaluate(
                [*(agent or ()), *(policy or ())],
                dataset,
                split,
                options=parse_loader_options(option) | drop_unset_options(variants=variants),
                bugs=bugs,
                limit=limit,
                max_runs=max_runs,
                seconds=seconds,
                timeout=timeout,
                seed=seed,
                view=view,
                encoder=encoder,
                device=device,
                agent_options=build_agent_options(
                    temperature=temperature,
                    max_new_tokens=max_new_tokens,
                    dtype=dtype,
                    batch_size=batch_size,
                    time_limit=time_limit,
                    retries=retries,
                    pass_env=pass_env,
                    config_paths=agent_config,
                    read_paths=agent_read,
                ),
                patch_options=drop_unset_options(feedback=feedback, prompt=prompt, max_steps=turns),
                allow_uncontained=allow_uncontained,
                workers=workers,
                cluster=cluster,
                out=out,
                on_progress=on_progress,
            )
        else:
            raise InputError("specify an agent with --agent or --policy, such as --agent dqn --agent random")
        multi_round_result = None
        if evaluation.read_round_count(run):
            multi_round_result = evaluation.play_rounds(
                run.folder, workers=workers, cluster=cluster, force_rescore=bool(rescore), on_progress=show_progress
            )
    eval_rounds.print_results(run, multi_round_result, as_json=as_json, by_type=by_type)
    if changed_records is not None:
        eval_report.print_changes(changed_records)
    if not run.status.complete:
        eval_report.print_unfinished(run)
        raise typer.Exit(1)
    if multi_round_result and multi_round_result.unfinished:
        eval_rounds.print_unfinished(run, multi_round_result.unfinished)
        raise typer.Exit(1)
    if not run.summary.tasks:
        raise InputError(f"{run.config.dataset.name} contains no valid task")
