"""The task type for a web app with a bug."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bugforge_env.errors import InputError
from bugforge_env.task import Program, Task

DEFAULT_STEPS = 100


class BrowserTest(NamedTuple):
    name: str
    text: str
    is_prose: bool
    """True for instructions that a model executes, False for a Playwright script."""


class AppFiles(Program):
    """A program that consists only of `files`: an app has no single file under repair."""

    __slots__ = ()

    def with_code(self, code: str) -> Program:
        raise InputError(
            "this task is a web app, which only its browser tests can verify: see `bugforge discover verify`"
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class AppTask(Task):
    """`program.files` is the app under test, `description` is the prompt, and `reference` is a diff that fixes it."""

    start: str
    """The command that starts the app."""
    target: BrowserTest
    preservation: BrowserTest
    removal: str | None = None
    """A diff that removes the feature, and so must not solve the task."""
    steps: int = DEFAULT_STEPS
    """The maximum number of actions in an episode."""
    private_paths: tuple[str, ...] = field(default=(), compare=False)
    """The paths that the task was loaded from. Apps and command agents are denied read access to them."""

    def __repr__(self) -> str:
        """Extend `Task.__repr__`. The digests in run directories cover this text, so it must not change."""
        base_fields = Task.__repr__(self).removeprefix("Task(").removesuffix(")")
        return (
            f"AppTask({base_fields}, start={self.start!r}, target={self.target!r}, "
            f"preservation={self.preservation!r}, removal={self.removal!r}, steps={self.steps!r})"
        )

    @property
    def files(self) -> dict[str, bytes]:
        return dict(self.program.files)

    @property
    def browser_tests(self) -> tuple[BrowserTest, BrowserTest]:
        return self.target, self.preservation
