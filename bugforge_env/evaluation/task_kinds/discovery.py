"""Evaluation of tasks in which the agent finds and fixes a bug in a web app."""

from collections.abc import Sequence
from typing import cast, override

from bugforge_env.agents import EpisodeResult
from bugforge_env.discovery import VerificationResult
from bugforge_env.env import Attempt, DebuggerEnv
from bugforge_env.env.task_kinds import AppEpisode
from bugforge_env.evaluation.records import EpisodeRecord, RecordUpdate
from bugforge_env.evaluation.task_kinds.multi_turn import MultiTurnEvaluator
from bugforge_env.task import Task

PATCH_FILE = "patch.diff"


class DiscoveryEvaluator(MultiTurnEvaluator):
    has_app_cases = True

    @override
    def has_hidden_tests(self, task: Task) -> bool:
        return True

    @override
    def get_episode_fields(self, env: DebuggerEnv, result: EpisodeResult) -> RecordUpdate:
        episode = cast(AppEpisode, env.episode)
        diff = episode.workspace.diff
        return {
            **get_verification_fields(episode.verdicts),
            "diff": diff,
            "prompt": result.task.description,
            "artifacts": {**episode.evidence, PATCH_FILE: diff.encode()},
        }

    @override
    def is_replay_identical(self, env: DebuggerEnv, attempts: Sequence[Attempt], record: EpisodeRecord) -> bool:
        return cast(AppEpisode, env.episode).workspace.diff == record.diff


def get_verification_fields(verdicts: VerificationResult | None) -> RecordUpdate:
    """Return the record fields that depend on the hidden tests. `verdicts` is None if they have not run yet."""
    is_solved = verdicts is not None and verdicts.solved
    return {
        "verdicts": verdicts,
        "awaits_verdict": verdicts is None,
        "fixed": is_solved,
        "solved": is_solved,
        "test_runs": int(verdicts is not None),
    }
