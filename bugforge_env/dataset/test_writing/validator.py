"""Validates a written test: it must fail on the buggy code, pass on the reference, and reject other wrong results."""

import re
from dataclasses import replace
from random import Random

from bugforge_env.dataset.definitions import get_defined_name
from bugforge_env.dataset.test_writing.restrictions import check_restrictions
from bugforge_env.dataset.test_writing.strength import StrengthChecker
from bugforge_env.dataset.test_writing.transformation import transform_code
from bugforge_env.errors import InputError, InvalidTestsError
from bugforge_env.harness import ExecutionMode, Harness, Limits, TestReport
from bugforge_env.patches.programs import try_parse_module
from bugforge_env.task import BugFixPair

_TRANSFORMATION_COUNT = 4
_MAX_REFERENCE_WORK = 100_000
_BUGGY_LIMIT_FACTOR = 5
"""The buggy code's limits are this multiple of the reference's, so a test cannot exploit a small speed difference."""


class WrittenTestValidator:
    """Runs an agent's test against the buggy code and the reference of one program."""

    def __init__(self, subject: BugFixPair, harness: Harness, limits: Limits, *, untrusted: bool = True) -> None:
        self._subject, self._harness, self._untrusted = subject, harness, untrusted
        self._buggy_limits = replace(limits, work=_MAX_REFERENCE_WORK * _BUGGY_LIMIT_FACTOR)
        self._reference_limits = replace(
            limits, work=_MAX_REFERENCE_WORK, cpu_seconds=limits.seconds / _BUGGY_LIMIT_FACTOR
        )

    def validate_on_buggy_code(self, test: str) -> str:
        """Return why `test` is rejected, or "" if it is allowed and fails on the buggy code.

        The reason may be shown to the agent.
        """
        try:
            check_restrictions(test, self._subject.buggy)
        except InputError as error:
            return str(error)
        try:
            passes = self._passes_test(test, self._subject.buggy.code, self._buggy_limits)
        except InvalidTestsError as error:
            return str(error)
        return "the test passes on the buggy code" if passes else ""

    def validate_on_reference(self, test: str) -> str:
        """Return why `test`, which fails on the buggy code, is rejected, or "" if it is accepted.

        The reason depends on the reference, and must not be shown to the agent.
        """
        buggy, fixed = self._subject.buggy.code, self._subject.fixed
        if names := _find_unshared_names(buggy, fixed).intersection(re.findall(r"\w+", test)):
            return f"the test names {min(names)}, which only one of the two versions defines"
        rng = Random(f"{fixed}{test}")  # deterministic, but unpredictable for the agent
        try:
            if not self._passes_test(test, fixed, self._reference_limits):
                return "the test fails on the correct code"
            strength_checker = StrengthChecker(
                self._subject, self._harness, self._buggy_limits, rng, untrusted=self._untrusted
            )
            if weakness := strength_checker.find_weakness(test):
                return weakness
            is_invariant = all(
                self._passes_test(test, transform_code(fixed, rng), self._reference_limits)
                and not self._passes_test(test, transform_code(buggy, rng), self._buggy_limits)
                for _ in range(_TRANSFORMATION_COUNT)
            )
        except InvalidTestsError as error:
            return str(error)
        return "" if is_invariant else "the test's verdict changes under a semantics-preserving transformation"

    def run_on_patch(self, test: str, code: str) -> TestReport:
        """Run `test` on the patched `code` under the buggy code's limits, so that unchanged code fails again."""
        return self._run_test(test, code, self._buggy_limits)

    def _passes_test(self, test: str, code: str, limits: Limits) -> bool:
        return self._run_test(test, code, limits).all_passed

    def _run_test(self, test: str, code: str, limits: Limits) -> TestReport:
        buggy = self._subject.buggy
        return self._harness.run(
            buggy.with_code(code),
            test,
            limits=limits,
            untrusted=self._untrusted,
            mode=ExecutionMode.DIRECT,
            original=buggy,
            max_failures=0,
        )


def _find_unshared_names(buggy: str, fixed: str) -> set[str]:
    """Return the top-level names that only one of `buggy` and `fixed` defines.

    Return none if either does not parse, since every test then legitimately fails on that version.
    """
    trees = [tree for code in (buggy, fixed) if (tree := try_parse_module(code))]
    names = [{name for node in tree.body if (name := get_defined_name(node))} for tree in trees]
    return names[0] ^ names[1] if len(names) == 2 else set()
