"""The exceptions that BugForge raises deliberately. Each message is one line that names the cause."""


class BugForgeError(Exception):
    """Base class of BugForge's exceptions."""


class InputError(BugForgeError, ValueError):
    """Code, tests, a file or an option cannot be used as given."""


class InvalidSourceError(InputError):
    """Source text is too long, nested too deeply or binary. `source_name` identifies the text, such as "tests"."""

    def __init__(self, source_name: str, reason: str) -> None:
        super().__init__(source_name, reason)
        self.source_name = source_name
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.source_name}: {self.reason}"


class InvalidTestsError(InputError):
    """The tests cannot validate any program: they do not parse, contain no test, or import a missing library."""


class InvalidTaskError(InputError):
    """A task's reference fails its tests, or its starting code already passes them."""


class HarnessError(BugForgeError, RuntimeError):
    """The harness itself failed. This is not a verdict on the candidate."""


class AgentError(BugForgeError, RuntimeError):
    """An agent could not reply, for example because its model is unreachable. The episode can be retried."""
