"""The directory of a training run: its manifest, checkpoint and learning curve."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from pydantic import Field

from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.agents.dqn.model import MaskedDoubleDQN
from bugforge_env.agents.dqn.policy import BEST_POLICY_DIRECTORY, LAST_POLICY_DIRECTORY
from bugforge_env.errors import InputError
from bugforge_env.files import write_file_atomically
from bugforge_env.run_directory import RunDirectory, get_package_versions
from bugforge_env.stored_model import StoredModel

_FORMAT_VERSION = 1
_RECORDED_PACKAGES = ("bugforge", "gymnasium", "libcst", "numpy", "stable-baselines3", "torch", "transformers")


class ValidationPoint(NamedTuple):
    """One point of the learning curve. Checkpoints store it as an array, so the order of the fields is fixed."""

    steps: int
    training_solve_rate: float
    """The solve rate of recent training episodes. The other two rates are on the validation tasks."""
    policy_solve_rate: float
    baseline_solve_rate: float


class TrainingManifest(StoredModel):
    STORED_KEYS = "format config versions programs"

    format: int = _FORMAT_VERSION
    config: TrainConfig
    versions: dict[str, str] = Field(default_factory=lambda: get_package_versions(_RECORDED_PACKAGES))
    programs: tuple[str, ...]
    """The names of the programs that remained after `config.exclude` was applied."""


class TrainingDirectory(RunDirectory[TrainingManifest]):
    run_kind = "training run"
    manifest_name = "train.json"
    manifest_type = TrainingManifest
    format_version = _FORMAT_VERSION

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.best_policy_path = path / BEST_POLICY_DIRECTORY
        self.last_policy_path = path / LAST_POLICY_DIRECTORY
        self.tensorboard_path = path / "tensorboard"
        self._checkpoint_path = self.last_policy_path / "trainer.safetensors"

    def save_checkpoint(self, model: MaskedDoubleDQN, curve: list[ValidationPoint]) -> None:
        """Write the networks, optimizer state and `curve` as one file, so that a crash leaves them consistent."""
        tensors = {f"policy/{name}": tensor for name, tensor in model.policy.state_dict().items()}
        for parameter_index, moments in model.policy.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{parameter_index}/{name}": tensor for name, tensor in moments.items()}
        progress = json.dumps({"steps": model.num_timesteps, "updates": model._n_updates, "curve": curve})
        self.last_policy_path.mkdir(exist_ok=True)
        write_file_atomically(self._checkpoint_path, safetensors.torch.save(tensors, {"progress": progress}))

    def restore_checkpoint(self, model: MaskedDoubleDQN) -> list[ValidationPoint]:
        """Load the checkpoint into `model`, and return its learning curve. Without a checkpoint, return []."""
        if not self._checkpoint_path.exists():
            return []
        policy_state: dict[str, torch.Tensor] = {}
        optimizer_state: dict[str, Any] = model.policy.optimizer.state_dict()
        try:
            with safetensors.safe_open(self._checkpoint_path, "pt") as file:
                progress = json.loads(file.metadata()["progress"])
                for key in file.keys():  # noqa: SIM118 - not a dict
                    tensor = file.get_tensor(key).clone()
                    match key.split("/"):
                        case ["policy", name]:
                            policy_state[name] = tensor
                        case ["optimizer", parameter_index, name]:
                            optimizer_state["state"].setdefault(int(parameter_index), {})[name] = tensor
            model.policy.load_state_dict(policy_state)
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise InputError(f"{self._checkpoint_path} cannot be resumed: {str(error).splitlines()[0]}") from None
        model.policy.optimizer.load_state_dict(optimizer_state)
        model.num_timesteps, model._n_updates = progress["steps"], progress["updates"]
        return [ValidationPoint(*point) for point in progress["curve"]]

    def plot_learning_curve(self, curve: list[ValidationPoint], baseline_name: str, max_runs: int) -> None:
        """Write learning-curve.png. `max_runs` is the budget of test runs that the validation episodes had."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import EngFormatter, PercentFormatter

        steps, training_rates, policy_rates, baseline_rates = zip(*curve, strict=True)
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(steps, policy_rates, marker="o", label="policy, on validation tasks")
        axes.plot(steps, baseline_rates, linestyle="--", color="grey", label=f"{baseline_name}, on the same tasks")
        axes.plot(steps, training_rates, marker=".", alpha=0.6, label="training episodes, with exploration")
        axes.set(xlabel="environment steps", ylabel=f"solved within {max_runs} test runs", xlim=0, ylim=(0, 1))
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower right")
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=120)
        write_file_atomically(self.path / "learning-curve.png", buffer.getvalue())
