"""Test-first tasks: a stub and tests, from HumanEval, MBPP, their EvalPlus versions and the built-in programs."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from bugforge_env.dataset.tdd.names import BUILTIN_TDD, LICENCES
from bugforge_env.task import Task

if TYPE_CHECKING:
    from bugforge_env.dataset.record_files import Paths

__all__ = ["BUILTIN_TDD", "LICENCES", "make_loader"]


def make_loader(name: str) -> Callable[..., list[Task]]:
    """Return the loader of the dataset `name`. Its parameters are the options of `load_dataset`."""

    def load_tasks(
        path: Paths | None = None, description: bool = True, one_at_a_time: bool = False, visible: int | None = None
    ) -> list[Task]:
        from bugforge_env.dataset.tdd.loading import TddOptions, load_tdd_tasks  # pydantic is slow to import

        return load_tdd_tasks(
            name, path, TddOptions(description=description, one_at_a_time=one_at_a_time, visible=visible)
        )

    return load_tasks
