"""A cause of failure other than a bug, and the constraints that it puts on a patch."""

import ast
from textwrap import shorten
from typing import NamedTuple

from bugforge_env.harness import Outcome, TestReport

_MAX_NAME_CHARS = 100


class Obstacle(NamedTuple):
    cause: str
    """Sentences for the user: what is missing, and how to provide it."""
    protected_nodes: tuple[str, ...] | None = None
    """The `ast.dump` of each node that a patch must keep. None if no patch is acceptable."""
    expected_values: tuple[str, ...] = ()
    """A patch must not add these, since they may come from the missing input."""
    max_work: int | None = None
    """If set, a patch must pass each test within this many executed lines."""

    def is_bypassed_by(self, patched: ast.Module, original: ast.Module) -> bool:
        """Return whether `patched` drops a protected node of `original`, or adds one of `expected_values`."""
        if self.protected_nodes is None:
            return True
        patched_dump, patched_code, original_code = ast.dump(patched), ast.unparse(patched), ast.unparse(original)
        adds_value = any(patched_code.count(value) > original_code.count(value) for value in self.expected_values)
        return adds_value or not all(node in patched_dump for node in self.protected_nodes)


def describe_failing_test(report: TestReport, failure: Outcome) -> str:
    """Return the grammatical subject for a message about `failure`: its test, or loading if `report` did not load."""
    return f"The test `{shorten(failure.name, _MAX_NAME_CHARS)}`" if report.loaded else "Loading the code"
