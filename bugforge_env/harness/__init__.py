"""Runs a program against its tests in a sandboxed subprocess, and returns a `TestReport`."""

from bugforge_env.harness.harness import Harness, borrow_harness, run_tests
from bugforge_env.harness.parallel import map_in_parallel
from bugforge_env.harness.report import ExecutionMode, Outcome, ProcessReuse, TestReport
from bugforge_env.sandbox.limits import DEFAULT_LIMITS, Limits
from bugforge_env.sandbox.support import is_contained

__all__ = [
    "DEFAULT_LIMITS",
    "ExecutionMode",
    "Harness",
    "Limits",
    "Outcome",
    "ProcessReuse",
    "TestReport",
    "borrow_harness",
    "is_contained",
    "map_in_parallel",
    "run_tests",
]
