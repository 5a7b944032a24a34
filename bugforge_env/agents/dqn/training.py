"""Training a policy on injected bugs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure

from bugforge_env.agents.base import Agent
from bugforge_env.agents.baselines import HeuristicAgent, RandomAgent
from bugforge_env.agents.dqn.agent import DQNAgent
from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.agents.dqn.curriculum import BugSampler, load_training_programs
from bugforge_env.agents.dqn.environments import make_environments
from bugforge_env.agents.dqn.model import MaskedDoubleDQN, QNetwork, infer_network_shape
from bugforge_env.agents.dqn.policy import Policy
from bugforge_env.agents.dqn.training_directory import TrainingDirectory, TrainingManifest, ValidationPoint
from bugforge_env.agents.runner import make_env, run_episode
from bugforge_env.cluster import resolve_worker_count
from bugforge_env.dataset import CorrectProgram, filter_by_split
from bugforge_env.dataset.programs import locate_programs
from bugforge_env.dataset.registry import BUILTIN, locate_dataset
from bugforge_env.env.encoder import ENCODER_ALIASES, load_encoder
from bugforge_env.env.tasks import TaskSource
from bugforge_env.env.views import ClassicView
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.fix_actions import CLASSIC, OPERATORS
from bugforge_env.harness import Harness
from bugforge_env.outputs import check_outputs
from bugforge_env.task import Task

_MAX_VALIDATION_RUNS = 15
_VALIDATION_SEED = 0
_PROGRESS_INTERVAL = 10
"""The number of vectorized steps between progress reports."""


class TrainingProgress(NamedTuple):
    steps: int
    total_steps: int
    solve_rate: float
    """The solve rate of recent training episodes."""


class TrainingListener:
    """Receives training events. Each method does nothing unless it is overridden."""

    def on_message(self, message: str) -> None: ...

    def on_progress(self, progress: TrainingProgress) -> None: ...

    def on_validation(self, validation: ValidationPoint, baseline_name: str) -> None: ...


_NULL_LISTENER = TrainingListener()


def train(
    config: TrainConfig, folder: Path, listener: TrainingListener = _NULL_LISTENER, cluster: str | None = None
) -> list[ValidationPoint]:
    """Train a policy, and return the learning curve. On KeyboardInterrupt, save a checkpoint and re-raise.

    Args:
        config: The training settings.
        folder: A new or empty output directory.
        listener: Receives messages, progress and validation results.
        cluster: The address of a Ray cluster that steps the environments. The learner stays in this process.

    Raises:
        InputError: `folder` is in use, or a program source, device or encoder in `config` cannot be used.
    """
    directory = TrainingDirectory(folder)
    directory.check_unused()  # before the programs are validated, which is slow
    config = _resolve_paths(config)
    check_outputs([folder], [*map(locate_programs, config.programs), *config.exclude])
    _check_resources(config, cluster)
    with Harness() as harness:
        programs = load_training_programs(config, harness, listener.on_message)
        trainer = _Trainer(config, programs, directory, harness, listener)
        manifest = TrainingManifest(config=config, programs=tuple(program.name for program in programs))
        with directory.create_run(manifest):
            return trainer.run_training(cluster)


def resume(
    path: Path, listener: TrainingListener = _NULL_LISTENER, cluster: str | None = None
) -> list[ValidationPoint]:
    """Continue the training run in the directory `path` from its last checkpoint, and return the learning curve.

    The replay buffer is not stored, so it is refilled before updates continue. A run without a checkpoint restarts.
    `listener` and `cluster` are as for `train`.

    Raises:
        InputError: The run cannot be read, another process is writing it, or its device or encoder cannot be used.
    """
    directory = TrainingDirectory(path)
    with directory.reopen_run() as manifest, Harness() as harness:
        config, recorded_names = manifest.config, set(manifest.programs)
        _check_resources(config, cluster)
        all_programs = load_training_programs(config.model_copy(update={"exclude": ()}), harness, listener.on_message)
        programs = [program for program in all_programs if program.name in recorded_names]
        return _Trainer(config, programs, directory, harness, listener).run_training(cluster)


def _resolve_paths(config: TrainConfig) -> TrainConfig:
    """Return `config` with absolute paths, so that the run can be resumed from any working directory."""
    programs = tuple(source if source == BUILTIN else str(Path(source).resolve()) for source in config.programs)
    encoder = config.encoder
    if encoder and encoder not in ENCODER_ALIASES and Path(encoder).is_dir():
        encoder = str(Path(encoder).resolve())
    exclude = tuple(map(locate_dataset, config.exclude))
    return config.model_copy(update={"programs": programs, "exclude": exclude, "encoder": encoder})


def _check_resources(config: TrainConfig, cluster: str | None) -> None:
    """Raise InputError unless the workers, device and encoder in `config` are available."""
    resolve_worker_count(config.workers, cluster)
    try:
        torch.zeros(1, device=config.device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {config.device!r} cannot be used: {str(error).splitlines()[0]}") from None
    if config.encoder:
        load_encoder(config.encoder, config.device)


@contextmanager
def _use_torch_threads(thread_count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


class _Trainer(BaseCallback):
    """Runs the learner, and acts as its callback to report progress, validate and save checkpoints."""

    model: MaskedDoubleDQN

    def __init__(
        self,
        config: TrainConfig,
        programs: list[CorrectProgram],
        directory: TrainingDirectory,
        harness: Harness,
        listener: TrainingListener,
    ) -> None:
        super().__init__()
        self._config, self._directory, self._harness, self._listener = config, directory, harness, listener
        self._training_sampler, self._validation_sampler = (
            BugSampler(filter_by_split(programs, split), config.bug_counts, config.typos)
            for split in ("train", "validation")
        )
        if not (self._training_sampler.programs and self._validation_sampler.programs):
            raise InputError(f"{len(programs)} program(s) are too few to have both a train and a validation split")
        self._max_validation_runs = min(_MAX_VALIDATION_RUNS, config.episode_steps)
        self._is_classic = config.view_type is ClassicView
        self._baseline_name = "random" if self._is_classic else "heuristic"
        self._curve: list[ValidationPoint] = []

    def run_training(self, cluster: str | None) -> list[ValidationPoint]:
        config = self._config
        tasks: TaskSource = self._training_sampler
        if config.pool:
            tasks = self._sample_tasks(self._training_sampler, config.pool, config.seed)
        self._validation_tasks = self._sample_tasks(self._validation_sampler, config.validation_tasks, _VALIDATION_SEED)
        self._baseline_solve_rate = self._measure_solve_rate(RandomAgent() if self._is_classic else HeuristicAgent())
        # The Q-network is too small to benefit from threads, which would only compete with the test workers.
        thread_count = torch.get_num_threads() if config.encoder else 1
        with _use_torch_threads(thread_count), closing(make_environments(tasks, config, cluster)) as environments:
            shape = infer_network_shape(cast(spaces.Dict, environments.observation_space), config)
            self.model = model = MaskedDoubleDQN(environments, shape, config)
            self._curve = self._directory.restore_checkpoint(model)
            environments.seed(config.seed * 1_000_003 + model.num_timesteps)  # a resumed run samples new bugs
            model.learning_starts += model.num_timesteps
            model.set_logger(configure(str(self._directory.tensorboard_path), ["tensorboard"]))
            try:
                if model.num_timesteps < config.steps:
                    model.learn(config.steps - model.num_timesteps, self, log_interval=200, reset_num_timesteps=False)
                if not self._curve or self._curve[-1].steps < model.num_timesteps:
                    self._validate_policy()
            except KeyboardInterrupt:
                self._save_checkpoint()
                raise
            finally:
                model.logger.close()
        return self._curve

    def _sample_tasks(self, sampler: BugSampler, max_count: int, seed: int) -> list[Task]:
        """Sample tasks, and fill the encoder's cache with their programs in one batch."""
        tasks = sampler.sample_tasks(max_count, seed, self._harness)
        if self._config.encoder:
            self._listener.on_message(f"encoding {len(tasks)} programs")
            load_encoder(self._config.encoder, self._config.device).encode_many([task.program.code for task in tasks])
        return tasks

    def _on_step(self) -> bool:
        steps, config = self.model.num_timesteps, self._config
        if self.n_calls % _PROGRESS_INTERVAL == 0:
            self._listener.on_progress(TrainingProgress(steps, config.steps, self._get_training_solve_rate()))
        if config.steps > steps >= (len(self._curve) + 1) * config.steps / config.validations:
            self._validate_policy()
        return True

    def _get_training_solve_rate(self) -> float:
        return fmean(self.model.ep_success_buffer or [0])

    def _export_policy(self) -> Policy:
        """Export the target network, which as a moving average of the online network is the more stable of the two."""
        config = self._config
        weights = cast(QNetwork, self.model.q_net_target).export_weights()
        operators = tuple(CLASSIC if self._is_classic else OPERATORS)
        # Policies are meant to be shared, so store only the last component of each local path.
        training = config.model_dump() | {
            "programs": [Path(source).name for source in config.programs],
            "exclude": [Path(source).name for source in config.exclude],
            "trained_steps": self.model.num_timesteps,
        }
        return Policy(weights, self.model.shape, config.view, operators, config.encoder, training)

    def _validate_policy(self) -> None:
        policy, steps = self._export_policy(), self.model.num_timesteps
        solve_rate = self._measure_solve_rate(DQNAgent(policy))
        if solve_rate >= max((point.policy_solve_rate for point in self._curve), default=0):
            policy.save(self._directory.best_policy_path)
        self._curve.append(
            ValidationPoint(steps, self._get_training_solve_rate(), solve_rate, self._baseline_solve_rate)
        )
        self._save_checkpoint()
        self._directory.plot_learning_curve(self._curve, self._baseline_name, self._max_validation_runs)
        self.model.logger.record("validation/solved", solve_rate)
        self.model.logger.record(f"validation/{self._baseline_name}", self._baseline_solve_rate)
        self.model.logger.dump(steps)
        self._listener.on_validation(self._curve[-1], self._baseline_name)

    def _save_checkpoint(self) -> None:
        self._directory.save_checkpoint(self.model, self._curve)
        self._export_policy().save(self._directory.last_policy_path)

    def _measure_solve_rate(self, agent: Agent) -> float:
        """Return the proportion of the valid validation tasks that `agent` solves."""
        config = self._config
        options: dict[str, Any] = {"view": config.view, "device": config.device, "max_steps": self._max_validation_runs}
        if self._is_classic:
            options["encoder"] = config.encoder
        env, results = make_env(agent, self._validation_tasks, harness=self._harness, **options), []
        for seed, task in enumerate(self._validation_tasks):
            with suppress(InvalidTaskError):
                results.append(run_episode(env, agent, task, seed).solved)
        return fmean(results or [0])
