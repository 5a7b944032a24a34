"""A language model as a plain function, for use outside episodes."""

from collections.abc import Callable
from random import Random
from typing import Any

from bugforge_env.agents.llm import CommandAgent, TextAgent
from bugforge_env.agents.prefixes import has_agent_prefix, make_prefixed_agent
from bugforge_env.env.prompts import Observation
from bugforge_env.errors import InputError


def make_text_model(name: str, seed: int = 0, **options: Any) -> Callable[[str], str]:
    """Return a function from a prompt to the reply of hf:MODEL or llm:PROVIDER/MODEL, with `LLMOptions` `options`."""
    agent = make_prefixed_agent(name, **options) if has_agent_prefix(name) else None
    if not isinstance(agent, TextAgent) or isinstance(agent, CommandAgent):
        raise InputError(f"{name!r} is not a language model: write hf:MODEL or llm:PROVIDER/MODEL")
    seed_generator = Random(seed)
    return lambda prompt: agent.reply(Observation(prompt), seed_generator.getrandbits(31))
