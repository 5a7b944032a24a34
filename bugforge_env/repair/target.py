"""The interface through which the search sees a file or a project."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from bugforge_env.env import Attempt, ProgramVariant
from bugforge_env.harness import Harness, Limits, TestReport
from bugforge_env.repair.minimization import FileEdits
from bugforge_env.task import Task
from bugforge_env.validation.patch_validator import PatchValidator


class SuspiciousRegion(NamedTuple):
    """A part of one file that is searched as a unit: some functions, some import-time code, or the whole file."""

    path: str
    line_scores: Mapping[int, float]
    """For each line, a value in proportion to the probability that it holds the bug. Empty for the whole file."""
    runs_on_import: bool = False

    @property
    def suspiciousness(self) -> float:
        return sum(self.line_scores.values())

    @property
    def max_line_score(self) -> float:
        return max(self.line_scores.values())


class RepairTarget(ABC):
    """The code under repair, after `applied_edits`."""

    is_project: ClassVar[bool] = False
    """A project's full validation is expensive, and its search restarts after a partial fix."""
    harness: Harness
    limits: Limits
    report: TestReport
    """The result of the tests on this code."""
    applied_edits: FileEdits = ()
    """The edits from the user's code to this code."""

    @property
    @abstractmethod
    def is_searchable(self) -> bool:
        """Whether a test fails for a reason that an edit may fix."""

    @abstractmethod
    def list_regions(self) -> list[SuspiciousRegion]:
        """Return the regions to search, most suspicious first."""

    @abstractmethod
    def make_validator(self, region: SuspiciousRegion, deadline: float) -> tuple[PatchValidator, ProgramVariant]:
        """Return a calibrated validator for the edits of `region`, and the starting variant."""

    @abstractmethod
    def make_task(self, region: SuspiciousRegion) -> Task:
        """Return the repair of the file of `region` as a task, for an agent that needs an environment."""

    @abstractmethod
    def read_test_source(self) -> str:
        """Return the source of the failing tests, in which to look for the inputs that a patch may hard-code."""

    @abstractmethod
    def apply_variant(self, variant: ProgramVariant) -> RepairTarget | None:
        """Return the target after the edits of `variant`, or None if the search cannot continue from there."""

    def get_fallback_target(self) -> RepairTarget:
        """Return the code that an LLM is given after the search has failed on this target."""
        return self

    def requires_restart(self, attempt: Attempt) -> bool:
        """Return whether the search must continue with `apply_variant(attempt.result)`."""
        return False

    def confirm_slow_variant(self, variant: ProgramVariant) -> ProgramVariant | None:
        """Return `variant` with a passing report if it passes under the full limits. By default, None."""
        return None

    def filter_patch(self, patch: ProgramVariant, *, is_untrusted: bool) -> ProgramVariant | None:
        """Return the passing `patch`, possibly with fewer edits, or None if it only bypasses an obstacle."""
        return patch
