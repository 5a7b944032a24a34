"""The options of language-model and command agents."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from bugforge_env.errors import InputError

_DTYPES = ("auto", "float32", "bfloat16", "float16")
_MIN_VALUES = {"temperature": 0, "max_new_tokens": 1, "batch_size": 1, "retries": 0}
_LIST_OPTIONS = ("pass_env", "config_paths", "read_paths", "hidden_paths")


@dataclass(frozen=True, slots=True)
class LLMOptions:
    """Options that all agents of a run share. Each kind of agent ignores those that do not apply to it.

    The field names are stored in run directories, and no field contains an API key.
    """

    temperature: float = 0.0
    """0 selects greedy decoding."""
    max_new_tokens: int = 2048

    dtype: str = "auto"
    """For local models. "auto" is float32 on a CPU, and otherwise the dtype of the stored weights."""
    device: str | None = None
    """For local models. By default an accelerator, if one is available."""
    batch_size: int = 1
    """For local models: the number of episodes that an evaluation runs concurrently."""

    time_limit: float = 600.0
    """The timeout of one request to a hosted model or one run of a command, in seconds."""
    retries: int = 4
    """The maximum number of retries of a failed request or command."""

    pass_env: Sequence[str] = ()
    """The names of the environment variables that a command receives."""
    config_paths: Sequence[str] = ()
    """The paths that a command may read and write."""
    read_paths: Sequence[str] = ()
    """The paths that a command may read."""
    hidden_paths: Sequence[str] = ()
    """The paths that a command may not read, even under `config_paths` or `read_paths`."""
    allow_uncontained: bool = False
    """Whether a command may run on a machine that cannot sandbox it."""

    def __post_init__(self) -> None:
        for name, min_value in _MIN_VALUES.items():
            if not min_value <= getattr(self, name) < inf:
                raise InputError(f"{name} must be {min_value} or more, not {getattr(self, name)}")
        if not 0 < self.time_limit < inf:
            raise InputError(f"time_limit must be above 0, not {self.time_limit}")
        if self.dtype not in _DTYPES:
            raise InputError(f"unknown dtype {self.dtype!r}: choose from {', '.join(_DTYPES)}")
        for name in _LIST_OPTIONS:
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} takes a list, not one string")
        if not all(name.isidentifier() for name in self.pass_env):  # do not quote the entry: it may be NAME=secret
            raise InputError("pass_env takes the names of variables, without their values")


DEFAULT_OPTIONS = LLMOptions()
