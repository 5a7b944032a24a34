"""A single file and its tests, as a repair target with one region."""

from typing import override

from bugforge_env.env import Attempt, ProgramVariant
from bugforge_env.repair.diagnosis import Diagnoser, PatchFilter
from bugforge_env.repair.diagnosis.diagnoser import parse_program
from bugforge_env.repair.minimization import FileEdits, list_file_edits
from bugforge_env.repair.target import RepairTarget, SuspiciousRegion
from bugforge_env.task import Program, Task
from bugforge_env.validation.patch_validator import PatchValidator


class FileTarget(RepairTarget):
    """Masks the interactive top-level code of `program`, runs its tests, and diagnoses their failures.

    Args:
        program: The code under repair.
        diagnoser: Holds the tests, the harness and the limits.
        seconds: The time for the search.
        applied_edits: The edits from the user's code to `program`.
    """

    def __init__(self, program: Program, diagnoser: Diagnoser, seconds: float, applied_edits: FileEdits = ()) -> None:
        self._diagnoser, self._seconds, self.applied_edits = diagnoser, seconds, applied_edits
        self.harness, self.limits = diagnoser.harness, diagnoser.limits
        self.masked = diagnoser.mask_interactive_code(program)
        self._diagnosis = diagnoser.diagnose(self.masked.program, is_rerun_later=self.limits.seconds < seconds)
        self._patch_filter = PatchFilter(diagnoser, self.masked)
        self.report = self._diagnosis.report

    @property
    @override
    def is_searchable(self) -> bool:
        return not (self.report.all_passed or self._diagnosis.blocking_cause)

    @property
    def obstacle(self) -> str:
        """The limit or missing input that makes a test fail, with its remedy, or ""."""
        return self._diagnosis.blocking_cause or self._patch_filter.cause or self._diagnosis.cause

    @override
    def list_regions(self) -> list[SuspiciousRegion]:
        return [SuspiciousRegion(self.masked.original.path, {})]

    @override
    def make_validator(self, region: SuspiciousRegion, deadline: float) -> tuple[PatchValidator, ProgramVariant]:
        validator = PatchValidator(self.masked.program, self._diagnoser.tests, self.harness, self.limits, deadline)
        self.report = validator.calibrate(None)  # code that is only slow may turn out to pass
        return validator, ProgramVariant(validator.original, self.report)

    @override
    def make_task(self, region: SuspiciousRegion) -> Task:
        return Task("the code", self.masked.program, self._diagnoser.tests)

    @override
    def read_test_source(self) -> str:
        return self._diagnoser.tests

    @override
    def requires_restart(self, attempt: Attempt) -> bool:
        """Return whether `attempt` repaired a syntax error, and revealed top-level code that must be masked."""
        base, result = attempt.base, attempt.result
        if result is None or result.report.loaded or base.report.loaded or parse_program(base.program):
            return False
        return bool(self._diagnoser.mask_interactive_code(result.program).lines)

    @override
    def apply_variant(self, variant: ProgramVariant) -> FileTarget:
        return FileTarget(
            variant.program, self._diagnoser, self._seconds, self.applied_edits + list_file_edits(variant)
        )

    @override
    def confirm_slow_variant(self, variant: ProgramVariant) -> ProgramVariant | None:
        return self._patch_filter.rerun_with_full_limits(variant)

    @override
    def filter_patch(self, patch: ProgramVariant, *, is_untrusted: bool) -> ProgramVariant | None:
        return self._patch_filter.filter_patch(patch, is_untrusted=is_untrusted)
