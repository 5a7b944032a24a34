"""A pytest plugin that collects a project's tests, and then runs those that the jobs name."""

import _thread
import gc
import os
import signal
import sys
from collections.abc import Generator
from importlib import import_module
from marshal import loads
from time import perf_counter
from typing import Any, NoReturn

from bugforge_env.harness.worker.project_guard import ProjectGuard
from bugforge_env.harness.worker.project_hot_patches import HotPatcher
from bugforge_env.harness.worker.project_protocol import (
    COLLECT,
    FIRST_TEST,
    LOAD_SECONDS,
    NEEDS_FRESH_PROCESS,
    TEST_FILE,
    GuardSettings,
    HotPatch,
    ProjectJob,
)
from bugforge_env.harness.worker.project_tests import TestRecorder, describe_collection_error
from bugforge_env.harness.worker.project_tracing import ProjectTracer
from bugforge_env.harness.worker.protocol import COLLECTED_TEST, DONE, RUN, SharedMemoryBuffer, escape_separators
from bugforge_env.sandbox.kernel import has_children

_HookWrapper = Generator[None, Any, None]
_ORPHANS_EXIT_CODE = 97


class ProjectSession:
    def __init__(
        self,
        buffer: SharedMemoryBuffer,
        job: ProjectJob,
        copy_directory: str,
        secret_files: list[str],
        pipes: tuple[int, ...],
    ) -> None:
        self._buffer, self._job, self._copy_directory, self._pipes = buffer, job, copy_directory, pipes
        self._start_time = perf_counter()
        self._tracer = ProjectTracer(buffer, copy_directory)
        self._recorder = TestRecorder(buffer, copy_directory, secret_files, records_accesses=job.records_accesses)
        self.error_message = ""
        """Why the tests could not be collected."""
        if job.max_traced_lines:
            rewriter = vars(import_module("_pytest.assertion.rewrite"))
            rewriter["rewrite_asserts"] = self._tracer.wrap_untraced(rewriter["rewrite_asserts"])
        self._guard = ProjectGuard(buffer, GuardSettings(*job.guard), copy_directory) if job.guard else None
        if job.max_traced_lines:
            self._tracer.start_tracing(COLLECT, sys.maxsize)

    def record_error(self, location: str, error: BaseException) -> None:
        self.error_message = (
            self.error_message or f"{location}: {describe_collection_error(error, self._copy_directory)}"
        )
        self._recorder.record_load_accesses()

    def create_plugin(self) -> object:
        """Return the pytest plugin. It uses old-style hook wrappers, which every version of pytest supports."""
        hook = import_module("pytest").hookimpl
        wrapper_hook, first_hook = hook(hookwrapper=True, tryfirst=True), hook(tryfirst=True)
        session, recorder = self, self._recorder

        class Plugin:
            @wrapper_hook  # type: ignore[untyped-decorator]
            def pytest_load_initial_conftests(self, early_config: Any) -> _HookWrapper:
                early_config.known_args_namespace.cov_source = []  # pytest-cov would take over the tracing
                if failure := (yield).excinfo:
                    session.record_error("a conftest.py does not load", getattr(failure[1], "cause", failure[1]))

            @wrapper_hook  # type: ignore[untyped-decorator]
            def pytest_cmdline_main(self, config: Any) -> _HookWrapper:
                vars(config.option).update(numprocesses=0, dist="no", tx=[], usepdb=False, trace=False)
                yield

            @first_hook  # type: ignore[untyped-decorator]
            def pytest_collection(self, session: Any) -> None:
                # pytest refuses a path with brackets in it, which the absolute path of the copy may have.
                arguments = [os.curdir if str(path) == copy_directory else path for path in session.config.args]
                session.config.args[:] = job.files or arguments

            def pytest_exception_interact(self, node: Any, call: Any) -> None:
                if call.when == "collect":
                    session.record_error(f"{node.nodeid or 'the tests'} cannot be collected", call.excinfo.value)

            def pytest_internalerror(self, excinfo: Any) -> None:
                session.record_error("pytest did not start", excinfo.value)

            def pytest_collectreport(self, report: Any) -> None:
                if report.skipped:
                    recorder.record_skipped_file(report.nodeid)

            @first_hook  # type: ignore[untyped-decorator]
            def pytest_runtestloop(self, session: Any) -> bool:
                run_test_loop(session)
                return True

            @wrapper_hook  # type: ignore[untyped-decorator]
            def pytest_runtest_call(self) -> _HookWrapper:
                recorder.watch_comparisons()
                yield

            @wrapper_hook  # type: ignore[untyped-decorator]
            def pytest_runtest_makereport(self, call: Any) -> _HookWrapper:
                yield
                recorder.record_call(call)

            def pytest_runtest_logreport(self, report: Any) -> None:
                recorder.record_report(report)

        job, copy_directory, run_test_loop = self._job, self._copy_directory, self._run_test_loop
        return Plugin()

    def _run_test_loop(self, session: Any) -> None:
        self._tracer.stop_tracing()
        signal.setitimer(signal.ITIMER_PROF, 0)
        if self.error_message or session.testsfailed:
            return
        items: dict[str, list[Any]] = {}
        for item in session.items:
            items.setdefault(item.nodeid, []).append(item)
        for name in items:
            self._buffer.append_record(COLLECTED_TEST, escape_separators(name))
        modules = [plugin for plugin in session.config.pluginmanager.get_plugins() if type(plugin) is type(os)]
        files = {str(item.fspath) for item in session.items if not hasattr(item, "dtest")}  # doctests are in source
        for file in files | {vars(module).get("__file__") or "" for module in modules}:
            if file.startswith(self._copy_directory + os.sep):
                self._buffer.append_record(TEST_FILE, escape_separators(file[len(self._copy_directory) + 1 :]))
        self._recorder.record_load_accesses()
        self._buffer.append_record(LOAD_SECONDS, str(perf_counter() - self._start_time))
        if self._job.is_warm:
            self._serve_jobs(items)
        if self._guard:
            self._guard.check_test_modules(files)
            self._guard.check_integrity()
        self._run_tests(self._job, items)
        if self._guard:
            signal.setitimer(signal.ITIMER_PROF, self._job.load_seconds)
            self._guard.check_comparisons()
            self._guard.run_canary_test(session, self._recorder.run_unrecorded)
        self._buffer.mark_finished()
        os._exit(0)

    def _serve_jobs(self, items: dict[str, list[Any]]) -> NoReturn:
        command_pipe, reply_pipe = self._pipes
        hot_patcher = HotPatcher(self._copy_directory)
        gc.collect()
        gc.freeze()  # otherwise a garbage collection in a child copies every page
        while True:
            job = ProjectJob(*loads(self._buffer.read_job()))
            hot_patches = [HotPatch(*hot_patch) for hot_patch in job.hot_patches]
            hot_patcher.import_modules(hot_patches)
            if _thread._count() or has_children():  # a fork would inherit neither
                self._buffer.append_record(NEEDS_FRESH_PROCESS, "always")
                self._buffer.mark_finished()
                os._exit(0)
            if not (child := os.fork()):
                try:
                    os.close(command_pipe)
                    os.close(reply_pipe)
                    self._run_hot_patched(job, items, hot_patcher, hot_patches)
                finally:
                    os._exit(_ORPHANS_EXIT_CODE if has_children() else 0)
            status = os.waitpid(child, 0)[1]
            if os.WIFEXITED(status) and os.WEXITSTATUS(status) == _ORPHANS_EXIT_CODE:
                os._exit(0)  # the fork server detects the orphans
            self._recorder.record_termination(status)
            self._buffer.mark_finished()
            os.write(reply_pipe, DONE)
            if os.read(command_pipe, 1) != RUN:
                os._exit(0)

    def _run_hot_patched(
        self, job: ProjectJob, items: dict[str, list[Any]], hot_patcher: HotPatcher, hot_patches: list[HotPatch]
    ) -> None:
        if all(map(hot_patcher.apply_patch, hot_patches)):
            self._run_tests(job, items)
        else:
            self._buffer.append_record(NEEDS_FRESH_PROCESS)
        self._buffer.mark_finished()

    def _run_tests(self, job: ProjectJob, items: dict[str, list[Any]]) -> None:
        skipped_tests, failure_count = set(job.skipped_tests), 0
        requested = items if job.tests is None else job.tests
        selected = [name for name in requested if name in items and name not in skipped_tests]
        next_items = [*(item for name in selected for item in items[name]), None][:0:-1]
        for unit, name in enumerate(selected, FIRST_TEST):
            self._recorder.begin_test(unit, name)
            signal.setitimer(signal.ITIMER_PROF, job.cpu_seconds)  # SIGPROF kills the process, even inside C code
            if job.max_traced_lines:
                self._tracer.start_tracing(unit, job.max_traced_lines)
            for item in items[name]:
                self._recorder.run_item(item, next_items.pop())
            self._tracer.stop_tracing()
            signal.setitimer(signal.ITIMER_PROF, 0)
            if self._guard:
                self._guard.check_integrity()
            failure_count += not self._recorder.end_test()
            if job.max_failures is not None and failure_count > job.max_failures:
                return
