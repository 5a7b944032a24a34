"""A program variant: a changed program with its test report."""

from typing import NamedTuple

from bugforge_env.fix_actions import Edit
from bugforge_env.harness import TestReport
from bugforge_env.task import Program


class ProgramVariant(NamedTuple):
    """A program that has been run, and the edits that lead to it from the starting code."""

    program: Program
    report: TestReport
    edits: tuple[Edit, ...] = ()


class Candidate(NamedTuple):
    """An edit of `base` that has not been run."""

    base: ProgramVariant
    edit: Edit

    def make_program(self) -> Program:
        program = self.base.program
        return program.with_code(self.edit.apply(program.code))

    def make_variant(self, program: Program, report: TestReport) -> ProgramVariant:
        """Return the variant for `program`, which is the result of `make_program`."""
        return ProgramVariant(program, report, (*self.base.edits, self.edit))
