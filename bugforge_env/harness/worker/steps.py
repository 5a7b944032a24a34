"""Executes the statements of the tests in order."""

import sys
from collections.abc import Callable
from io import StringIO
from typing import Any

from bugforge_env.harness.worker.failures import is_skip
from bugforge_env.harness.worker.monitor import SKIPPED, Monitor
from bugforge_env.harness.worker.namespace import install_placeholder_module
from bugforge_env.harness.worker.observer import TestObserver
from bugforge_env.harness.worker.protocol import EXAMPLE, FIRST_STEP, SET_UP, TEST, PlanStep
from bugforge_env.harness.worker.scripts import is_success

_MAX_EXAMPLE_CHARS = 100_000


class StepRunner:
    """Runs the steps of a plan. A step that fails makes only its own test fail, and the later steps still run."""

    def __init__(self, monitor: Monitor, namespace: dict[str, Any], observer: TestObserver | None) -> None:
        self._monitor, self._namespace, self._observer = monitor, namespace, observer
        self._steps = monitor.plan.steps
        self._docstring_globals = {0: namespace}
        self._index = self._observed_failure_count = 0
        self.is_skipped = False
        """Whether the script skipped all of its tests."""
        namespace["@begin"], namespace["@fail"] = self._begin_step, self._fail_in_function

    def run_steps(self, module_names: tuple[str, ...]) -> None:
        """Run all steps. `module_names` are the code's, and get a placeholder module if the code fails to load."""
        monitor, has_exited, has_exited_main_guard = self._monitor, False, False
        if not monitor.is_loaded:
            return self._define_tests(0, module_names)
        for index, step in enumerate(self._steps):
            if has_exited or (has_exited_main_guard and step.in_main_guard):
                if index > self._index:
                    monitor.report_unit(FIRST_STEP + index, SKIPPED)
            elif step.code and self._begin_step(index):
                try:
                    self._execute_step(step)
                except BaseException as error:
                    if not self._is_end_of_script(error):
                        self._fail_step(error)
                        if not monitor.is_loaded:
                            return self._define_tests(index, module_names)
                        continue
                    self.is_skipped = is_skip(error)
                    monitor.end_unit(error if self.is_skipped else None)
                    # pytest never enters a main guard, and so would execute the statements after it.
                    has_exited_main_guard, has_exited = True, self.is_skipped or not step.in_main_guard
        return monitor.end_unit(None)

    def _begin_step(self, index: int) -> bool:
        self._index = index
        self._observed_failure_count = self._observer.failure_count if self._observer else 0
        return self._monitor.begin_unit(FIRST_STEP + index)

    def _execute_step(self, step: PlanStep) -> None:
        assert step.code
        if step.kind == EXAMPLE:
            self._execute_example(step.code, step.docstring_index)
            return
        exec(step.code, self._namespace)
        if self._observer:
            self._observer.wrap_tests(step.bound_names)

    def _execute_example(self, code: Any, docstring_index: int) -> None:
        if docstring_index not in self._docstring_globals:
            self._docstring_globals[docstring_index] = self._namespace.copy()
        stdout, sys.stdout = sys.stdout, (captured := StringIO())
        try:
            exec(code, self._docstring_globals[docstring_index])
        finally:
            sys.stdout = stdout
            self._monitor.example_output = "" if captured.closed else captured.getvalue()[:_MAX_EXAMPLE_CHARS]

    def _is_end_of_script(self, error: BaseException) -> bool:
        """Return whether `error` is an exit with status 0, or a skip, that the tests raised and not the code."""
        if self._steps[self._index].kind == EXAMPLE:
            return False
        plan = self._monitor.plan
        is_end = (
            (plan.may_exit and is_success(error)) if isinstance(error, SystemExit) else plan.may_skip and is_skip(error)
        )
        return is_end and not self._monitor.code.find_line(error)

    def _fail_in_function(self, get_exception: Callable[[], Any] = sys.exception) -> None:
        error = get_exception()
        if self._is_end_of_script(error):
            raise error
        self._fail_step(error)

    def _fail_step(self, error: BaseException) -> None:
        step = self._steps[self._index]
        if self._observer and self._observer.failure_count > self._observed_failure_count and step.kind != TEST:
            self._monitor.end_unit(None)  # a test function that the step ran has the failure as its outcome
            return
        self._monitor.end_unit(error)
        if step.kind == SET_UP and step.code:
            for name in step.bound_names:  # a later test would otherwise check a stale value
                self._namespace.pop(name, None)

    def _define_tests(self, first_index: int, module_names: tuple[str, ...]) -> None:
        """Execute only the set-up steps from `first_index`, to count the test functions of code that failed to load."""
        if not self._monitor.plan.framework:
            return
        install_placeholder_module(*module_names)
        self._namespace["__builtins__"].use_placeholders()
        for index, step in enumerate(self._steps):
            if index >= first_index and step.kind == SET_UP and step.code:
                self._monitor.run_unit(FIRST_STEP + index, exec, step.code, self._namespace)
