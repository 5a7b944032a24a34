"""The worker for systems that have no `fork`."""

import subprocess
from contextlib import suppress
from math import inf

from bugforge_env.harness.base_worker import HarnessWorker, JobResult, ScratchFiles, Termination
from bugforge_env.sandbox.limits import Limits


class SpawningWorker(HarnessWorker):
    """Starts a new interpreter for each run."""

    def __init__(self, preloaded_modules: frozenset[str]) -> None:
        super().__init__(preloaded_modules)
        with (self._directory / "buffer").open("w+b") as file:
            self._open_buffer(file.fileno())

    def run(
        self,
        job: bytes,
        files: ScratchFiles,
        limits: Limits,
        deadline: float,
        reuse_key: object,
        max_seconds: float = inf,
    ) -> JobResult:
        self._write_job(job, files)
        self._supervisor = self._launch_supervisor()
        try:
            termination, _ = self._supervise_job(limits, deadline, max_seconds)
        finally:
            _kill_process_tree(self._supervisor)
            self._supervisor.stop()
        result = self._collect_result(termination)
        self._clear_scratch_directory()
        return result

    def _wait_for_job(self, seconds: float) -> Termination | None:
        try:
            exit_code = self._supervisor.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return Termination("error", f"the process exited with status {exit_code}")


def _kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    import psutil

    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
        process.wait()
