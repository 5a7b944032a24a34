"""The lines of episodes.jsonl: one record for each agent and task."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from bugforge_env.discovery import VerificationResult
from bugforge_env.fix_actions import Edit
from bugforge_env.stored_model import StoredModel

type EpisodeKey = tuple[str, str]
"""An agent name and a task id."""
type RecordUpdate = Mapping[str, object]
"""New values for some fields of an `EpisodeRecord`, keyed by field name."""
ExecutionStatus = Literal["OK", "NO_CODE", "LOAD_ERROR", "NO_FUNCTION", "RUNTIME_ERROR", "TIMEOUT"]
"""The status "OK" means that every test ran to completion, whether it passed or failed."""


class StepRecord(StoredModel):
    STORED_KEYS = "action reward edit passed kept regressions"

    action: Any
    reward: float
    edit: Edit | None
    """None if the action changed nothing. It is stored as an array, so the order of its fields is fixed."""
    passed: int | None
    """The number of visible tests that the edited program passed. None if no test ran."""
    kept: bool
    regressions: int = 0


class EpisodeRecord(StoredModel):
    STORED_KEYS = """
        agent task seed status cause bug_types has_hidden_tests fixed solved test_runs seconds reward total steps
        code diff problem variant prompt passed execution verdicts awaits_verdict
    """

    agent: str
    task: str
    seed: int
    status: Literal["played", "invalid", "error"]
    """The status "error" means AgentError or HarnessError. It is not scored, and `resume` retries it."""
    cause: str = ""
    """The error message, if `status` is "invalid" or "error"."""
    bug_types: tuple[str, ...] = ()
    has_hidden_tests: bool = False
    fixed: bool = False
    """Whether the final code passes the visible tests."""
    solved: bool = False
    """Whether the final code also passes the hidden tests, if there are any."""
    test_runs: int = 0
    seconds: float = 0.0
    reward: float = 0.0
    total: int = 0
    """The number of visible tests."""
    steps: tuple[StepRecord, ...] = ()
    code: str = ""
    diff: str = ""
    problem: str = ""
    variant: str = ""
    prompt: str = ""
    """Set for answer tasks and web apps."""
    passed: int | None = None
    """The number of tests that passed. Like `execution`, it is set only for answer tasks."""
    execution: ExecutionStatus | None = None
    verdicts: VerificationResult | None = None
    """The results of a web app's hidden tests. They are stored as arrays, so the order of their fields is fixed."""
    awaits_verdict: bool = False
    """Whether the patch is saved but `verify_patches` has not run on it yet."""
    artifacts: dict[str, bytes] = Field(default_factory=dict, exclude=True, repr=False)
    """Files that `append_record` writes to the case directory, keyed by file name."""

    @property
    def is_uncertain(self) -> bool:
        return self.verdicts is not None and "uncertain" in self.verdicts.statuses

    @property
    def is_scored(self) -> bool:
        is_decided = self.verdicts.is_decided if self.verdicts else not self.awaits_verdict
        return self.status == "played" and is_decided

    @property
    def is_final(self) -> bool:
        """False if `resume` runs the episode again.

        A task may be invalid only on this machine, for lack of time, memory or a library. An invalid record that has
        steps belongs to a web app, and `verify_patches` checks it again.
        """
        return self.status == "played" or (self.status == "invalid" and bool(self.steps))

    @property
    def needs_verdict(self) -> bool:
        return self.awaits_verdict or self.is_uncertain

    @property
    def key(self) -> EpisodeKey:
        return self.agent, self.task

    @property
    def actions(self) -> tuple[Any, ...]:
        return tuple(step.action for step in self.steps)


type RecordsByKey = Mapping[EpisodeKey, EpisodeRecord]
