"""A worker that runs the project's own interpreter on a copy of the project in its scratch directory."""

import marshal
import os
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from bugforge_env.harness.base_worker import MARSHAL_VERSION, START_TIMEOUT_SECONDS, WORKER_VARIABLES, JobResult
from bugforge_env.harness.forking_worker import ForkingWorker
from bugforge_env.harness.projects.interpreter import inspect_interpreter
from bugforge_env.harness.projects.layout import get_import_roots, list_importable_paths
from bugforge_env.harness.projects.workspace import Workspace
from bugforge_env.harness.worker.project_protocol import FIRST_TEST, ProjectJob
from bugforge_env.harness.worker.protocol import PROJECT_WORKER
from bugforge_env.sandbox import candidate_profile
from bugforge_env.sandbox.cleanup import remove_path, reset_directory_mode
from bugforge_env.sandbox.launcher import build_environment
from bugforge_env.sandbox.limits import Limits
from bugforge_env.sandbox.usage import LimitViolation, check_disk_limit, check_process_limits
from bugforge_env.task import Project

if TYPE_CHECKING:
    from landlockpy import Ruleset

_DISK_CHECK_SECONDS = 1.0


class ProjectWorker(ForkingWorker):
    _poll_seconds = 0.1

    def __init__(self, project: Project) -> None:
        self._root, self._python = Path(project.root), project.python
        self._interpreter = inspect_interpreter(project.python, project.content_version)
        self._disk_check_time = 0.0
        self._is_trusted = True
        """Whether only trusted code has run since the last `restore_files`."""
        self._collection_files: set[Path] = set()
        super().__init__(frozenset())

    def _configure_settings(self) -> None:
        self._temp_directory = self._scratch_directory / "tmp"
        copy_directory = self._scratch_directory / "work" / (self._root.name or "project")
        self._workspace = Workspace(self._root, copy_directory)
        self.restore_files({})
        interpreter, roots = self._interpreter, get_import_roots(self._root)
        roots += [path for path in interpreter.search_path if path.is_relative_to(self._root)]
        roots = [path for path in dict.fromkeys(roots) if not interpreter.is_library(path)]
        self._own_modules = sorted({path.stem for root in roots for path in list_importable_paths(root)})
        self._import_roots = [str(copy_directory / root.relative_to(self._root)) for root in roots]
        external_directories = [
            path for path in interpreter.search_path if path in interpreter.list_external_directories(self._root)
        ]
        self._settings.update(
            worker_kind=PROJECT_WORKER,
            library_paths=list(map(str, interpreter.libraries)),
            search_path=[*self._import_roots, *map(str, (*interpreter.libraries, *external_directories))],
            import_roots=self._import_roots,
            secret_files=self._workspace.secret_files,
            own_modules=self._own_modules,
            root=str(self._root),
            copy_directory=str(copy_directory),
        )

    def _build_ruleset(self) -> Ruleset:
        from landlockpy import AccessFS

        interpreter = self._interpreter
        sites = [directory for directory in interpreter.libraries if directory.name.endswith("-packages")]
        # An installed copy of the project would reveal a task's reference.
        installed_copies = [
            site / f"{name}{suffix}" for site in sites for name in self._own_modules for suffix in ("", ".py")
        ]
        readable_paths = [
            path for path in interpreter.list_readable_paths(self._root) if not self._root.is_relative_to(path)
        ]
        ruleset = candidate_profile.build_ruleset(
            self._scratch_directory, readable_paths, list(filter(Path.exists, installed_copies))
        )
        for directory in filter(Path.is_dir, interpreter.list_external_directories(self._root)):
            ruleset.allow_path(directory, AccessFS.READ_DIR)
        return ruleset

    def _build_environment(self) -> dict[str, str]:
        search_path = os.pathsep.join((str(Path(self._python).parent), os.defpath))
        variables = WORKER_VARIABLES | {"PATH": search_path, "USER": "bugforge"}
        return build_environment(self._temp_directory, self._temp_directory, variables)

    def restore_files(self, changes: Mapping[str, bytes]) -> None:
        """Restore the scratch directory, with `changes` applied. No job may be running."""
        work_directory = self._workspace.copy_directory.parent
        for directory, kept_path in (
            (self._scratch_directory, work_directory),
            (work_directory, self._workspace.copy_directory),
        ):
            reset_directory_mode(directory)
            for path in directory.glob("*"):
                if path != kept_path or path.is_symlink() or not path.is_dir():
                    remove_path(path)
        for directory in (work_directory, self._temp_directory):
            directory.mkdir(exist_ok=True)
        (work_directory / "pytest.ini").touch()  # otherwise pytest searches the parents, which it cannot read
        self._workspace.restore_files(changes, keep_bytecode=self._is_trusted)
        self._is_trusted, self._collection_files = True, set()

    def run_job(self, job: ProjectJob, limits: Limits, deadline: float, reuse_key: object) -> JobResult:
        self._is_trusted &= not job.guard
        self._disk_check_time = monotonic()
        job_result = self.run(marshal.dumps(tuple(job), MARSHAL_VERSION), [], limits, deadline, reuse_key)
        if self.is_open and reuse_key is not None:
            reset_directory_mode(self._temp_directory)
            temp_paths = set(self._temp_directory.glob("*"))
            if job.tests == ():  # temporary files that the collection created are kept
                self._collection_files = temp_paths
            for path in temp_paths - self._collection_files:
                remove_path(path)
        return job_result

    def has_session(self, reuse_key: object) -> bool:
        """Return whether the worker is open and its waiting process has `reuse_key`, which is None if it has none."""
        return self.is_open and self._reuse_key == reuse_key

    def _get_unit_timeout(self, unit: int, limits: Limits) -> float:
        return super()._get_unit_timeout(unit, limits) if unit >= FIRST_TEST else START_TIMEOUT_SECONDS

    def _check_limits(self, pid: int, limits: Limits) -> LimitViolation | None:
        if violation := check_process_limits(pid, limits):
            return violation
        if monotonic() < self._disk_check_time + _DISK_CHECK_SECONDS:
            return None
        self._disk_check_time, originals = monotonic(), self._workspace.original_statuses.values()
        # The allowance for the project's own files is doubled, for their bytecode.
        return check_disk_limit(
            self._scratch_directory, limits, 2 * len(originals), 2 * sum(status.st_size for status in originals)
        )

    def _clear_scratch_directory(self) -> None:
        """Do nothing: `restore_files` restores the scratch directory before the next run."""
