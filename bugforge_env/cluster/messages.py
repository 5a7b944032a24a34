"""The messages between the driver and a worker, and the worker's handler. Both backends use this protocol.

A message is a pickled callable without arguments. A reply is a pickled `(result, error)` pair.
"""

import gc
import pickle
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from bugforge_env.errors import HarnessError, InputError

_setup: Callable[[], Any]
_state: Any = None


def encode_init_message(setup: Callable[[], object]) -> bytes:
    """Return the first message to each worker.

    It carries `setup` and the operators that the user registered, without which equal seeds would give different edits.
    """
    from bugforge_env.fix_actions import OPERATORS  # LibCST is slow to import

    user_operators = {name: operator for name, operator in OPERATORS.items() if not operator.is_builtin}
    return _serialize(partial(_initialize_worker, setup, user_operators))


def encode_job(job: Callable[[Any], object]) -> bytes:
    return _serialize(partial(_run_job, job))


def encode_shutdown_message() -> bytes:
    return _serialize(_close_state)


def encode_error(error: Exception) -> bytes:
    return _serialize((None, error))


def decode_reply(reply: bytes) -> tuple[Any, Exception | None]:
    """Return the result in `reply`, and its error."""
    result, error = pickle.loads(reply)
    return result, error


def handle_message(message: bytes) -> bytes:
    """Execute `message` in the worker and return the reply.

    An exception is returned as a reply, so that the driver does not mistake it for a lost worker and retry the job.
    """
    try:
        return _serialize((_deserialize_message(message)(), None))
    except Exception as error:
        traceback_text = traceback.format_exc()
        error.add_note(f"On the worker:\n{traceback_text}")
        with suppress(Exception):  # not every exception survives a pickle round trip
            pickle.loads(reply := encode_error(error))
            return reply
        return encode_error(HarnessError(f"a worker failed: {traceback_text.strip().splitlines()[-1]}"))


def _serialize(value: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))  # unlike pickle, it serializes the definitions in `__main__` by value
    except (pickle.PicklingError, TypeError) as error:
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            return pickle.dumps(value)  # a local worker imports `__main__`, so pickling by reference may suffice
        raise InputError(f"the job or its result cannot be sent to another process: {error}") from None


def _deserialize_message(message: bytes) -> Any:
    try:
        return pickle.loads(message)
    except (ImportError, AttributeError) as error:
        raise InputError(f"a worker cannot import code that a job needs ({error}): install it on every node") from None


def _initialize_worker(setup: Callable[[], Any], user_operators: dict[str, Any]) -> None:
    from bugforge_env.fix_actions import OPERATORS

    global _setup
    _setup = setup
    # Unpickling may have registered some operators on import. Reinsert them to reproduce the driver's order.
    for name, operator in user_operators.items():
        OPERATORS.pop(name, None)
        OPERATORS[name] = operator


def _run_job(job: Callable[[Any], object]) -> object:
    global _state
    if _state is None:
        _state = _setup()
        # Keep the garbage collector from repeatedly traversing the imported modules and the edit caches.
        gc.freeze()
        gc.set_threshold(50_000)
    return job(_state)


def run_idle_work() -> bool:
    """Call the state's `run_idle_work`, if it has one. Return True if there may be more to do."""
    return hasattr(_state, "run_idle_work") and bool(_state.run_idle_work())


def _close_state() -> None:
    if _state is not None:
        _state.close()
