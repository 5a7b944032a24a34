"""Comparison of agents on a dataset: run directories, metrics and plots."""

from bugforge_env.evaluation.config import EvaluationManifest, EvaluationSettings
from bugforge_env.evaluation.episode_replay import replay
from bugforge_env.evaluation.hard_subset import select_hard_tasks
from bugforge_env.evaluation.intervals import Estimate
from bugforge_env.evaluation.records import EpisodeRecord, StepRecord
from bugforge_env.evaluation.rescoring import rescore
from bugforge_env.evaluation.rounds import play_rounds, read_round_count, wrap_progress_callback
from bugforge_env.evaluation.runner import evaluate, resume
from bugforge_env.evaluation.runs import EvaluationRun, list_runs, load_run
from bugforge_env.evaluation.summary import EvaluationSummary, RepairScores, RunStatus

__all__ = [
    "EpisodeRecord",
    "Estimate",
    "EvaluationManifest",
    "EvaluationRun",
    "EvaluationSettings",
    "EvaluationSummary",
    "RepairScores",
    "RunStatus",
    "StepRecord",
    "evaluate",
    "list_runs",
    "load_run",
    "play_rounds",
    "read_round_count",
    "replay",
    "rescore",
    "resume",
    "select_hard_tasks",
    "wrap_progress_callback",
]
