"""Rejects a passing patch if one of its edits only bypasses an obstacle."""

from dataclasses import dataclass

from bugforge_env.env import ProgramVariant
from bugforge_env.repair.diagnosis.diagnoser import Diagnoser
from bugforge_env.repair.diagnosis.masking import MaskedProgram
from bugforge_env.repair.minimization import apply_edits, remove_edit

_MAX_CHECKED_EDITS = 40


@dataclass(slots=True)
class PatchFilter:
    diagnoser: Diagnoser
    masked: MaskedProgram
    cause: str = ""
    """The cause of the most recent obstacle, as a message for the user."""
    _has_timed_out: bool = False

    def filter_patch(self, patch: ProgramVariant, *, is_untrusted: bool) -> ProgramVariant | None:
        """Return `patch` without the edits that only make it faster, or None if it is rejected.

        A bug can hide an obstacle, so each edit is checked against the program that the other edits give.
        """
        initial_program = self.masked.program
        if not self.masked.is_preserved_by(patch.edits):
            return None
        subsets = [remove_edit(patch.edits, index) or patch.edits[:index] for index in range(len(patch.edits))]
        for edits in dict.fromkeys([(), *subsets[:_MAX_CHECKED_EDITS]]):
            program = initial_program.with_code(apply_edits(edits, initial_program.code))
            report = self.diagnoser.diagnose(program).report
            if edits and report.all_passed and not is_untrusted:  # it failed only the search's shorter limits
                return self.filter_patch(ProgramVariant(program, report, edits), is_untrusted=False)
            if obstacle := self.diagnoser.find_bypassed_obstacle(program, patch.program):
                self.cause = obstacle.cause or self.cause
                return None
        return patch

    def rerun_with_full_limits(self, variant: ProgramVariant) -> ProgramVariant | None:
        """Rerun `variant`, which exceeded the search's shorter limits. Return it if it passes, and otherwise None."""
        if self._has_timed_out:  # each further slow variant would cost a full timeout
            return None
        diagnosis = self.diagnoser.diagnose(variant.program)
        if diagnosis.report.timed_out and diagnosis.cause:
            self.cause, self._has_timed_out = diagnosis.cause, True
        return variant._replace(report=diagnosis.report) if diagnosis.report.all_passed else None
