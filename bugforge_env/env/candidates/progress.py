"""Estimates whether a non-improving edit made progress, and so may be the first edit of a larger fix."""

from bugforge_env.env.features.symptoms import measure_distance
from bugforge_env.harness import Outcome, TestReport

# Few edits remove one of these errors, and the correct edit is among them.
_NAME_ERRORS = ("NameError", "AttributeError", "UnboundLocalError")
_REGRESSION_DISCOUNT = 0.15


def estimate_progress(before: TestReport, after: TestReport) -> float:
    """Return the likelihood ratio that the edit from `before` to `after` is part of a fix. 0 if it only did harm."""
    if not after.loaded:
        old, new = before.outcomes[0], after.outcomes[0]
        return 0.0 if before.loaded or (old.message, old.line) == (new.message, new.line) else 1.0
    if not before.loaded or after.passed > before.passed:
        return 8.0
    pairs = list(zip(before.outcomes, after.outcomes, strict=False))
    failing_pairs = [(old, new) for old, new in pairs if old.status != "passed"]
    progress = sum(_estimate_test_progress(old, new) for old, new in failing_pairs) / (len(failing_pairs) or 1)
    has_regression = any(old.status == "passed" != new.status for old, new in pairs)
    return progress * _REGRESSION_DISCOUNT if has_regression else progress


def _estimate_test_progress(old: Outcome, new: Outcome) -> float:
    if new.status == "passed":
        return 6.0
    if old.status == "failed":
        if new.status != "failed":
            return 0.0
        if old.actual == new.actual:
            return 0.03  # another bug may mask the edit's effect
        return 1.5 if measure_distance(new) < measure_distance(old) else 0.15
    if (old.status, old.message) == (new.status, new.message):
        return 0.03
    if old.message.startswith(_NAME_ERRORS):
        return 8.0 if new.status == "failed" else 4.0
    return 2.0 if new.status == "failed" else 0.3


def get_behavior_signature(report: TestReport) -> tuple[str, ...]:
    """Return a value that is equal for variants that the tests cannot distinguish."""
    return tuple(outcome.actual or outcome.message for outcome in report.outcomes)
