"""The hooks that instrumented tests call. They record failed comparisons, and reject wildcard objects."""

from collections.abc import Callable
from operator import eq, ge, gt, is_, is_not, le, lt, ne
from typing import Any

from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.protocol import CONTAINS, EQUAL, NEAR, ORDER
from bugforge_env.harness.worker.wildcards import WildcardDetector, is_plain_value

IS_INTERRUPTIBLE = True
"""The watchdog may raise a timeout in this module's frames, since they execute a test's comparison."""

Site = tuple[int, int, str, bool, bool, bool]
"""The static description of a comparison: the first and last line of its assertion, the template of the expected value
("" to record nothing), whether the expected value is on the left, and for each operand whether it may hold a matcher
that the tests created, such as `mock.ANY`."""

_OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "Eq": (eq, EQUAL),
    "NotEq": (ne, EQUAL),
    "Lt": (lt, ORDER),
    "LtE": (le, ORDER | EQUAL),
    "Gt": (gt, ORDER),
    "GtE": (ge, ORDER | EQUAL),
    "Is": (is_, 0),
    "IsNot": (is_not, 0),
    "In": (lambda item, container: item in container, EQUAL | CONTAINS),
    "NotIn": (lambda item, container: item not in container, EQUAL),
}


class ComparisonHooks:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.detector: WildcardDetector | None = None
        self.check_tampering: Callable[[], None] | None = None
        """Called before each assertion method, in the guarded mode."""
        # Python source cannot spell these names.
        self.hooks: dict[str, Any] = {
            "@compare": self._compare_operands,
            "@subtract": self._subtract_operands,
            "@call": self._call_assertion,
            "@operand": self._check_operand,
            "@truth": self._check_truth,
            "@doctests": _check_doctest_results,
        }

    def _reject_wildcards(self, value: object, other: object, relations: int, may_hold_matcher: bool) -> None:
        if self.detector and (violation := self.detector.find_wildcard(value, other, relations, may_hold_matcher)):
            self._monitor.violation = violation
            raise AssertionError(violation)

    def _check_operands(self, left: object, right: object, relations: int, site: Site) -> None:
        left_may_hold_matcher, right_may_hold_matcher = site[4:]
        self._reject_wildcards(left, right, relations & ~CONTAINS, left_may_hold_matcher)
        self._reject_wildcards(right, left, relations, right_may_hold_matcher)

    def _record_comparison(self, left: object, right: object, site: Site) -> None:
        """Record the operands. Call this only if the assertion may fail, since the record keeps both alive."""
        first_line, last_line, template, is_swapped, _, _ = site
        if template:
            actual, expected = (right, left) if is_swapped else (left, right)
            self._monitor.comparison = first_line, last_line, template, actual, expected

    def _compare_operands(self, operator: str, left: Any, right: Any, site: Site) -> Any:
        compare, relations = _OPERATORS[operator]
        if self.detector and relations and not (is_plain_value(left) and is_plain_value(right)):
            self._check_operands(left, right, relations, site)
        result = compare(left, right)
        if result is not True:
            self._record_comparison(left, right, site)
        return result

    def _subtract_operands(self, left: Any, right: Any, site: Site) -> Any:
        self._check_operands(left, right, NEAR, site)
        self._record_comparison(left, right, site)
        return left - right

    def _call_assertion(self, function: Any, site: Site, relations: int, /, *arguments: Any, **keywords: Any) -> Any:
        """Call a function, such as `assertEqual`, that compares its first two arguments."""
        left, right = arguments[:2]
        self._check_operands(left, right, relations, site)
        if self.check_tampering:
            self.check_tampering()
        try:
            result = function(*arguments, **keywords)
        except BaseException:
            self._record_comparison(left, right, site)
            raise
        if result is not None and result is not True:
            self._record_comparison(left, right, site)
        return result

    def _check_operand(self, value: object, relations: int, may_hold_matcher: bool) -> object:
        self._reject_wildcards(value, None, relations, may_hold_matcher)
        return value

    def _check_truth(self, value: object, expected: bool, site: Site) -> bool:
        if (is_true := bool(value)) != expected:
            self._record_comparison(value, None, site)
        return is_true


def _check_doctest_results(results: Any) -> Any:
    """Raise AssertionError if `results` has failures, which `doctest.testmod` only prints."""
    if results.failed:
        raise AssertionError(f"{results.failed} of {results.attempted} doctest examples failed")
    return results
