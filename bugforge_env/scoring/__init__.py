"""Scores a patch with the metrics of the Precise Debugging Benchmark (PDB): unit score, precision, recall and F1."""

from bugforge_env.scoring.patch import score_patch
from bugforge_env.scoring.scores import Scores, compute_mean_scores, format_score_summary

__all__ = ["Scores", "compute_mean_scores", "format_score_summary", "score_patch"]
