"""The features of each edit that come from a test report, including its suspiciousness."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bugforge_env.analysis.fault_localization import Coverage, Spectrum, compute_suspiciousness
from bugforge_env.env.features.program_edits import ProgramEdits, StatementLines
from bugforge_env.harness import TestReport

_STATEMENT_COLUMNS = (
    *("ochiai", "run_by_failing", "run_by_passing", "raised_here", "near_raise", "failing_end_here"),
    *("passing_end_here", "guards", "body_run_by_failing", "body_run_by_passing"),
)
EVIDENCE_COLUMNS = ("suspicion", "rank", "new_is_expected", "new_is_actual", "log_suspicion", *_STATEMENT_COLUMNS)
_MAX_SAMPLED_TESTS = 200


def make_spectrum(report: TestReport) -> Spectrum:
    failing = Coverage(outcome.lines for outcome in report.outcomes if outcome.status != "passed")
    return Spectrum(failing, Coverage(outcome.lines for outcome in report.outcomes if outcome.status == "passed"))


def to_log_scale(probability: NDArray[np.float32] | float) -> Any:
    """Map `probability` from [1e-5, 1] to [0, 1], logarithmically."""
    return (1 + np.log(probability + 1e-5) / 11.5).clip(0, 1)


class _ReportEvidence:
    def __init__(self, report: TestReport) -> None:
        self._spectrum, self._load_lines = make_spectrum(report), report.load_lines
        self.failures = [outcome for outcome in report.outcomes if outcome.status != "passed"][:_MAX_SAMPLED_TESTS]
        passes = [outcome for outcome in report.outcomes if outcome.status == "passed"][:_MAX_SAMPLED_TESTS]
        self._raising_lines = [outcome.line for outcome in self.failures if outcome.line]
        self._failing_last_lines = [outcome.last_line for outcome in self.failures if outcome.last_line]
        self._passing_last_lines = [outcome.last_line for outcome in passes if outcome.last_line]
        self._failure_count, self._pass_count = len(self.failures) or 1, len(passes) or 1

    def describe_statement(self, statement: StatementLines) -> tuple[float, ...]:
        """Return the values of `_STATEMENT_COLUMNS`."""
        spectrum, (first_line, last_line, body_line) = self._spectrum, statement
        lines = range(first_line, last_line + 1)
        score = spectrum.score_range(lines) if self._load_lines.isdisjoint(lines) else spectrum.score_import()
        body_fractions = spectrum.score_range(range(body_line, body_line + 1))[1:] if body_line else (0.0, 0.0)
        return (
            *score,
            sum(map(lines.__contains__, self._raising_lines)) / self._failure_count,
            1 / (1 + abs(self._raising_lines[0] - first_line)) if self._raising_lines else 0.0,
            sum(map(lines.__contains__, self._failing_last_lines)) / self._failure_count,
            sum(map(lines.__contains__, self._passing_last_lines)) / self._pass_count,
            body_line > 0,
            *body_fractions,
        )


def compute_evidence(program_edits: ProgramEdits, report: TestReport) -> NDArray[np.float32]:
    """Return the `EVIDENCE_COLUMNS` of each edit. The caller rescales "suspicion" and then sets "log_suspicion"."""
    report_evidence = _ReportEvidence(report)
    rows = list(map(report_evidence.describe_statement, program_edits.statements))
    statement_features = np.array(rows, np.float32).reshape(len(rows), len(_STATEMENT_COLUMNS))
    ochiai, failing_fraction, _, raising_fraction = statement_features.T[:4]
    # The floor keeps the edits of unreached statements in order of their priors.
    suspiciousness = 0.01 + compute_suspiciousness(0.99 * ochiai, failing_fraction)
    statement_scores = suspiciousness * (2 + raising_fraction) / 3
    evidence = np.zeros((len(program_edits.edits), len(EVIDENCE_COLUMNS)), np.float32)
    evidence[:, 0] = program_edits.structure[:, 0] * statement_scores[program_edits.statement_indices]
    evidence[np.argsort(-evidence[:, 0], kind="stable"), 1] = 10 / (10 + np.arange(len(evidence)))
    evidence[:, -len(_STATEMENT_COLUMNS) :] = statement_features[program_edits.statement_indices]
    failures = report_evidence.failures
    for column, values in (
        (EVIDENCE_COLUMNS.index("new_is_expected"), [outcome.expected for outcome in failures]),
        (EVIDENCE_COLUMNS.index("new_is_actual"), [outcome.actual for outcome in failures]),
    ):
        for value, count in Counter(values).items():
            if value in program_edits.indices_by_text:
                evidence[program_edits.indices_by_text[value], column] = count / len(failures)
    return evidence
