"""`bugforge train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bugforge_env.cli.cluster_option import ClusterOption
from bugforge_env.cli.run_options import drop_unset_options
from bugforge_env.cli.terminal import print_line
from bugforge_env.errors import InputError

if TYPE_CHECKING:
    from bugforge_env.agents.dqn.config import TrainConfig

_EXIT_INTERRUPTED = 130


def train_policy(
    out: Annotated[
        Path | None, typer.Option(help="The run directory to create.", show_default="runs/train-TIME")
    ] = None,
    resume: Annotated[Path | None, typer.Option(help="A run directory to resume, with its stored settings.")] = None,
    programs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE", help="Correct programs to inject bugs into. May be repeated.", show_default="builtin"
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="DATASET", help="Exclude programs that duplicate one in this dataset. May be repeated."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Total number of environment steps.")] = None,
    seed: Annotated[int | None, typer.Option(help="Random seed.")] = None,
    envs: Annotated[int | None, typer.Option(help="Number of parallel environments.")] = None,
    workers: Annotated[int | None, typer.Option(help="Number of processes that run the environments.")] = None,
    cluster: ClusterOption = None,
    view: Annotated[str | None, typer.Option(help="slots (Debugger-v0) or classic (Classic-v0).")] = None,
    encoder: Annotated[str | None, typer.Option(help="codebert, another hub id, or a local directory.")] = None,
    device: Annotated[
        str | None, typer.Option(help="Device for the network and the encoder: cpu, cuda, mps...")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting. May be repeated.")
    ] = None,
) -> None:
    """Train a DQN from test results alone. Ctrl-C saves a checkpoint."""
    options = drop_unset_options(
        programs=programs,
        exclude=exclude,
        steps=steps,
        seed=seed,
        envs=envs,
        workers=workers,
        view=view,
        encoder=encoder,
        device=device,
    )
    for setting in settings or ():
        name, separator, value = setting.partition("=")
        if not separator:
            raise InputError(f"--set {setting}: expected NAME=VALUE")
        options[name] = value.split(",") if "," in value else value
    if resume and (options or out):
        raise InputError("--resume takes no other option than --cluster: the run directory stores its settings")
    config = None if resume else _make_config(options)

    from bugforge_env.cluster import connect
    from bugforge_env.run_directory import make_run_path

    run_directory = resume or out or make_run_path("train")
    connect(cluster)  # report an invalid address before the slow import of torch

    from bugforge_env.agents.dqn import training
    from bugforge_env.agents.dqn.policy import BEST_POLICY_DIRECTORY, LAST_POLICY_DIRECTORY
    from bugforge_env.cli.train_display import TrainingDisplay

    try:
        with TrainingDisplay() as display:
            curve = (
                training.train(config, run_directory, display, cluster)
                if config
                else training.resume(run_directory, display, cluster)
            )
    except KeyboardInterrupt:
        if (run_directory / LAST_POLICY_DIRECTORY).exists():
            print_line(f"Stopped and saved. To resume: bugforge train --resume {run_directory}", stderr=True)
        raise typer.Exit(_EXIT_INTERRUPTED) from None
    best_point = max(reversed(curve), key=lambda point: point.policy_solve_rate)
    print_line(f"The best policy, from step {best_point.steps:,}, is in {run_directory / BEST_POLICY_DIRECTORY}")
    print_line(f"Use it with: bugforge fix FILE --tests FILE --policy {run_directory}")


def _make_config(options: dict[str, Any]) -> TrainConfig:
    from pydantic import ValidationError

    from bugforge_env.agents.dqn.config import TrainConfig

    try:
        return TrainConfig.create(**options)
    except ValidationError as error:
        first_error = error.errors()[0]
        message = "no such setting" if first_error["type"] == "extra_forbidden" else first_error["msg"]
        raise InputError(f"{first_error['loc'][0]}: {message}") from None
