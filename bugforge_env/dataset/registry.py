"""The dataset registry: resolves a name or a path to its tasks. `builtin_sources` registers the built-in names."""

import hashlib
import inspect
import os
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import overload

from bugforge_env import discovery
from bugforge_env.dataset.splits import filter_by_split
from bugforge_env.errors import InputError
from bugforge_env.task import Task

BUILTIN = "builtin"
BUILTIN_DIRECTORY = Path(__file__).with_name(BUILTIN)
_PLUGIN_GROUP = "bugforge.datasets"
_UNKNOWN_LICENCE = "not stated"


@dataclass(frozen=True)
class Dataset(Sequence[Task]):
    """A sequence of tasks with the name, version and licence of their source."""

    name: str
    version: str
    licence: str
    tasks: tuple[Task, ...] = field(repr=False)

    @overload
    def __getitem__(self, index: int) -> Task: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: int | slice) -> Task | Dataset:
        return replace(self, tasks=self.tasks[index]) if isinstance(index, slice) else self.tasks[index]

    def __iter__(self) -> Iterator[Task]:
        return iter(self.tasks)

    def __len__(self) -> int:
        return len(self.tasks)


@dataclass(frozen=True, slots=True)
class DatasetSource:
    """A registry entry. `load` is called with the options that are passed to `load_dataset`."""

    name: str
    load: Callable[..., Iterable[Task]]
    description: str = ""
    licence: str = _UNKNOWN_LICENCE
    version: str | None = None
    """If None, the version is a digest of the tasks, which changes if and only if they do."""


_REGISTERED: dict[str, DatasetSource] = {}


def register_dataset(source: DatasetSource) -> None:
    """Make `source` available to `load_dataset` under `source.name`.

    Raises:
        InputError: If that name is already registered.
    """
    if source.name in _REGISTERED:
        raise InputError(f"a dataset named {source.name!r} is already registered")
    _REGISTERED[source.name] = source


def get_dataset_sources() -> dict[str, DatasetSource]:
    """Return by name the registered sources and the `bugforge.datasets` entry points of installed packages."""
    from importlib.metadata import entry_points  # slow to import

    plugin_sources: list[DatasetSource] = [entry_point.load() for entry_point in entry_points(group=_PLUGIN_GROUP)]
    return {source.name: source for source in plugin_sources} | _REGISTERED


def load_dataset(source: str | os.PathLike[str], split: str | None = None, **options: object) -> Dataset:
    """Return the tasks of `source`.

    Args:
        source: A registered name, a task file, or a directory of task files.
        split: "train", "validation" or "test". None selects all tasks.
        **options: Passed to the dataset's loader.

    Raises:
        InputError: If `source`, `split` or an option is unknown, or a file is malformed.
    """
    resolved = _resolve_source(source)
    try:
        inspect.signature(resolved.load, annotation_format=Format.FORWARDREF).bind(**options)
    except TypeError as error:
        raise InputError(f"dataset {resolved.name}: {error}") from None
    tasks = [task if task.problem else replace(task, problem=task.id) for task in resolved.load(**options)]
    version = resolved.version or compute_dataset_digest(tasks)
    return Dataset(resolved.name, version, resolved.licence, tuple(filter_by_split(tasks, split)))


def locate_dataset(source: str | os.PathLike[str]) -> str:
    """Return `source` as a name or an absolute path, which does not depend on the working directory."""
    is_name = isinstance(source, str) and (not source or source in get_dataset_sources())
    return os.fspath(source) if is_name or not Path(source).exists() else str(Path(source).resolve())


def compute_dataset_digest(tasks: Sequence[Task]) -> str:
    """Return a digest of `repr(list(tasks))`. Run directories store it, so it must not change.

    The text is hashed incrementally, since building it would double the memory use.
    """
    digest = hashlib.sha256(b"[")
    for index, task in enumerate(tasks):
        digest.update(f"{', ' * bool(index)}{task!r}".encode())
    digest.update(b"]")
    return digest.hexdigest()[:12]


def _resolve_source(source: str | os.PathLike[str]) -> DatasetSource:
    if isinstance(source, str) and source in _REGISTERED:
        return _REGISTERED[source]
    path = Path(source)
    if source and discovery.find_task_files(path):
        return DatasetSource(path.resolve().name, partial(discovery.load_tasks, path))
    if source and path.exists():
        return DatasetSource(path.resolve().name, make_task_file_loader(path))
    sources = get_dataset_sources()
    if isinstance(source, str) and source in sources:
        return sources[source]
    raise InputError(
        f"{os.fspath(source)!r} is neither a file, a directory nor a dataset ({', '.join(sorted(sources))})"
    )


def make_task_file_loader(path: Path) -> Callable[..., list[Task]]:
    """Return a `DatasetSource.load` function for the task file or directory `path`."""

    def load_tasks(python: str | None = None) -> list[Task]:
        from bugforge_env.dataset.task_files import read_tasks  # pydantic is slow to import

        return read_tasks(path, python)

    return load_tasks
