"""The Q-network, written once for two array libraries: torch for training, and NumPy for fast start-up."""

from collections.abc import Callable, Mapping
from math import e
from typing import Any, NamedTuple

from bugforge_env.env.encoder import EDIT_WIDTH
from bugforge_env.env.features import FEATURES, STATE, TOKENS, VOCABULARY

type Array = Any
"""A NumPy array or a torch tensor. Only operations that both support are used."""

_ILLEGAL_ACTION_LOGIT = -1e4
_SLOT_WIDTHS = {"features": len(FEATURES), "tokens": len(TOKENS), "vectors": EDIT_WIDTH}
_SUSPICIOUSNESS_INDEX = FEATURES.index("log_suspicion")
_PRIOR_SLOPE = 8.2
_AFTER_TOKENS_START = min(index for index, name in enumerate(TOKENS) if name.endswith("_after"))
_BEFORE_TOKENS_START = min(index for index, name in enumerate(TOKENS) if name.endswith("_before"))
# The state is cut at "steps_left", which depends on the caller's budget and must not affect the ranking of edits.
_STATE_INPUT_SIZE = STATE.index("steps_left")


class NetworkShape(NamedTuple):
    """The layer sizes and output range of a Q-network."""

    hidden_size: int = 64
    embedding_size: int = 16
    uses_edit_vectors: bool = False
    """Whether the input includes the encoder's vector for each edit."""
    classic_input_size: int = 0
    """The length of Classic-v0's observation, or 0 for a network that scores slots."""
    classic_action_count: int = 0
    min_return: float = 0.0
    max_return: float = 1.0
    """The output is logistic between the two: most edits fail, so small success probabilities must be resolved."""

    @property
    def has_slots(self) -> bool:
        return not self.classic_input_size

    def convert_to_q_values(self, logits: Array) -> Array:
        return self.min_return + (self.max_return - self.min_return) / (1 + e ** -logits.clip(min=-50))

    def get_parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each weight tensor. The names are stored in policies and checkpoints."""
        hidden_size = self.hidden_size
        shared_layers = {
            "first_bias": (hidden_size,),
            "second": (hidden_size, hidden_size),
            "second_bias": (hidden_size,),
        }
        if not self.has_slots:
            return {
                "state": (self.classic_input_size, hidden_size),
                **shared_layers,
                "out": (hidden_size, self.classic_action_count),
                "out_bias": (self.classic_action_count,),
            }
        return {
            "table": (VOCABULARY, self.embedding_size),
            **dict.fromkeys(("edit", "after", "before"), (self.embedding_size, hidden_size)),
            "features": (len(FEATURES), hidden_size),
            "state": (_STATE_INPUT_SIZE, hidden_size),
            **({"vectors": (EDIT_WIDTH, hidden_size)} if self.uses_edit_vectors else {}),
            **shared_layers,
            "out": (hidden_size, 1),
            "out_bias": (1,),
        }


def reshape_by_slot(observation: Mapping[str, Array]) -> dict[str, Array]:
    """Reshape the flat per-slot arrays of a batched `observation` to (batch, slot, width)."""
    return {
        name: array.reshape(len(array), -1, _SLOT_WIDTHS[name]) if name in _SLOT_WIDTHS else array
        for name, array in observation.items()
    }


def compute_logits(
    weights: Mapping[str, Array], inputs: Mapping[str, Array], sum_embeddings: Callable[[Array, Array], Array]
) -> Array:
    """Return unmasked Q-values of shape (batch, action), as log-odds between the minimum and maximum return.

    Each slot is scored independently with the same `weights`, so `inputs` may have any number of slots.
    `sum_embeddings(table, token_ids)` must sum the rows of `table` over the last axis of `token_ids`.
    """
    if "table" in weights:
        # The network learns a residual on the suspiciousness, which still ranks the operators that it has rarely tried.
        prior = (inputs["features"][..., _SUSPICIOUSNESS_INDEX] - 0.85) * _PRIOR_SLOPE
        tokens, table = inputs["tokens"], weights["table"]
        hidden = (
            (inputs["features"] - 0.25) @ weights["features"]
            + sum_embeddings(table, tokens[..., :_AFTER_TOKENS_START]) @ weights["edit"]
            + sum_embeddings(table, tokens[..., _AFTER_TOKENS_START:_BEFORE_TOKENS_START]) @ weights["after"]
            + sum_embeddings(table, tokens[..., _BEFORE_TOKENS_START:]) @ weights["before"]
            + (inputs["state"][:, :_STATE_INPUT_SIZE] @ weights["state"] + weights["first_bias"])[:, None]
        )
        if "vectors" in weights:
            hidden = hidden + (inputs["vectors"] - 0.5) @ weights["vectors"]
    else:
        prior, hidden = 0, inputs["state"] @ weights["state"] + weights["first_bias"]
    hidden = (hidden.clip(min=0) @ weights["second"] + weights["second_bias"]).clip(min=0)
    return (hidden @ weights["out"] + weights["out_bias"]).reshape(len(hidden), -1) + prior


def apply_action_mask(logits: Array, mask: Array) -> Array:
    return logits * mask + _ILLEGAL_ACTION_LOGIT * (1 - mask)
