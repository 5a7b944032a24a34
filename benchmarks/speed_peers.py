"""Test runs per second, compared with peers. Call each `measure_*` function in a new process."""

import ast
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from speed_inputs import TEST_FORMATS, extract_calls

from bugforge_env import Task, load_dataset, run_tests
from bugforge_env.harness import ExecutionMode, borrow_harness

BATCH_SIZE = 20
PYTEST_PROGRAM_COUNT = 8


def pin_to_last_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def run_in_new_interpreter(task: Task) -> bool:
    script = f"{task.reference}\n{task.tests}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0


def run_isolated(task: Task) -> bool:
    """Run the reference as Patch-v0 runs a reply, and return True if it passes in the isolated mode."""
    with borrow_harness() as harness:
        patch = task.program.with_code(task.reference)
        report = harness.run(patch, task.tests, untrusted=True, original=task.program, reference=task.reference)
    return report.all_passed and report.mode is ExecutionMode.ISOLATED


def run_without_isolation(task: Task) -> bool:
    """Execute the reference and its tests in this process, which measures their own cost."""
    exec(f"{task.reference}\n{task.tests}", {"__name__": "solution"})
    return True


def extract_evalplus_inputs(task: Task) -> tuple[str, list[Any], list[Any]] | None:
    """Return the function name, literal inputs and expected results that evalplus takes, or None if there are none."""
    calls = [(ast.parse(call, mode="eval").body, value) for call, value in extract_calls(task.tests) or ()]
    try:
        [name] = {call.func.id for call, _ in calls}
        inputs = [list(map(ast.literal_eval, call.args)) for call, _ in calls if not call.keywords]
        return (name, inputs, [ast.literal_eval(value) for _, value in calls]) if len(inputs) == len(calls) else None
    except ValueError:
        return None


def _load_literal_tasks() -> list[Task]:
    task_by_problem = {task.problem: task for task in load_dataset("builtin")}
    return [task for task in task_by_problem.values() if extract_evalplus_inputs(task)]


def _measure_interleaved_rates(
    runners: dict[str, Callable[[Task], bool]], tasks: Sequence[Task], round_count: int
) -> dict[str, float]:
    """Return each runner's median runs per second. Runners alternate in batches, so that load affects them equally."""
    rates: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(round_count):
        seconds = dict.fromkeys(runners, 0.0)
        for start in range(0, len(tasks), BATCH_SIZE):
            for name, run in runners.items():
                start_time = perf_counter()
                if not all(map(run, tasks[start : start + BATCH_SIZE])):
                    raise SystemExit(f"{name} failed a correct program")
                seconds[name] += perf_counter() - start_time
        for name in runners:
            rates[name].append(len(tasks) / seconds[name])
    return {name: median(values) for name, values in rates.items()}


def measure_test_run_rates() -> dict[str, float]:
    from evalplus.eval import PASS, untrusted_check

    pin_to_last_core()
    multiprocessing.set_start_method("fork", force=True)  # the fastest start method for evalplus
    tasks = _load_literal_tasks()
    calls = {task.id: extract_evalplus_inputs(task) for task in tasks}

    def run_evalplus(task: Task) -> bool:
        name, inputs, expected_results = calls[task.id]
        status, _ = untrusted_check("humaneval", task.reference, inputs, name, expected_results, 0, [0.0] * len(inputs))
        return status == PASS

    runners = {
        "a new interpreter": run_in_new_interpreter,
        "evalplus": run_evalplus,
        "run_tests": lambda task: run_tests(task.reference, task.tests).all_passed,
        "isolated": run_isolated,
        "no isolation": run_without_isolation,
    }
    return _measure_interleaved_rates(runners, tasks, round_count=3)


def measure_pytest_run_rates() -> dict[str, float]:
    """Return runs per second for tests with fixtures and parameters, which need pytest. The peer loads no plugins."""
    pin_to_last_core()
    tasks = _load_literal_tasks()[:PYTEST_PROGRAM_COUNT]
    tests = {task.id: TEST_FORMATS["pytest"](extract_calls(task.tests)) for task in tasks}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-plugin-autoload"]
    with TemporaryDirectory() as directory:

        def run_in_new_pytest(task: Task) -> bool:
            Path(directory, "test_it.py").write_text(f"{task.reference}\n{tests[task.id]}")
            return subprocess.run(command, cwd=directory, capture_output=True, check=False).returncode == 0

        runners = {
            "starting pytest": run_in_new_pytest,
            "run_tests": lambda task: run_tests(task.reference, tests[task.id]).all_passed,
        }
        return _measure_interleaved_rates(runners, tasks, round_count=3)
