"""The fields that the results of `fix` and `fix_project` share."""

from dataclasses import dataclass
from typing import Literal

from bugforge_env.harness import TestReport

RepairStatus = Literal["fixed", "already-passing", "not-fixed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RepairResult:
    status: RepairStatus
    before: TestReport
    after: TestReport
    """The report on the fixed code, or on the original code if there is no fix."""
    test_runs: int = 0
    """The number of changed programs that were executed."""
    found_after: int = 0
    """The number of those up to the first plausible patch."""
    by_llm: bool = False
    """Whether the search failed and the fix is that of `llm`."""

    @property
    def passed(self) -> int:
        return self.after.passed

    @property
    def total(self) -> int:
        return self.after.total
