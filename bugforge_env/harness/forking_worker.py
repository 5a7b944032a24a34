"""The workers for systems that have `fork`."""

import os
import select
import signal
import sys
import weakref
from contextlib import ExitStack, suppress
from math import inf
from typing import TYPE_CHECKING

from bugforge_env.errors import HarnessError
from bugforge_env.harness.base_worker import START_TIMEOUT_SECONDS, HarnessWorker, JobResult, ScratchFiles, Termination
from bugforge_env.harness.jobs import make_warm_up_job
from bugforge_env.harness.worker.protocol import (
    ISOLATING_WORKER,
    PREPARE,
    PYTEST_SESSION,
    QUIT,
    READY,
    RESTART,
    RUN,
    TERMINATED,
    split_record,
)
from bugforge_env.sandbox import candidate_profile, support
from bugforge_env.sandbox.kernel import call_libc
from bugforge_env.sandbox.limits import Limits

if TYPE_CHECKING:
    from landlockpy import Ruleset

_QUIT_TIMEOUT_SECONDS = 20
_MFD_CLOEXEC = 1
_KILLED = Termination("error", "the process was killed", "killed", may_be_external=True)


def describe_termination(signal_number: int, exit_code: int) -> Termination:
    """Return the termination of a process that `signal_number` killed, or that exited with `exit_code` if it is 0."""
    if not signal_number:
        return Termination("error", f"the process exited with status {exit_code}")
    if signal_number == signal.SIGKILL:
        return _KILLED
    if signal_number in (signal.SIGPROF, signal.SIGXCPU):
        return Termination("timeout", "timed out: it used up its processor time", "time")
    return Termination("error", f"the process crashed: {signal.strsignal(signal_number)}")


