"""Compares the output of a doctest example with its expected output. The worker only reports what was printed."""

import re
from typing import TYPE_CHECKING

from bugforge_env.harness.report import Outcome

if TYPE_CHECKING:
    from doctest import Example

_MODULE_QUALIFIER = re.compile(r"^(?:\w+\.)+")


def check_example(example: Example, outcome: Outcome) -> Outcome:
    """Return the final outcome of `example`, given the worker's `outcome`, whose `actual` is the printed text."""
    import doctest

    flags = sum(flag for flag, is_enabled in example.options.items() if is_enabled)
    check_output = doctest.OutputChecker().check_output
    if example.exc_msg and outcome.status != "timeout" and outcome.message:
        expected_error, actual_error = _MODULE_QUALIFIER.sub("", example.exc_msg), outcome.message + "\n"
        if flags & doctest.IGNORE_EXCEPTION_DETAIL:
            expected_error, actual_error = (text.partition(":")[0].strip() for text in (expected_error, actual_error))
        if check_output(expected_error, actual_error, flags):
            return Outcome(outcome.name, "passed", lines=outcome.lines, last_line=outcome.last_line)
        return outcome._replace(expected=expected_error.strip(), actual=outcome.message)
    if outcome.status != "passed":
        return outcome
    printed = outcome.actual or ""
    if not example.exc_msg and check_output(example.want, printed.removesuffix("\n") + "\n" if printed else "", flags):
        return outcome._replace(actual=None)
    expected, actual = (example.exc_msg or example.want).strip(), printed.strip()
    message = f"expected {expected or 'no output'}, got {actual or 'no output'}"
    return outcome._replace(status="failed", message=message, expected=expected, actual=actual)
