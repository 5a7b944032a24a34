"""Loads problems as test-first tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bugforge_env.dataset.definitions import unparse_statements
from bugforge_env.dataset.hub import download_files
from bugforge_env.dataset.program_files import read_programs
from bugforge_env.dataset.record_files import Paths, read_record_files
from bugforge_env.dataset.records import check_unique
from bugforge_env.dataset.registry import BUILTIN_DIRECTORY
from bugforge_env.dataset.tdd.names import BUILTIN_TDD
from bugforge_env.dataset.tdd.problems import RECORD_FORMATS, TddProblem, locate_errors, make_program_problem
from bugforge_env.dataset.tdd.suites import list_suite_prefixes
from bugforge_env.errors import InputError
from bugforge_env.task import Goal, Program, Task

HUB_FILES = {
    "humaneval": ("openai/openai_humaneval", "openai_humaneval/test-*.parquet"),
    "humaneval+": ("evalplus/humanevalplus", "data/test-*.parquet"),
    "mbpp": ("google-research-datasets/mbpp", "full/*.parquet"),
    "mbpp+": ("evalplus/mbppplus", "data/test-*.parquet"),
}
_DEFAULT_VISIBLE_COUNT = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class TddOptions:
    """The user's options for a test-first dataset. An invalid value raises InputError."""

    description: bool
    """Whether the agent sees the description."""
    one_at_a_time: bool
    """Whether each test is revealed only when the earlier ones pass."""
    visible: int | None
    """The maximum number of visible tests, or None for the dataset's default."""

    def __post_init__(self) -> None:
        for option, value in (("description", self.description), ("one_at_a_time", self.one_at_a_time)):
            if not isinstance(value, bool):
                raise InputError(f"{option} must be true or false, not {value!r}")
        if self.visible is not None and (type(self.visible) is not int or self.visible < 1):
            raise InputError(f"visible must be a positive integer, not {self.visible!r}")


def load_tdd_tasks(name: str, path: Paths | None, options: TddOptions) -> list[Task]:
    """Load the dataset `name` from `path`. If `path` is None, download it or use the built-in programs."""
    if name == BUILTIN_TDD:
        return [_make_task(problem, options) for problem in _read_program_problems(path)]
    options = replace(options, visible=options.visible or _DEFAULT_VISIBLE_COUNT)
    tasks, locations = [], []
    for record in read_record_files(download_files(*HUB_FILES[name]) if path is None else path):
        model = record.parse_as(RECORD_FORMATS[name].model_type)
        with locate_errors(record):
            tasks.append(_make_task(RECORD_FORMATS[name].make_problem(model), options))
        locations.append((tasks[-1].id, record.location))
    check_unique("task_id", locations)
    return tasks


def _read_program_problems(path: Paths | None) -> Iterator[TddProblem]:
    if path is not None and not isinstance(path, str | Path):
        raise InputError("path must be one file or directory of correct programs")
    for program in read_programs(Path(path or BUILTIN_DIRECTORY / "programs")):
        try:
            yield make_program_problem(program)
        except SyntaxError as error:
            raise InputError(f"{program.name}: the code or the tests do not parse ({error.msg})") from None


def _make_task(problem: TddProblem, options: TddOptions) -> Task:
    stages = list_suite_prefixes(problem.tests)
    if problem.hidden_tests is None:
        stages = stages[:-1] or stages  # the last test is held out
    stages = stages[: options.visible]
    return Task(
        id=problem.name,
        program=Program(problem.stub),
        tests=stages[-1],
        hidden_tests=problem.hidden_tests or unparse_statements(problem.tests),
        hidden_screen=problem.hidden_screen,
        reference=problem.reference,
        description=problem.description if options.description else "",
        problem=problem.name,
        goal=Goal.IMPLEMENT,
        stages=tuple(stages[:-1]) if options.one_at_a_time else (),
    )
