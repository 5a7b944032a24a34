"""PDB-Wild: joins each record, which is one file of a repository, with a local checkout of that repository."""

import os
from pathlib import Path

from bugforge_env.dataset.pdb.bug_records import BugRecord
from bugforge_env.dataset.projects.validation import validate_project
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import borrow_harness
from bugforge_env.harness.projects import get_changed_files, open_project
from bugforge_env.harness.projects.runner import ChangedFiles
from bugforge_env.task import Program, Project


class CheckoutResolver:
    """Finds, opens and validates the checkout of each record.

    Args:
        directory: A checkout, or a directory of checkouts that are named after their repositories.
        python: The interpreter that runs their tests.

    Raises:
        InputError: If `directory` does not exist.
    """

    def __init__(self, directory: str | os.PathLike[str], python: str | None) -> None:
        self._directory, self._python = Path(directory), python
        if not self._directory.is_dir():
            raise InputError(f"{directory}: no such directory")
        self._projects: dict[Path, Project] = {}
        self._validation_results: dict[tuple[Project, ChangedFiles], Project | InputError] = {}

    def make_program(self, bug: BugRecord) -> Program:
        """Return the buggy file of `bug` as a program in its checkout.

        Raises:
            InvalidTaskError: If there is no checkout whose tests can validate it.
        """
        path = bug.target_file or ""
        try:
            root = self._find_root(bug.repo or "", path)
            if root not in self._projects:
                self._projects[root] = open_project(root, self._python)
            reference = Program(bug.gt_solution, path, project=self._projects[root])
            project = self._validate_project(self._projects[root], get_changed_files(reference))
            return Program(bug.buggy_code, path, project=project)
        except InputError as error:
            raise InvalidTaskError(str(error)) from None

    def _find_root(self, repo: str, path: str) -> Path:
        # `repo` has the form OWNER__NAME.COMMIT.
        owner_and_name = repo.rpartition(".")[0] or repo
        names = [name.lower() for name in (repo, owner_and_name, owner_and_name.rpartition("__")[2])]
        children = {child.name.lower(): child for child in self._directory.iterdir()}
        for root in (*(children[name] for name in names if name in children), self._directory):
            if path and (root / path).is_file():
                return root
        raise InputError(f"{self._directory} holds no checkout of {repo} with its target_file {path!r}")

    def _validate_project(self, project: Project, changes: ChangedFiles) -> Project:
        if (project, changes) not in self._validation_results:
            with borrow_harness() as harness:
                try:
                    baseline = validate_project(project, harness, changes)
                    self._validation_results[project, changes] = baseline.validated_project
                except InputError as error:
                    self._validation_results[project, changes] = error
                finally:
                    harness.close_project_runner()
        if isinstance(result := self._validation_results[project, changes], InputError):
            raise result
        return result
