"""Starts pytest on the copy of a project, in the project's own interpreter."""

import os
import signal
import site
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from marshal import loads
from typing import Any

from bugforge_env.harness.worker.project_protocol import COLLECT, ProjectJob
from bugforge_env.harness.worker.project_session import ProjectSession
from bugforge_env.harness.worker.protocol import INVALID_TESTS, SharedMemoryBuffer, escape_separators
from bugforge_env.sandbox.kernel import limit_memory

_MAX_STDERR_BYTES = 20_000
_PRELOADED_MODULES = ("pdb", "tomllib", "csv", "faulthandler", "readline", "packaging.version")


class _CopyFinder:
    """Redirects imports to the copy. An editable install may have its own finder, which finds the original files."""

    def __init__(self, root: str, copy_directory: str, finders: list[Any]) -> None:
        self._root, self._copy_directory, self._finders = root + os.sep, copy_directory + os.sep, finders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in self._finders:
            if (spec := finder.find_spec(name, path, target)) and (spec.origin or "").startswith(self._root):
                return spec_from_file_location(name, self._copy_directory + spec.origin[len(self._root) :])
        return None


class ProjectJobRunner:
    def __init__(self, buffer: SharedMemoryBuffer, settings: dict[str, Any]) -> None:
        self._buffer, self._copy_directory = buffer, settings["copy_directory"]
        self._secret_files = settings["secret_files"]
        os.chdir(self._copy_directory)
        # For the tests' subprocesses. Set at start-up, it would let the unsandboxed supervisor import project files.
        os.environ["PYTHONPATH"] = os.pathsep.join(settings["import_roots"])
        standard_finders = list(sys.meta_path)
        site.main()  # only now, so that .pth files run inside the sandbox
        sys.path[:] = settings["search_path"]
        added = [finder for finder in sys.meta_path if finder not in standard_finders and hasattr(finder, "find_spec")]
        sys.meta_path.insert(
            sys.meta_path.index(PathFinder) + 1, _CopyFinder(settings["root"], self._copy_directory, added)
        )
        self._own_modules = set(settings["own_modules"])

    def warm_up(self, serve: Callable[[], object]) -> None:
        """Import pytest once for all runs, unless that imports the project, which each run must load itself."""
        self._preload_modules(lambda: (import_module("pytest"), import_module("_pytest.config").get_config()))
        for name in _PRELOADED_MODULES:
            self._preload_modules(partial(import_module, name))
        serve()

    def _preload_modules(self, load: Callable[[], object]) -> None:
        modules_before = set(sys.modules)
        with suppress(Exception):
            load()
        added = sys.modules.keys() - modules_before
        if not self._own_modules.isdisjoint(added):
            for name in added:
                del sys.modules[name]

    def run_job(self, pipes: tuple[int, ...] = ()) -> bool:
        job = ProjectJob(*loads(self._buffer.read_job()))
        if not job.is_warm:
            for pipe in pipes:
                os.close(pipe)
        limit_memory(job.memory_mb)
        import_module("random").seed()  # otherwise a flaky test fails in every fork or in none
        sys.argv[:] = ["pytest", *job.arguments]
        session = ProjectSession(self._buffer, job, self._copy_directory, self._secret_files, pipes)
        self._buffer.begin_unit(COLLECT)
        signal.setitimer(signal.ITIMER_PROF, job.load_seconds)
        with import_module("tempfile").TemporaryFile() as log:
            os.dup2(log.fileno(), 2)
            try:
                import_module("pytest").main(
                    ["--rootdir", os.curdir, "-p", "no:randomly", *job.arguments], plugins=[session.create_plugin()]
                )
            except BaseException as error:
                session.record_error("pytest", error)
            # A session that reaches its test loop ends the process itself.
            sys.stderr.flush()
            log.seek(0)
            stderr = log.read(_MAX_STDERR_BYTES).decode(errors="replace")
        self._buffer.append_record(
            INVALID_TESTS,
            escape_separators(
                session.error_message or _summarize_stderr(stderr).replace(self._copy_directory + os.sep, "")
            ),
        )
        self._buffer.mark_finished()
        return False


def _summarize_stderr(stderr: str) -> str:
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    error_lines = [line for line in lines if line.startswith("E ") or "error" in line.lower()] or lines[-1:]
    return "pytest did not start: " + " ".join(" ".join(dict.fromkeys(error_lines[:1] + error_lines[-1:])).split())
