"""A frozen language model, such as CodeBERT, as a source of features. Encodings are cached by program text."""

from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from bugforge_env.errors import InputError

ENCODER_ALIASES = {"codebert": "microsoft/codebert-base"}
EDIT_WIDTH = 32
_WINDOW_TOKENS = 512
_OVERLAP_TOKENS = 64
_BATCH_WINDOWS = 16
_MAX_CACHED_TOKENS = 4_000_000


class Encoding(NamedTuple):
    summary: NDArray[np.float32]
    """The first token's state, averaged over the windows."""
    starts: NDArray[np.int32]
    """The character offset of each token."""
    tokens: NDArray[np.float16]
    """Each token's state, projected to `EDIT_WIDTH` dimensions."""

    def pool_spans(self, spans: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the mean state of the tokens that each (start, end) of `spans` overlaps, scaled into (0, 1)."""
        if not len(self.starts):
            return np.full((len(spans), EDIT_WIDTH), 0.5, np.float32)
        start_indices = (self.starts.searchsorted(spans[:, 0], "right") - 1).clip(0)
        stop_indices = np.maximum(start_indices + 1, self.starts.searchsorted(spans[:, 1]))
        prefix_sums = np.concatenate([np.zeros((1, EDIT_WIDTH)), self.tokens.cumsum(axis=0, dtype=np.float64)])
        means = (prefix_sums[stop_indices] - prefix_sums[start_indices]) / (stop_indices - start_indices)[:, None]
        return np.asarray(0.5 + 0.5 * np.tanh(means / 2), np.float32)


class Encoder:
    """Encodes programs of any length, in overlapping windows of tokens.

    Args:
        name: A key of `ENCODER_ALIASES`, a Hugging Face model id, or a local directory.
        device: The torch device that runs the model.

    Raises:
        InputError: If the model cannot be loaded, or `device` cannot be used.
    """

    def __init__(self, name: str, device: str) -> None:
        import torch
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        self._arguments = (name, device)
        model_id = ENCODER_ALIASES.get(name, name)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(model_id)
            self._model: Any = AutoModel.from_pretrained(model_id, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise InputError(f"the encoder {model_id} could not be loaded: {str(error).splitlines()[0]}") from error
        try:
            self._model = self._model.to(device).eval().requires_grad_(False)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"the device {device!r} cannot be used: {str(error).splitlines()[0]}") from error
        self.width: int = self._model.config.hidden_size
        # Trained policies depend on this matrix. NumPy guarantees that the stream of RandomState never changes.
        self._projection = np.random.RandomState(0).standard_normal((self.width, EDIT_WIDTH)) / self.width**0.5
        self._cache: LRUCache[str, Encoding] = LRUCache(
            _MAX_CACHED_TOKENS, getsizeof=lambda encoding: len(encoding.starts) + 50
        )
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return load_encoder, self._arguments

    def encode(self, code: str) -> Encoding:
        return self.encode_many([code])[0]

    def encode_many(self, codes: Sequence[str]) -> list[Encoding]:
        """Return the encoding of each of `codes`. Those that are not cached are encoded in batches."""
        with self._lock:
            encodings = {code: self._cache[code] for code in codes if code in self._cache}
            if uncached := sorted((code for code in dict.fromkeys(codes) if code not in encodings), key=len):
                for code, encoding in zip(uncached, self._run_model(uncached), strict=True):
                    encodings[code] = self._cache[code] = encoding
            return [encodings[code] for code in codes]

    def _run_model(self, codes: list[str]) -> list[Encoding]:
        import torch

        window_length = min(_WINDOW_TOKENS, self._tokenizer.model_max_length)
        windows = self._tokenizer(
            codes,
            truncation=True,
            max_length=window_length,
            stride=min(_OVERLAP_TOKENS, window_length // 4),
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            split_special_tokens=True,
        )
        summaries: list[list[NDArray[Any]]] = [[] for _ in codes]
        tokens: list[dict[int, NDArray[Any]]] = [{} for _ in codes]
        for batch_start in range(0, len(windows["input_ids"]), _BATCH_WINDOWS):
            ids = windows["input_ids"][batch_start : batch_start + _BATCH_WINDOWS]
            batch = self._tokenizer.pad({"input_ids": ids}, padding_side="right", return_tensors="pt")
            with torch.inference_mode():
                states = self._model(**batch.to(self._model.device)).last_hidden_state.cpu().numpy()
            for window_index, state in enumerate(states, batch_start):
                code_index = windows["overflow_to_sample_mapping"][window_index]
                offsets = windows["offset_mapping"][window_index]
                summaries[code_index].append(state[0])
                projected = _standardize_states(state[: len(offsets)]) @ self._projection
                for (start, end), vector in zip(offsets, projected, strict=True):
                    if end > start:
                        tokens[code_index].setdefault(start, vector)
        return [
            Encoding(
                np.mean(summary, axis=0, dtype=np.float32),
                np.array(list(vectors), np.int32),
                np.array(list(vectors.values()), np.float16),
            )
            for summary, vectors in zip(summaries, tokens, strict=True)
        ]


def _standardize_states(states: NDArray[Any]) -> NDArray[Any]:
    """Center and scale `states`. Otherwise a few large dimensions that all tokens share dominate the projection."""
    centered = states - states.mean(axis=0)
    return np.asarray(centered / (centered.std() + 1e-6))


@cache
def load_encoder(name: str, device: str = "cpu") -> Encoder:
    """Return the encoder `name` on `device`. All environments of a process share the model and its cache."""
    return Encoder(name, device)
