"""A project with pytest tests, as a repair target."""

from contextlib import suppress
from pathlib import Path
from typing import override

from bugforge_env import source
from bugforge_env.analysis.diffs import restore_layout
from bugforge_env.env import ProgramVariant
from bugforge_env.errors import InputError
from bugforge_env.harness import DEFAULT_LIMITS, Harness
from bugforge_env.harness.projects import BaselineRun
from bugforge_env.harness.projects.runner import ChangedFiles
from bugforge_env.repair.diagnosis.project_diagnoser import ProjectDiagnoser
from bugforge_env.repair.minimization import FileEdits, apply_edits, list_file_edits, select_file_edits
from bugforge_env.repair.regions import find_regions, list_executed_files
from bugforge_env.repair.target import RepairTarget, SuspiciousRegion
from bugforge_env.task import Program, Project, Task
from bugforge_env.userfiles import SourceFile
from bugforge_env.validation.project_validator import ProjectValidator, run_full_suite


class ProjectFiles:
    """The files of a project, each as it was first read."""

    def __init__(self, root: str) -> None:
        self._root = Path(root)
        self._files: dict[str, SourceFile] = {}

    def read_file(self, path: str) -> SourceFile:
        if path not in self._files:
            self._files[path] = SourceFile.read(self._root / path)
        return self._files[path]

    def read_code(self, path: str, edits: FileEdits = ()) -> str:
        """Return the normalized text of the file at `path` after `edits`."""
        return apply_edits(select_file_edits(edits, path), source.normalize_source(self.read_file(path).text))

    def make_changes(self, edits: FileEdits) -> ChangedFiles:
        return tuple((path, source.encode_source(self.read_code(path, edits))) for path in _list_paths(edits))

    def make_texts(self, edits: FileEdits) -> dict[SourceFile, str]:
        """Return the new text of each file that `edits` change, with its original line endings."""
        files = {path: self.read_file(path) for path in _list_paths(edits)}
        return {file: restore_layout(file.text, self.read_code(path, edits)) for path, file in files.items()}


def _list_paths(edits: FileEdits) -> list[str]:
    return sorted({file_edit.path for file_edit in edits})


class ProjectTarget(RepairTarget):
    """Runs the tests of `project` with coverage. Its regions are around the lines of one failing test.

    Args:
        project: The project, with its limits.
        harness: Runs the tests.
        deadline: The `monotonic` time by which the baseline run must end.
        parent: The target that this one continues from.
        applied_edits: The edits from the project's own files to this target.

    Raises:
        InputError: The tests cannot be collected, or do not end by `deadline`.
    """

    is_project = True

    def __init__(
        self,
        project: Project,
        harness: Harness,
        deadline: float,
        parent: ProjectTarget | None = None,
        applied_edits: FileEdits = (),
    ) -> None:
        self.harness, self.limits, self.applied_edits = harness, DEFAULT_LIMITS, applied_edits
        self._deadline = deadline
        self._initial_target: ProjectTarget = parent._initial_target if parent else self
        self.files: ProjectFiles = parent.files if parent else ProjectFiles(project.root)
        runner, changes = harness.get_project_runner(project), self.files.make_changes(applied_edits)
        self.baseline = BaselineRun(runner, project, changes, deadline, ProjectDiagnoser(runner, changes).run_suite)
        self.report = self.baseline.to_report()

    @property
    @override
    def is_searchable(self) -> bool:
        return bool(self.baseline.failing_tests)

    @override
    def list_regions(self) -> list[SuspiciousRegion]:
        """A file that is too large or too deeply nested to edit has no regions."""
        codes = {}
        for path in list_executed_files(self.baseline):
            with suppress(InputError, SyntaxError):
                code = self._make_program(path, self.baseline.project).code
                source.parse_source(code, path)
                codes[path] = code
        return find_regions(self.baseline, codes)

    def _make_program(self, path: str, project: Project) -> Program:
        other_changes = tuple(change for change in self.baseline.changes if change[0] != path)
        return Program(self.files.read_code(path, self.applied_edits), path, other_changes, project)

    @override
    def make_validator(self, region: SuspiciousRegion, deadline: float) -> tuple[ProjectValidator, ProgramVariant]:
        program, lines = self._make_program(region.path, self.baseline.project), frozenset(region.line_scores)
        validator = ProjectValidator(program, self.harness, self.limits, deadline, self.baseline, lines)
        return validator, ProgramVariant(program, validator.calibrate(None))

    @override
    def make_task(self, region: SuspiciousRegion) -> Task:
        return Task(region.path, self._make_program(region.path, self.baseline.validated_project), "")

    @override
    def read_test_source(self) -> str:
        """Return the file of the first failing test, or "" if that is not a readable Python file."""
        for test_id in self.baseline.independent_failures[:1] or self.baseline.failing_tests[:1]:
            with suppress(InputError, SyntaxError):
                source.parse_source(code := self.files.read_code(test_id.partition("::")[0]), "tests")
                return code
        return ""

    @override
    def apply_variant(self, variant: ProgramVariant) -> ProjectTarget | None:
        edits = self.applied_edits + list_file_edits(variant)
        try:
            target = ProjectTarget(self.baseline.validated_project, self.harness, self._deadline, self, edits)
        except InputError:  # the deadline passed, or the edits broke something that no test had shown
            return None
        has_obstacle = any(result.obstacle for result in target.baseline.results.values())  # the bug had hidden it
        return None if has_obstacle else target

    @override
    def get_fallback_target(self) -> ProjectTarget:
        """Return the unedited project, since a partial fix that did not lead to a fix is probably wrong."""
        return self._initial_target

    def passes_tests(self, edits: FileEdits) -> bool:
        """Return whether the project passes its whole suite, in a fresh process, after `edits`."""
        project = self.baseline.validated_project
        return run_full_suite(self.harness.get_project_runner(project), project, self.files.make_changes(edits))[1]
