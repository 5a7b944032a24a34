"""The progress display of `bugforge train`."""

from typing import Self

from rich import progress as rich_progress

from bugforge_env.agents.dqn.training import TrainingListener, TrainingProgress
from bugforge_env.agents.dqn.training_directory import ValidationPoint
from bugforge_env.cli.terminal import create_console
from bugforge_env.display import escape_control_characters

_MAX_MESSAGE_CHARS = 200


class TrainingDisplay(TrainingListener):
    def __init__(self) -> None:
        self._console = create_console(stderr=True)
        self._progress_bar = rich_progress.Progress(
            "{task.description}",
            rich_progress.BarColumn(),
            "{task.fields[statistics]}",
            rich_progress.TimeRemainingColumn(),
            console=self._console,
            disable=not self._console.is_terminal,
            refresh_per_second=2,
        )
        self._progress_task = self._progress_bar.add_task("Checking programs", total=None, statistics="")

    def __enter__(self) -> Self:
        self._progress_bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress_bar.stop()

    def on_message(self, message: str) -> None:
        self._console.print(escape_control_characters(message[:_MAX_MESSAGE_CHARS]), soft_wrap=True)

    def on_progress(self, progress: TrainingProgress) -> None:
        task = self._progress_bar.tasks[0]
        if task.total is None:
            self._progress_bar.reset(
                self._progress_task, total=progress.total_steps, completed=progress.steps, description="Training"
            )
        statistics = f"{progress.steps:,} steps, {task.speed or 0:,.0f} steps/s, solve rate {progress.solve_rate:.0%}"
        self._progress_bar.update(self._progress_task, completed=progress.steps, statistics=statistics)

    def on_validation(self, validation: ValidationPoint, baseline: str) -> None:
        self._console.print(
            f"step {validation.steps:>9,}: solves {validation.policy_solve_rate:.1%} of the validation tasks "
            f"({baseline}: {validation.baseline_solve_rate:.1%})"
        )
