"""Code that runs in the same process as its tests: the direct and guarded modes."""

from collections.abc import Callable
from functools import partial
from sys import modules
from types import ModuleType

from bugforge_env.harness.worker.failures import find_innermost_line
from bugforge_env.harness.worker.incremental_compilation import compile_incrementally
from bugforge_env.harness.worker.integrity import IntegrityCheck
from bugforge_env.harness.worker.introspection_guard import install_introspection_guard
from bugforge_env.harness.worker.iteration_counter import compile_with_counter
from bugforge_env.harness.worker.line_tracer import Coverage
from bugforge_env.harness.worker.loader import CodeLoader, find_entry_point, get_filename
from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.namespace import FallbackBuiltins, create_test_module
from bugforge_env.harness.worker.protocol import LOAD, Job, Linkage, Plan
from bugforge_env.harness.worker.scripts import run_script
from bugforge_env.harness.worker.tampering import TamperCheck


class LocalCode:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._watchdog, self._loader = monitor, monitor.watchdog, CodeLoader()
        self.start_test = monitor.watchdog.start_test
        self.filename = ""
        self.tamper_check: TamperCheck | None = None
        self._frameworks = IntegrityCheck()
        self._job: Job
        self._linkage: Linkage
        self._module: ModuleType | None = None

    def snapshot_frameworks(self) -> None:
        if "unittest" in modules:
            self._frameworks = IntegrityCheck.watch_frameworks()

    def start_job(self, job: Job, plan: Plan, linkage: Linkage) -> None:
        self._job, self._linkage, self._module, self.tamper_check = job, linkage, None, None
        self._loader.configure_module(linkage, job.on_disk)
        self.filename = self._loader.filename
        if is_guarded := job.guard is not None:
            allowed_kinds, paths = job.guard
            source_files = [get_filename(self._loader.directory, path, on_disk=True) for path in paths]
            install_introspection_guard(
                self.filename, self._record_violation, allowed_kinds=allowed_kinds, source_files=source_files
            )
        # Code can reach a library only through an import, or through a construct that sets `on_disk`. A reused process
        # checks its libraries after the job, and its passes are confirmed.
        names_framework = "unittest" in job.code or "pytest" in job.code
        reaches_library = names_framework if job.reuses_process else job.on_disk or "import" in job.code
        if is_guarded or (plan.library_names and reaches_library):
            checks_frameworks = is_guarded or job.on_disk or names_framework
            self.tamper_check = TamperCheck(
                plan.library_names, self.filename, self._frameworks, checks_frameworks=checks_frameworks
            )

    def create_test_module(self) -> ModuleType:
        """Run the unit LOAD, and return the module whose globals the tests run in."""
        self._monitor.run_unit(LOAD, self._load_code)
        if self._module is None or not self._monitor.is_loaded:
            return create_test_module(FallbackBuiltins(self._look_up_global), self._loader.directory)
        vars(self._module)["__name__"] = "__main__"
        return self._module

    def _load_code(self) -> None:
        job, plan, loader, check = self._job, self._monitor.plan, self._loader, self.tamper_check
        if job.max_executed_lines and not job.is_traced:
            parts = [compile_with_counter(job.code, self.filename)]
            loader.hooks = self._watchdog.iteration_counter.hooks
        elif job.reuses_process:
            parts = compile_incrementally(job.code, self.filename, is_traced=job.is_traced)
        else:
            parts = [job.compiled or compile(job.code, self.filename, "exec", dont_inherit=True)]
        loader.parts = [plan.prelude, *parts] if plan.prelude else parts
        if self._linkage.is_imported:
            loader.run_load = self._run_import
        elif not plan.is_script:
            if check:
                loader.run_load = check.run_load
            self._module = loader.load_module()

    def _run_import(self, load: Callable[[], None]) -> None:
        self._monitor.run_import(partial(self.tamper_check.run_load, load) if self.tamper_check else load)

    def _look_up_global(self, name: str) -> object:
        """Return the code's global `name`. Tests that import the code may still use a name that they did not import."""
        return vars(modules[self._linkage.module])[name]

    def find_entry_point(self, parameter: str) -> object:
        return find_entry_point(vars(modules.get(self._linkage.module) or self._loader.load_module()), parameter)

    def run_script(self, stdin: str = "") -> str:
        run = partial(run_script, self._loader, stdin)
        if not self.tamper_check:
            return run()
        printed: list[str] = []
        self.tamper_check.run_load(lambda: printed.append(run()))
        return printed[0]

    def stop_test(self) -> Coverage:
        coverage = self._watchdog.stop_test()
        if self.tamper_check:
            self.check_tampering()
        return coverage

    def check_tampering(self) -> None:
        if check := self.tamper_check:
            violation = check.revert_libraries()
            if self._job.guard is not None:
                violation = check.revert_frameworks(self._monitor.buffer.unit) or violation
            self._record_violation(violation)

    def _record_violation(self, message: str) -> None:
        self._monitor.violation = self._monitor.violation or message

    def find_line(self, error: BaseException) -> int:
        return find_innermost_line(error, self.filename)

    def stop_job(self) -> None:
        """Free the objects of a reused process now, so that their finalizers do not run during a later job."""
        if self._job.reuses_process:
            self._loader.clear_modules()
