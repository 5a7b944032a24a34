"""A trained policy on disk: weights in safetensors and metadata in JSON. Nothing is unpickled."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from bugforge_env.agents.dqn.network import NetworkShape
from bugforge_env.env.features import FEATURES, STATE, TOKENS
from bugforge_env.env.views import ClassicView, View, get_view_type
from bugforge_env.errors import InputError
from bugforge_env.files import write_files_atomically
from bugforge_env.fix_actions import OPERATORS

BEST_POLICY_DIRECTORY = "best"
LAST_POLICY_DIRECTORY = "last"
_FORMAT_VERSION = 1
_METADATA_FILE = "policy.json"
_WEIGHTS_FILE = "policy.safetensors"


@dataclass(frozen=True, eq=False)
class Policy:
    weights: dict[str, NDArray[np.float32]]
    shape: NetworkShape
    view: str
    operators: tuple[str, ...]
    encoder: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    """The training settings. They are informational only."""

    @property
    def view_type(self) -> type[View]:
        return get_view_type(self.view)

    @property
    def env_options(self) -> dict[str, Any]:
        """The options that limit the environment to `operators`, even if more have been registered since training."""
        if self.view_type is ClassicView:
            return {"view": self.view, "encoder": self.encoder}
        return {"view": self.view, "encoder": self.encoder, "operators": self.operators, "tokens": True}

    def save(self, directory: Path) -> None:
        metadata = {
            "format": _FORMAT_VERSION,
            "view": self.view,
            "encoder": self.encoder,
            "shape": _serialize_shape(self.shape),
            "training": self.training,
            "operators": self.operators,
            "features": self._list_feature_names(),
        }
        directory.mkdir(parents=True, exist_ok=True)
        weights_data, metadata_text = safetensors.numpy.save(self.weights), json.dumps(metadata, indent=1) + "\n"
        write_files_atomically(
            {directory / _WEIGHTS_FILE: weights_data, directory / _METADATA_FILE: metadata_text.encode()}
        )

    @classmethod
    def load(cls, path: Path) -> Policy:
        """Load a policy from `path`: its directory, a file in that directory, or a training directory (its best one).

        Raises:
            InputError: A file is missing or invalid, or the policy requires other operators or features.
        """
        best_directory = path / BEST_POLICY_DIRECTORY
        directory = path.parent if path.is_file() else best_directory if best_directory.is_dir() else path
        try:
            metadata = json.loads((directory / _METADATA_FILE).read_bytes())
            if (version := metadata["format"]) > _FORMAT_VERSION:
                raise InputError(f"the policy in {directory} has format {version}, and needs a newer BugForge")
            policy = cls(
                weights=safetensors.numpy.load((directory / _WEIGHTS_FILE).read_bytes()),
                shape=_parse_shape(metadata["shape"]),
                view=metadata["view"],
                operators=tuple(metadata["operators"]),
                encoder=metadata["encoder"],
                training=metadata["training"],
            )
            policy._check_compatibility(metadata["features"], directory)
        except FileNotFoundError as error:
            raise InputError(f"{directory} holds no policy: {Path(error.filename).name} is missing") from None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"the policy in {directory} is damaged: {error!r}") from None
        return policy

    def _list_feature_names(self) -> list[str]:
        return [] if self.view_type is ClassicView else [*FEATURES, *TOKENS, *STATE]

    def _check_compatibility(self, stored_features: list[str], directory: Path) -> None:
        if unknown_operators := ", ".join(name for name in self.operators if name not in OPERATORS):
            raise InputError(f"the policy in {directory} was trained with unregistered operators: {unknown_operators}")
        if stored_features != (current_features := self._list_feature_names()):
            difference = ", ".join(sorted(set(stored_features) ^ set(current_features))) or "their order"
            raise InputError(f"the policy in {directory} was trained with different features ({difference})")
        if {name: array.shape for name, array in self.weights.items()} != self.shape.get_parameter_shapes():
            raise InputError(f"the weights in {directory} do not match the network shape in {_METADATA_FILE}")


def _serialize_shape(shape: NetworkShape) -> dict[str, Any]:
    return {
        "hidden": shape.hidden_size,
        "embedding": shape.embedding_size,
        "vectors": shape.uses_edit_vectors,
        "classic_inputs": shape.classic_input_size,
        "classic_actions": shape.classic_action_count,
        "lowest": shape.min_return,
        "highest": shape.max_return,
    }


def _parse_shape(fields: Mapping[str, Any]) -> NetworkShape:
    return NetworkShape(
        hidden_size=fields["hidden"],
        embedding_size=fields["embedding"],
        uses_edit_vectors=fields["vectors"],
        classic_input_size=fields["classic_inputs"],
        classic_action_count=fields["classic_actions"],
        min_return=fields["lowest"],
        max_return=fields["highest"],
    )
