"""The base class of episodes, and the settings that an environment gives each one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

from bugforge_env.discovery import AppRuntime
from bugforge_env.discovery.verifier import VerifierModel
from bugforge_env.env.rewards import Rewards
from bugforge_env.env.state import Attempt, SearchState
from bugforge_env.errors import InvalidTaskError, InvalidTestsError
from bugforge_env.harness import Harness, Limits, TestReport
from bugforge_env.task import Task
from bugforge_env.validation.patch_validator import PatchValidator
from bugforge_env.validation.variant import ProgramVariant


class AlreadyPassingError(InvalidTaskError):
    """The starting code of a task passes its visible tests, as `report` shows."""

    def __init__(self, message: str, report: TestReport) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.report)


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeSettings:
    """The options of `DebuggerEnv` that apply to every episode."""

    harness: Harness
    limits: Limits
    rewards: Rewards
    max_steps: int | None
    seconds: float | None
    rollback: bool
    app_runtime: AppRuntime
    verify: bool
    verifier_model: VerifierModel | None

    def compute_deadline(self) -> float:
        """Return the `monotonic` deadline of an episode that starts now."""
        return inf if self.seconds is None else monotonic() + self.seconds


class Episode(SearchState, ABC):
    """One run of a task. It terminates when the visible tests pass or the steps are used up, and stays terminated."""

    task: Task
    validator: PatchValidator
    solved = False
    """Whether the visible and the hidden tests pass."""
    _is_submitted = False
    """Whether the agent has given its final answer."""

    @property
    def is_terminated(self) -> bool:
        is_fixed = self.current.report.all_passed and not self.starts_correct
        return is_fixed or self._is_submitted or self.remaining_steps <= 0

    @abstractmethod
    def step(self, action: Any) -> Attempt:
        """Apply `action`, run the tests, and return the result. An illegal action is a non-improving step."""

    def _commit_attempt(self, attempt: Attempt) -> Attempt:
        if attempt.kept and attempt.result:
            self.current, self.solved = attempt.result, attempt.is_solved
        return attempt


def run_starting_code(task: Task, run_tests: Callable[[], TestReport], *, may_pass: bool = False) -> ProgramVariant:
    """Return the starting code of `task` with the report from `run_tests`.

    Raises:
        InvalidTaskError: The tests are unusable, or the code passes them and `may_pass` is false.
    """
    try:
        report = run_tests()
    except InvalidTestsError as error:
        raise InvalidTaskError(f"{task.id}: {error}") from error
    if report.all_passed and not may_pass:
        raise AlreadyPassingError(f"{task.id}: the starting code already passes the visible tests", report)
    return ProgramVariant(task.program, report)
