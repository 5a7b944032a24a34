"""The resource limits of a test run."""

from dataclasses import dataclass, fields

from bugforge_env.errors import InputError


@dataclass(frozen=True, slots=True)
class Limits:
    """The resource limits of a test run.

    Raises:
        InputError: A limit is not a positive, finite number.
    """

    seconds: float = 3.0
    """The timeout for each test and for loading the code. Time spent waiting for a CPU core does not count."""
    total_seconds: float = 60.0
    """The timeout for the whole run. The tests that have not started by then are reported as timed out."""
    cpu_seconds: float | None = None
    """The maximum CPU time for each test, if it should be shorter than `seconds`."""
    work: int | None = None
    """The maximum number of the code's lines that each test may execute. Unlike a timeout, it is deterministic."""
    memory_mb: int = 1024
    processes: int = 128
    """The maximum number of concurrent processes and threads."""
    disk_mb: int = 256
    output_chars: int = 10_000
    """Output beyond this length is truncated."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not 0 < value < float("inf"):
                raise InputError(f"the limit {field.name} must be a positive number, not {value!r}")


DEFAULT_LIMITS = Limits()
