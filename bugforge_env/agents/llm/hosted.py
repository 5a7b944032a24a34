"""An agent that calls a hosted or self-hosted model through LiteLLM."""

import os
from contextlib import suppress
from functools import cache, partial
from http import HTTPStatus
from typing import Any

from bugforge_env.agents.llm.base import TextAgent
from bugforge_env.agents.llm.options import DEFAULT_OPTIONS, LLMOptions
from bugforge_env.agents.llm.redaction import sanitize_message
from bugforge_env.agents.llm.retries import TransientError, call_with_retries
from bugforge_env.env.prompts import Observation
from bugforge_env.errors import AgentError, InputError
from bugforge_env.logs import get_logger
from bugforge_env.patches import CUT_OFF

_logger = get_logger(__name__)
_AUTHENTICATION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_RETRYABLE_CLIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)


@cache
def _import_litellm() -> Any:
    # Without these variables, the import downloads tables from GitHub and loads any .env file that it finds.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    try:
        import litellm
    except ImportError:
        raise InputError('hosted models need the llm extra: in a clone of BugForge, pip install ".[llm]"') from None
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    return litellm


class HostedAgent(TextAgent):
    """Replies with `model`, given as PROVIDER/MODEL. The provider's environment variables supply the key and URL."""

    threads = 1

    def __init__(self, model: str, options: LLMOptions = DEFAULT_OPTIONS) -> None:
        self.model, self.options = model, options
        provider, _, model_name = model.partition("/")
        if not model_name or provider not in _import_litellm().provider_list:
            raise InputError(f"llm:{model} has no provider that LiteLLM supports: use the form llm:openai/MODEL")

    def reply(self, prompt: Observation, seed: int) -> str:
        return call_with_retries(partial(self._request_completion, str(prompt), seed), self.options.retries, self.model)

    def _request_completion(self, prompt: str, seed: int) -> str:
        litellm, options = _import_litellm(), self.options
        try:
            choice = litellm.completion(
                self.model,
                [{"role": "user", "content": prompt}],
                temperature=options.temperature,
                max_tokens=options.max_new_tokens,
                seed=seed if options.temperature else None,
                timeout=options.time_limit,
                max_retries=0,  # only some providers' clients support it, so `reply` retries instead
                drop_params=True,  # some models accept no seed or temperature
            ).choices[0]
        except litellm.ContextWindowExceededError:
            _logger.warning("the prompt is too long for %s", self.model)
            return CUT_OFF
        except Exception as error:  # LiteLLM's exceptions have no common base class
            translated_error = self._translate_error(error)
        else:
            return (choice.message.content or "") + (CUT_OFF if choice.finish_reason == "length" else "")
        # Raise outside the except clause, so that the provider's message, which may quote the key, is not chained.
        raise translated_error

    def _translate_error(self, error: Exception) -> Exception:
        status = getattr(error, "status_code", None) or HTTPStatus.INTERNAL_SERVER_ERROR
        # LiteLLM reports a missing key with status 500 and no distinct exception type.
        if status in _AUTHENTICATION_STATUSES or "Missing credentials" in str(error):
            return InputError(f"{self.model}: the API key is missing or was rejected; set the provider's key variable")
        if status == HTTPStatus.NOT_FOUND:
            return InputError(sanitize_message(f"{self.model}: the server has no such model ({error})"))
        if 400 <= status < 500 and status not in _RETRYABLE_CLIENT_STATUSES:
            return AgentError(sanitize_message(f"{self.model} rejected the request: {error}"))
        return TransientError(sanitize_message(str(error)), retry_after=_parse_retry_after(error))


def _parse_retry_after(error: Exception) -> float:
    """Return the seconds in the Retry-After header of the response that caused `error`, or 0."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        return float(error.litellm_response_headers["retry-after"])  # type: ignore[attr-defined]
    return 0.0
