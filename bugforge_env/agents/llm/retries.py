"""Retrying requests to models and commands after transient errors."""

from collections.abc import Callable
from random import SystemRandom
from time import sleep

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from bugforge_env.agents.llm.redaction import sanitize_message
from bugforge_env.errors import AgentError

_MAX_DELAY_SECONDS = 120.0
_compute_backoff = wait_exponential(multiplier=1)


class TransientError(Exception):
    """A failure that may not recur. `retry_after` is the delay that the server requested, in seconds."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def call_with_retries(request_reply: Callable[[], str], max_retries: int, agent_name: str) -> str:
    """Call `request_reply`, and retry it with exponential backoff up to `max_retries` times on TransientError.

    Raises:
        AgentError: The last attempt also failed. The message starts with `agent_name`.
    """
    retrying = Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(max_retries + 1),
        wait=_compute_delay,
        sleep=sleep,
        reraise=True,
    )
    try:
        return retrying(request_reply)
    except TransientError as error:
        attempts = f" after {max_retries + 1} attempts" if max_retries else ""
        raise AgentError(sanitize_message(f"{agent_name} failed to reply{attempts}: {error}")) from None


def _compute_delay(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)
    # Jitter keeps workers that failed together from retrying together. It must not use the seeded global generator.
    backoff = _compute_backoff(state) * SystemRandom().uniform(0.75, 1.25)
    return min(_MAX_DELAY_SECONDS, max(backoff, error.retry_after))