class ForkingWorker(HarnessWorker):
    """Forks each run from a warm, sandboxed interpreter."""

    def __init__(self, preloaded_modules: frozenset[str]) -> None:
        super().__init__(preloaded_modules)
        self._reuse_key: object = None
        try:
            self._configure_settings()
            self._start_processes()
        except BaseException:
            self.close()
            raise

    def _configure_settings(self) -> None:
        self._settings["warm_up_job"] = make_warm_up_job(
            for_pytest=PYTEST_SESSION in self.preloaded_modules, is_isolated=False
        )

    def _build_ruleset(self) -> Ruleset:
        return candidate_profile.build_ruleset(self._scratch_directory)

    def _start_processes(self) -> None:
        with ExitStack() as child_descriptors:
            if sys.platform == "linux":
                # conda's Python has no os.memfd_create.
                buffer = call_libc("memfd_create", b"bugforge", _MFD_CLOEXEC)
            else:
                buffer = os.open(self._directory / "buffer", os.O_RDWR | os.O_CREAT)
            command_pipe, self._command_pipe = os.pipe()
            self._reply_pipe, reply_pipe = os.pipe()
            self._exit_status_pipe, exit_status_pipe = os.pipe()
            inherited = [buffer, command_pipe, reply_pipe, exit_status_pipe]
            for descriptor in inherited:
                child_descriptors.callback(os.close, descriptor)
            for descriptor in (self._command_pipe, self._reply_pipe, self._exit_status_pipe):
                self._resources.callback(os.close, descriptor)
            self._open_buffer(buffer)
            self._settings.update(buffer=buffer, pipes=(command_pipe, reply_pipe, exit_status_pipe))
            if support.is_contained():
                ruleset = child_descriptors.enter_context(self._build_ruleset())
                self._settings.update(candidate_profile.build_profile(ruleset, self._scratch_directory).to_settings())
                inherited.append(ruleset.fileno())
            # In its own process group, so that Ctrl-C reaches only the caller.
            self._supervisor = self._launch_supervisor(pass_fds=inherited, process_group=0)
            self._resources.callback(self._supervisor.stop)
            _forking_workers.add(self)
        self._poller = select.poll()
        self._poller.register(self._exit_status_pipe, select.POLLIN)
        if not (
            self._poller.poll(START_TIMEOUT_SECONDS * 1000)
            and (ready := os.read(self._exit_status_pipe, 5)).startswith(READY)
        ):
            raise HarnessError(f"the test worker did not start: {self.read_stderr_tail() or 'no error output'}")
        self._process_group = int.from_bytes(ready[1:])
        self._poller.register(self._reply_pipe, select.POLLIN)

    def run(
        self,
        job: bytes,
        files: ScratchFiles,
        limits: Limits,
        deadline: float,
        reuse_key: object,
        max_seconds: float = inf,
    ) -> JobResult:
        self._is_broken = False
        try:
            if self._reuse_key is not None and self._reuse_key != reuse_key and not self._stop_reused_process():
                self.close()
                return JobResult([], PREPARE, _KILLED)
            self._write_job(job, files)
            self._reuse_key = reuse_key
            os.write(self._command_pipe, RUN)
            termination, must_kill = self._supervise_job(limits, deadline, max_seconds)
        except BrokenPipeError:
            termination, must_kill = _KILLED, True
        except BaseException:  # such as Ctrl-C: the job must not keep running
            self.close()
            raise
        if must_kill or self._is_broken:
            self._supervisor.stop()
            result = self._collect_result(termination)
            self.close()
            return result
        result = self._collect_result(termination)
        self._clean_up_after_job(result)
        return result

    def _clean_up_after_job(self, result: JobResult) -> None:
        if self._reuse_key is None:
            self._clear_scratch_directory()

    def _interrupt_test(self) -> None:
        with suppress(OSError):  # a process with no handler ignores SIGURG
            os.killpg(self._process_group, signal.SIGURG)

    def _stop_reused_process(self) -> bool:
        """Stop the reused runner, so that it cannot read the next job, which may hold a reference or hidden tests.

        Return whether the worker is still usable.
        """
        os.write(self._command_pipe, QUIT)
        if self._wait_for_job(_QUIT_TIMEOUT_SECONDS) is None or self._reuse_key is not None or self._is_broken:
            return False
        self._clear_scratch_directory()
        return self.is_open

    def _wait_for_job(self, seconds: float) -> Termination | None:
        events = self._poller.poll(seconds * 1000)
        if not events:
            return None
        if len(events) == 1 and events[0][0] == self._reply_pipe and os.read(self._reply_pipe, 64):
            return _KILLED  # a reused runner is waiting for its next job; this is discarded if the job finished
        self._reuse_key = None
        signal_number, exit_code, has_orphans = os.read(self._exit_status_pipe, 3) or (signal.SIGKILL, 0, True)
        # A killed runner may have left its RUN command unread, and the next runner would then execute it.
        self._is_broken = bool(has_orphans) or len(events) > 1 or signal_number == signal.SIGKILL
        return describe_termination(signal_number, exit_code)


class IsolatingWorker(ForkingWorker):
    """Runs the tests in one process, which may be reused, and the code in a child of a second fork server."""

    _own_process_count = 4

    def _configure_settings(self) -> None:
        self._settings.update(
            worker_kind=ISOLATING_WORKER,
            warm_up_job=make_warm_up_job(for_pytest=PYTEST_SESSION in self.preloaded_modules, is_isolated=True),
            code_preload=sorted(self.preloaded_modules - {"pytest", "unittest", PYTEST_SESSION}),
        )

    def _collect_result(self, termination: Termination) -> JobResult:
        result = super()._collect_result(termination)
        if result.termination and result.records and (fields := split_record(result.records[-1]))[0] == TERMINATED:
            _, signal_number, exit_code, reason = fields
            candidate_termination = (
                Termination("error", reason) if reason else describe_termination(int(signal_number), int(exit_code))
            )
            return result._replace(termination=candidate_termination)
        return result

    def _clean_up_after_job(self, result: JobResult) -> None:
        """Close the worker after a job that did not end normally, since its fork servers may be out of sync."""
        if result.termination or RESTART in result.records[-1:]:
            self.close()
        else:
            self._clear_scratch_directory()


def _close_inherited_workers() -> None:
    """Close all workers in a fork of the caller, which must neither use them nor keep their pipes open."""
    for worker in list(_forking_workers):
        worker.close()


_forking_workers: weakref.WeakSet[ForkingWorker] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_workers)
