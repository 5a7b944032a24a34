"""Task kind: find and fix a bug in a web app. Exploring and editing are unrewarded, and there is one submission."""

from typing import Any, Self, override

import numpy as np

from bugforge_env.discovery import AppTask, VerificationResult, Verifier, prompts
from bugforge_env.discovery.actions import format_submission, parse_action
from bugforge_env.discovery.verifier import find_invalidity_reason
from bugforge_env.discovery.workspace import VERBS, AppWorkspace
from bugforge_env.env.episode import EpisodeSettings
from bugforge_env.env.prompts import Observation
from bugforge_env.env.state import Attempt
from bugforge_env.env.task_kinds.base import StepInfo, TextEpisode, TextOptions
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.patches import NO_CHANGES
from bugforge_env.sandbox.apps import AppStartError
from bugforge_env.task import Task
from bugforge_env.validation.variant import ProgramVariant

_NOT_RUN = TestReport(tuple(Outcome(name, "error", "hidden, and not run") for name in VerificationResult._fields), 0)
_defect_cache: dict[int, str | None] = {}
"""Shared by the environments of a process. The keys are hashes, so that it keeps no task alive."""


class AppEpisode(TextEpisode):
    """Each reply holds one action; see docs/discovery.md. Without `settings.verify`, no test runs and rewards are 0.

    The episode has no deadline, since it must not be truncated before its files are verified. The workspace enforces
    `settings.seconds`.
    """

    text_only_reason = "is a web app"
    checks_own_reference = True
    task: AppTask

    def __init__(self, task: AppTask, settings: EpisodeSettings) -> None:
        self.task, self._runtime, self._seconds = task, settings.app_runtime, settings.seconds
        self._verifier = Verifier(self._runtime, settings.verifier_model) if settings.verify else None
        if self._verifier:
            self._verifier.check_model_available(task)
            if defect := _find_defect(task, self._verifier):
                raise InvalidTaskError(f"{task.id}: {defect}")
        try:
            self.workspace = AppWorkspace(task, self._runtime, settings.seconds)
        except AppStartError as error:
            raise InvalidTaskError(f"{task.id}: {error}") from None
        super().__init__(ProgramVariant(task.program, _NOT_RUN), settings.rewards, task.steps, rollback=False)
        self.verdicts: VerificationResult | None = None
        self.evidence: dict[str, bytes] = {}
        """After termination: the trajectory, logs and screenshots, by file name."""

    @classmethod
    @override
    def create(
        cls,
        task: Task,
        settings: EpisodeSettings,
        options: TextOptions,
        reference_work: int | None,
        rng: np.random.Generator,
    ) -> Self:
        if not isinstance(task, AppTask):
            raise InvalidTaskError(f"{task.id}: its goal is {task.goal}, but it has no web app")
        return cls(task, settings)

    @override
    def step(self, action: Any) -> Attempt:
        """When the steps or the time are used up, the files are submitted as they are."""
        is_submission, error_message = False, ""
        logged_action = reply = "submit" if isinstance(action, str) and action == NO_CHANGES else action
        try:
            if not isinstance(reply, str):
                raise InputError(f"the reply must be text, not {type(reply).__name__}")
            parsed_action = parse_action(reply, VERBS)
            logged_action = f"{parsed_action.line}\n{parsed_action.body}".strip()
            result, is_submission = self.workspace.perform_action(parsed_action), parsed_action.verb == "submit"
        except InputError as error:
            error_message, result = str(error), prompts.ACTION_FAILED.format(cause=error)
        self.workspace.turns.append((str(logged_action), result))
        self.step_count += 1
        self._is_submitted = is_submission or self.workspace.remaining_seconds <= 0
        attempt = self._submit_files() if self.is_terminated else Attempt(0.0, self.current)
        self._step_info = StepInfo(patch_error=error_message, reward_tests=attempt.reward)
        return attempt

    def _submit_files(self) -> Attempt:
        self.evidence = {
            **self._runtime.collect_evidence("app"),
            "trajectory.txt": prompts.encode_transcript(self.workspace.turns),
        }
        reward = self._verify_files(self._verifier) if self._verifier else 0.0
        self._runtime.stop_app()
        return Attempt(reward, self.start, is_solved=self.solved)

    def _verify_files(self, verifier: Verifier) -> float:
        """Run the hidden tests and return the reward, which is 0 if the verifier cannot decide."""
        self.verdicts = verdicts = verifier.verify(self.task, self.workspace.diff)
        self.evidence |= verifier.evidence
        self.test_runs, self.solved = 1, verdicts.solved
        self.current = self.current._replace(report=_make_report(verdicts))
        return self._rewards.compute_reward(is_solved=verdicts.solved) if verdicts.is_decided else 0.0

    @override
    def make_prompt(self) -> Observation:
        task_text = self.task.description
        if self._seconds:
            task_text += " " + prompts.TIME_BUDGET.format(seconds=self._seconds)
        remaining_steps = prompts.REMAINING_STEPS.format(steps=self.remaining_steps)
        parts = [task_text, prompts.ACTION_INSTRUCTIONS, *prompts.format_history(self.workspace.turns), remaining_steps]
        observation = Observation("\n\n".join(parts))
        observation.task_text = task_text
        return observation

    @override
    def describe_last_turn(self) -> str:
        return self.workspace.turns[-1][1]

    @override
    def make_reference_reply(self) -> str:
        return format_submission(self.task.reference or "")

    @override
    def get_info(self) -> dict[str, Any]:
        target, preservation = self.verdicts.statuses if self.verdicts else ("", "")
        return {**super().get_info(), "target": target, "preservation": preservation}


def _make_report(verdicts: VerificationResult) -> TestReport:
    """Return `verdicts` as a report without their reasons, which quote the hidden tests."""
    outcomes = tuple(
        Outcome(name, "passed" if status == "pass" else "failed" if status == "fail" else "error")
        for name, status in zip(VerificationResult._fields, verdicts.statuses, strict=True)
    )
    return TestReport(outcomes, verdicts.statuses.count("pass"))


def _find_defect(task: AppTask, verifier: Verifier) -> str | None:
    """Return why `task` is invalid, or None. The result is cached unless a verdict was uncertain."""
    key = hash((task.program, task.start, task.browser_tests, task.reference))
    if key in _defect_cache:
        return _defect_cache[key]
    baseline = verifier.verify(task)
    reference = None if task.reference is None else verifier.verify(task, task.reference)
    defect = find_invalidity_reason(baseline, reference)
    if "uncertain" not in baseline.statuses + (reference.statuses if reference else ()):
        _defect_cache[key] = defect
    return defect
