"""Batched text generation with transformers. Importing this module imports torch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bugforge_env.agents.llm.batching import RequestBatcher
from bugforge_env.agents.llm.redaction import sanitize_message
from bugforge_env.errors import AgentError, InputError
from bugforge_env.logs import get_logger
from bugforge_env.patches import CUT_OFF

_logger = get_logger(__name__)


class _GenerationRequest(NamedTuple):
    prompt: str
    max_new_tokens: int
    temperature: float
    seed: int


class _GumbelNoiseProcessor:
    """A logits processor that turns greedy decoding into sampling, with a separate generator for each request.

    `generate` would sample all rows from one generator, so a reply would depend on the other requests in its batch.
    """

    def __init__(self, requests: Sequence[_GenerationRequest]) -> None:
        self._sampled_rows = [
            (row_index, request.temperature, torch.Generator().manual_seed(request.seed))
            for row_index, request in enumerate(requests)
            if request.temperature
        ]

    def __call__(self, _input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        for row_index, temperature, generator in self._sampled_rows:
            noise = -torch.empty(scores.shape[1]).exponential_(generator=generator).log()
            scores[row_index] += temperature * noise.to(scores.device)
        return scores


class LanguageModel:
    """A thread-safe causal language model. Concurrent requests are generated as one batch."""

    def __init__(self, name: str, dtype: str, device_name: str | None) -> None:
        self._name = name
        try:
            device = torch.device(device_name or torch.accelerator.current_accelerator(check_available=True) or "cpu")
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(sanitize_message(f"the device {device_name} cannot be used: {error}")) from None
        if dtype == "auto" and device.type == "cpu":
            dtype = "float32"  # most CPUs are much slower at half precision
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self._model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(sanitize_message(f"the model {name} cannot be loaded: {error}")) from None
        self._model.to(device).eval()
        self._context_length = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        configured_eos = self._model.generation_config.eos_token_id
        model_eos_ids = configured_eos if isinstance(configured_eos, list) else [configured_eos]
        self._eos_token_ids = sorted({*model_eos_ids, self._tokenizer.eos_token_id} - {None})
        self._batcher = RequestBatcher(self._process_batch)

    def generate_reply(
        self, prompt: str, *, max_new_tokens: int, temperature: float, seed: int, batch_size: int
    ) -> str:
        """Return the reply to `prompt`, after waiting briefly for `batch_size` concurrent requests.

        The reply ends with CUT_OFF if it reached the token limit, or if the prompt does not fit in the context.
        """
        return self._batcher.process_request(_GenerationRequest(prompt, max_new_tokens, temperature, seed), batch_size)

    def _process_batch(self, requests: Sequence[_GenerationRequest]) -> list[str]:
        prompt_ids = [self._encode_prompt(request.prompt) for request in requests]
        indices_by_token_limit: dict[int, list[int]] = defaultdict(list)
        for index, (request, token_ids) in enumerate(zip(requests, prompt_ids, strict=True)):
            free_context = self._context_length - len(token_ids) if self._context_length else request.max_new_tokens
            indices_by_token_limit[min(request.max_new_tokens, free_context)].append(index)
        replies: dict[int, str] = {}
        for token_limit, indices in indices_by_token_limit.items():
            if token_limit > 0:
                group_ids, group_requests = [prompt_ids[i] for i in indices], [requests[i] for i in indices]
                replies.update(zip(indices, self._generate_texts(group_ids, group_requests, token_limit), strict=True))
            else:
                _logger.warning("the prompt is too long for %s", self._name)
        return [replies.get(index, CUT_OFF) for index in range(len(requests))]

    def _encode_prompt(self, prompt: str) -> list[int]:
        tokenizer = self._tokenizer
        if not tokenizer.chat_template:
            return list(tokenizer(prompt)["input_ids"])
        messages = [{"role": "user", "content": prompt}]
        return list(tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"])

    def _generate_texts(
        self, prompt_ids: list[list[int]], requests: list[_GenerationRequest], max_new_tokens: int
    ) -> list[str]:
        padded_length, pad_token_id = max(map(len, prompt_ids)), next(iter(self._eos_token_ids), 0)
        input_ids = [[pad_token_id] * (padded_length - len(ids)) + ids for ids in prompt_ids]
        attention_mask = [[0] * (padded_length - len(ids)) + [1] * len(ids) for ids in prompt_ids]
        try:
            output_ids = self._model.generate(
                torch.tensor(input_ids, device=self._model.device),
                attention_mask=torch.tensor(attention_mask, device=self._model.device),
                max_new_tokens=max_new_tokens,
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,  # some models configure a penalty, but a patch must repeat the code
                logits_processor=[_GumbelNoiseProcessor(requests)],
                eos_token_id=self._eos_token_ids or None,
                pad_token_id=pad_token_id,
            )
        except torch.OutOfMemoryError:
            raise AgentError(f"{self._name} ran out of memory on a batch of {len(prompt_ids)} prompts") from None
        return [self._decode_reply(token_ids) for token_ids in output_ids[:, padded_length:].tolist()]

    def _decode_reply(self, token_ids: list[int]) -> str:
        eos_index = next((index for index, token_id in enumerate(token_ids) if token_id in self._eos_token_ids), None)
        text: str = self._tokenizer.decode(token_ids[:eos_index], skip_special_tokens=True)
        return text + (CUT_OFF if eos_index is None else "")
