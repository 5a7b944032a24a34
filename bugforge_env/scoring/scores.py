"""Computes PDB's four scores from a patch's line edits and a test predicate."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import chain
from statistics import fmean

from bugforge_env.dataset.pdb.edits import (
    EditBlock,
    apply_edits,
    compute_line_edits,
    group_into_blocks,
    split_trimmed_lines,
)
from bugforge_env.scoring.matching import BlockMatch, match_blocks
from bugforge_env.task import LineEdit


@dataclass(frozen=True, slots=True)
class Scores:
    unit: float
    """1 if the patch passes every test."""
    precision: float
    """The fraction of the patch's edits that were necessary."""
    recall: float
    """The fraction of the bugs that the patch fixes."""
    f1: float

    def __str__(self) -> str:
        return f"unit={self.unit:.3f} prec={self.precision:.3f} rec={self.recall:.3f} f1={self.f1:.3f}"


def compute_mean_scores(scores: Sequence[Scores]) -> Scores:
    """Return the mean of each field of `scores`, or zeros if `scores` is empty."""
    return Scores(*map(fmean, zip(*map(astuple, scores), strict=True))) if scores else Scores(0.0, 0.0, 0.0, 0.0)


def format_score_summary(scores: Sequence[Scores]) -> str:
    """Return the mean and the count of `scores` in the format that PDB prints."""
    return f"{compute_mean_scores(scores)} (n={len(scores)})"


def score_edits(
    buggy_code: str,
    reference_edits: Sequence[LineEdit],
    solution: str,
    tolerance: int,
    passes_tests: Callable[[str], bool],
) -> Scores:
    """Score the edits from `buggy_code` to `solution` against `reference_edits`.

    Args:
        buggy_code: The program before the patch.
        reference_edits: The edits of `buggy_code` that fix all its bugs.
        solution: The whole patched program.
        tolerance: The maximum number of extra edits per fixed bug that do not reduce precision.
        passes_tests: Returns whether a program passes all tests.
    """
    unit_score = int(passes_tests(solution))
    edits = compute_line_edits(buggy_code, solution)
    blocks, bugs = group_into_blocks(edits), group_into_blocks(reference_edits)
    fixed_bugs = [bug for bug in bugs if bug in blocks]
    credited_edit_count = sum(map(len, fixed_bugs))
    for match in match_blocks(split_trimmed_lines(buggy_code), blocks, bugs):
        other_bug_edits = chain.from_iterable(bug for bug in bugs if bug not in match.bugs)
        if passes_tests(apply_edits(buggy_code, other_bug_edits, match.block)):
            fixed_bugs += match.bugs
            credited_edit_count += _count_credited_edits(
                match, tolerance, lambda sub_block: passes_tests(apply_edits(buggy_code, reference_edits, sub_block))
            )
    if not fixed_bugs:
        return Scores(unit_score, 0.0, 0.0, 0.0)
    precision, recall = min(1.0, credited_edit_count / len(edits)), len(fixed_bugs) / len(bugs)
    return Scores(unit_score, precision, recall, 2 * precision * recall / (precision + recall))


def _count_credited_edits(match: BlockMatch, tolerance: int, is_sufficient: Callable[[EditBlock], bool]) -> int:
    """Return the number of reference edits in `match`, plus up to `tolerance` extra edits per bug.

    Fewer extra edits are credited if `is_sufficient` holds for a short contiguous part of `match.block`.
    """
    block, reference_count = match.block, sum(map(len, match.bugs))
    max_extra_count = min(max(len(block) - reference_count, 0), tolerance * len(match.bugs))
    for length in range(1, max_extra_count + 1):
        if any(is_sufficient(block[start : start + length]) for start in range(len(block) - length + 1)):
            return reference_count + length - 1
    return reference_count + max_extra_count
