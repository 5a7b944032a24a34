"""The cost of each public entry point, on a small input and on one that is ten times as large.

Each `prepare_*` function builds an input of `scale` 1 or 10, and yields the function to time.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from os import times
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any, NamedTuple

import gymnasium
import psutil
from speed_inputs import TEST_FORMATS, extract_calls, make_long_task

import bugforge_env
from bugforge_env.patches import format_code_block

Workload = Iterator[Callable[[], object]]


class CaseInput(NamedTuple):
    scale: int
    seed: int
    directory: Path
    encoder: str

    @property
    def task(self) -> bugforge_env.Task:
        return make_long_task(self.scale, self.seed)


class Cost(NamedTuple):
    seconds: float
    caller_cpu_seconds: float
    worker_cpu_seconds: float
    caller_mb: float
    worker_mb: float


def run_python(*arguments: object, check: bool = True) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=check)


def prepare_import(inputs: CaseInput) -> Workload:
    yield partial(run_python, "-c", "import bugforge_env")


def prepare_help(inputs: CaseInput) -> Workload:
    yield partial(run_python, "-m", "bugforge_env", "--help")


def prepare_test_run(test_format: str, inputs: CaseInput) -> Workload:
    """Yield a run of tests that the harness has not cached, so that parsing them is timed too."""
    task = inputs.task
    tests = TEST_FORMATS[test_format](extract_calls(task.tests))

    def run_reference() -> None:
        if not bugforge_env.run_tests(task.reference, tests).all_passed:
            raise SystemExit(f"a correct program failed its tests as {test_format}")

    yield run_reference


def _make_env(name: str, inputs: CaseInput, tasks: Any) -> gymnasium.Env:
    options = {"encoder": inputs.encoder} if name == "Classic" else {}
    return gymnasium.make(f"BugForge/{name}-v0", dataset=tasks, max_steps=None, **options)


def prepare_reset(name: str, inputs: CaseInput) -> Workload:
    task = bugforge_env.load_dataset("builtin")[0]
    task = replace(task, tests=f"{task.tests}\n# {inputs.directory}\n")  # so that none of its runs is cached
    with _make_env(name, inputs, [task]) as env:
        env.reset()  # starts the worker processes
        yield partial(env.reset, options={"task": inputs.task})


def prepare_steps(name: str, step_count: int, inputs: CaseInput, test_format: str = "asserts") -> Workload:
    task, rng = inputs.task, Random(inputs.seed)
    task = replace(task, tests=TEST_FORMATS[test_format](extract_calls(task.tests)))

    def run_steps() -> None:
        for step in range(step_count):
            if name == "Patch":
                action: object = format_code_block(f"{task.program.code}\nunused = {step}\n")
            else:
                action = rng.choice(env.unwrapped.action_masks().nonzero()[0])
            _, _, terminated, _, _ = env.step(action)
            if terminated:
                env.reset()

    with _make_env(name, inputs, [task]) as env:
        env.reset(seed=inputs.seed)
        yield run_steps


def prepare_vector_steps(inputs: CaseInput) -> Workload:
    rng, envs = Random(inputs.seed), gymnasium.make_vec("BugForge/Debugger-v0", 16)

    def run_steps() -> None:
        masks = first_observations["action_mask"]
        for _ in range(100 * inputs.scale):
            masks = envs.step([rng.choice(mask.nonzero()[0]) for mask in masks])[0]["action_mask"]

    first_observations = envs.reset(seed=inputs.seed)[0]
    yield run_steps
    envs.close()


def prepare_reply_scoring(inputs: CaseInput) -> Workload:
    task = inputs.task
    replies = [format_code_block(f"{task.reference}\nunused = {index}\n") for index in range(16)]
    yield partial(bugforge_env.score_replies, [task] * len(replies), replies)


def prepare_training(inputs: CaseInput) -> Workload:
    from bugforge_env.agents.dqn.config import TrainConfig
    from bugforge_env.agents.dqn.training import train

    config = TrainConfig(steps=500 * inputs.scale, seed=inputs.seed, warm_up=100, validations=1, validation_tasks=2)
    yield partial(train, config, inputs.directory / "run")


def prepare_fix(inputs: CaseInput) -> Workload:
    task = inputs.task
    yield partial(bugforge_env.fix, task.program, task.tests, max_runs=100)


def prepare_fix_command(inputs: CaseInput) -> Workload:
    task, code_path, tests_path = inputs.task, inputs.directory / "code.py", inputs.directory / "tests.py"
    code_path.write_text(task.program.code)
    tests_path.write_text(task.tests)
    yield partial(
        run_python, "-m", "bugforge_env", "fix", code_path, "--tests", tests_path, "--max-runs", 100, check=False
    )


def prepare_page_fix(inputs: CaseInput) -> Workload:
    from speed_page import open_page

    with open_page(inputs.task) as click_fix_button:
        yield click_fix_button


def prepare_project_fix(inputs: CaseInput) -> Workload:
    task = inputs.task
    (inputs.directory / "library.py").write_text(task.program.code)
    tests = "from library import *\n" + TEST_FORMATS["test functions"](extract_calls(task.tests))
    (inputs.directory / "test_library.py").write_text(tests)
    yield partial(bugforge_env.fix_project, inputs.directory, max_runs=100)


def prepare_loading(inputs: CaseInput) -> Workload:
    tasks = Random(inputs.seed).choices(bugforge_env.load_dataset("builtin"), k=5000 * inputs.scale)
    with (path := inputs.directory / "tasks.jsonl").open("w") as file:
        for index, task in enumerate(tasks):
            print(json.dumps({"id": index, "buggy_code": task.program.code, "test_code": task.tests}), file=file)
    del tasks
    yield partial(bugforge_env.load_dataset, path)


def prepare_generation(inputs: CaseInput) -> Workload:
    from bugforge_env.dataset import generate_tasks, load_programs
    from bugforge_env.harness import Harness

    with Harness() as harness:
        programs = Random(inputs.seed).sample(load_programs(harness=harness), 10 * inputs.scale)
        unique_comment = f"\n# {inputs.seed} {inputs.scale}\n"  # bypasses the edits cached in earlier repeats
        programs = [replace(program, code=program.code + unique_comment) for program in programs]
        yield partial(generate_tasks, programs, 30 * inputs.scale, inputs.seed, harness)


def prepare_evaluation(inputs: CaseInput) -> Workload:
    from bugforge_env.evaluation import evaluate

    tasks = Random(inputs.seed).sample(bugforge_env.load_dataset("builtin"), 20 * inputs.scale)
    yield partial(evaluate, "dqn", tasks, max_runs=15, out=inputs.directory / "run")


def prepare_scoring(inputs: CaseInput) -> Workload:
    task = inputs.task
    yield partial(bugforge_env.score_patch, task, f"{task.reference}\nunused = 1\n")


class Case(NamedTuple):
    prepare: Callable[[CaseInput], Workload]
    scaled_input: str = "lines and tests"
    """What `scale` multiplies, or "" if the case has only one size."""
    repeats: int = 5


OTHER_TEST_FORMATS = ("unittest", "pytest", "doctest")
CASES = {
    "import": Case(prepare_import, ""),
    "--help": Case(prepare_help, ""),
    **{f"run_tests, {test_format}": Case(partial(prepare_test_run, test_format)) for test_format in TEST_FORMATS},
    "Debugger-v0, a reset": Case(partial(prepare_reset, "Debugger")),
    "Debugger-v0, 50 steps": Case(partial(prepare_steps, "Debugger", 50)),
    **{
        f"Debugger-v0, 50 steps, {test_format}": Case(partial(prepare_steps, "Debugger", 50, test_format=test_format))
        for test_format in OTHER_TEST_FORMATS
    },
    "Classic-v0, a reset": Case(partial(prepare_reset, "Classic"), repeats=1),
    "Classic-v0, 2 steps": Case(partial(prepare_steps, "Classic", 2), repeats=1),
    "Patch-v0, a reset": Case(partial(prepare_reset, "Patch")),
    "Patch-v0, 10 steps": Case(partial(prepare_steps, "Patch", 10)),
    "make_vec of 16, 100 steps": Case(prepare_vector_steps, "steps", repeats=1),
    "score_replies, 16 replies": Case(prepare_reply_scoring, repeats=3),
    "train, 500 steps": Case(prepare_training, "steps", repeats=1),
    "fix()": Case(prepare_fix),
    "bugforge fix": Case(prepare_fix_command, repeats=3),
    "fix on the page": Case(prepare_page_fix, repeats=1),
    "fix_project()": Case(prepare_project_fix, repeats=1),
    "load 5,000 tasks": Case(prepare_loading, "tasks", repeats=1),
    "generate 30 tasks": Case(prepare_generation, "tasks"),
    "evaluate 20 tasks": Case(prepare_evaluation, "tasks", repeats=1),
    "score_patch": Case(prepare_scoring),
}


def _measure_descendants() -> tuple[float, float]:
    """Return the CPU seconds of this process's running and terminated descendants, and the running ones' MB."""
    cpu_seconds, memory_bytes = times().children_user + times().children_system, 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            cpu_seconds += sum(process.cpu_times()[:4])
            memory_bytes += process.memory_full_info().pss
    return cpu_seconds, memory_bytes / 2**20


def _measure_cost(case: Case, scale: int, seed: int, encoder: str) -> Cost:
    with (
        TemporaryDirectory() as directory,
        contextmanager(case.prepare)(CaseInput(scale, seed, Path(directory), encoder)) as workload,
    ):
        start_worker_cpu_seconds, _ = _measure_descendants()
        start_cpu_seconds, start_time = process_time(), perf_counter()
        workload()
        seconds, caller_cpu_seconds = perf_counter() - start_time, process_time() - start_cpu_seconds
        worker_cpu_seconds, worker_mb = _measure_descendants()
    caller_mb = psutil.Process().memory_info().rss / 2**20
    return Cost(seconds, caller_cpu_seconds, worker_cpu_seconds - start_worker_cpu_seconds, caller_mb, worker_mb)


def measure_case(name: str, seed: int, encoder: str) -> list[Cost]:
    """Return the mean cost of case `name` at each scale, over new inputs. Call in a new process, with empty caches."""
    case = CASES[name]
    if case.repeats > 1:
        _measure_cost(case, 1, seed + 1000, encoder)  # warm-up: imports modules and starts workers
    scales = (1, 10) if case.scaled_input else (1,)
    costs = [[_measure_cost(case, scale, seed + repeat, encoder) for scale in scales] for repeat in range(case.repeats)]
    return [
        Cost(*(sum(values) / case.repeats for values in zip(*scale_costs, strict=True)))
        for scale_costs in zip(*costs, strict=True)
    ]
