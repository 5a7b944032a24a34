"""An agent that runs a local transformers model."""

from functools import cache
from typing import TYPE_CHECKING

from bugforge_env.agents.llm.base import TextAgent
from bugforge_env.agents.llm.options import DEFAULT_OPTIONS, LLMOptions
from bugforge_env.env.prompts import Observation

if TYPE_CHECKING:
    from bugforge_env.agents.llm.generation import LanguageModel


@cache
def _load_model(name: str, dtype: str, device: str | None) -> LanguageModel:
    """Load each model once per process, so that copies of an agent share it and their prompts are batched."""
    from bugforge_env.agents.llm.generation import LanguageModel

    return LanguageModel(name, dtype, device)


class LocalAgent(TextAgent):
    """Replies with `model`, which is a Hugging Face Hub id or a local directory."""

    def __init__(self, model: str, options: LLMOptions = DEFAULT_OPTIONS) -> None:
        self.model, self.options, self.threads = model, options, options.batch_size
        # Load eagerly, so that an invalid name fails early and loading is not counted in an episode's time.
        _load_model(model, options.dtype, options.device)

    def reply(self, prompt: Observation, seed: int) -> str:
        options = self.options
        return _load_model(self.model, options.dtype, options.device).generate_reply(
            str(prompt),
            max_new_tokens=options.max_new_tokens,
            temperature=options.temperature,
            seed=seed,
            batch_size=self.threads or 1,
        )
