"""Starts a worker: `python -S __main__.py DIRECTORY`, where DIRECTORY holds its settings and scratch directory."""

import builtins
import marshal
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_PARENT_DIRECTORY, _PACKAGE_NAME = os.path.split(_PACKAGE_DIRECTORY)


class _OwnBuiltinsLoader(SourceFileLoader):
    own_builtins = vars(builtins).copy()

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.own_builtins
        super().exec_module(module)


class _WorkerModuleFinder:
    """Finds BugForge's modules by their paths. Every package is empty, so that no `__init__.py` runs."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if not _is_own_module(name):
            return None
        path = os.path.join(_PARENT_DIRECTORY, *name.split("."))
        if os.path.isdir(path):
            return ModuleSpec(name, None, is_package=True)
        spec = ModuleSpec(name, _OwnBuiltinsLoader(name, f"{path}.py"), origin=f"{path}.py")
        spec.has_location = True
        return spec


def _is_own_module(name: str) -> bool:
    return name.partition(".")[0] == _PACKAGE_NAME


def _import_server(worker_kind: str) -> Callable[[str, dict[str, Any]], object]:
    """Import only the modules that a worker of `worker_kind` needs, and return its main function."""
    from bugforge_env.harness.worker import protocol, server

    if worker_kind == protocol.PROJECT_WORKER:
        from bugforge_env.harness.worker.project_runner import ProjectJobRunner

        return partial(server.run_worker, ProjectJobRunner, None)
    if worker_kind == protocol.ISOLATING_WORKER:
        from bugforge_env.harness.worker.isolation.candidate import CandidateServer
        from bugforge_env.harness.worker.isolation.runner import IsolatedJobRunner

        return partial(server.run_worker, IsolatedJobRunner, CandidateServer)
    from bugforge_env.harness.worker.runner import SuiteJobRunner

    return partial(server.run_worker, SuiteJobRunner, None)


def main(directory: str) -> None:
    with open(os.path.join(directory, "settings"), "rb") as file:
        settings = marshal.load(file)
    sys.path[:] = settings["library_paths"]
    sys.meta_path.insert(0, finder := _WorkerModuleFinder())
    run_worker = _import_server(settings["worker_kind"])
    # The code under test must not be able to import these modules.
    sys.meta_path.remove(finder)
    for name in list(filter(_is_own_module, sys.modules)):
        del sys.modules[name]
    run_worker(directory, settings)


if __name__ == "__main__":
    main(sys.argv[1])
