"""Loads tasks and correct programs from files and registered sources, and generates tasks by injecting bugs."""

from bugforge_env.dataset import builtin_sources  # noqa: F401 (importing it registers the built-in datasets)
from bugforge_env.dataset.duplicates import without_duplicates
from bugforge_env.dataset.generation.injection import inject
from bugforge_env.dataset.generation.output import compute_distribution, write_generated_tasks
from bugforge_env.dataset.generation.program_tasks import generate_tasks
from bugforge_env.dataset.hidden_tests import add_hidden_tests
from bugforge_env.dataset.program_loading import load_programs
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.dataset.registry import Dataset, DatasetSource, get_dataset_sources, load_dataset, register_dataset
from bugforge_env.dataset.splits import SPLITS, filter_by_split, split_of
from bugforge_env.dataset.validity import check_reference, check_starting_code, check_task

__all__ = [
    "SPLITS",
    "CorrectProgram",
    "Dataset",
    "DatasetSource",
    "add_hidden_tests",
    "check_reference",
    "check_starting_code",
    "check_task",
    "compute_distribution",
    "filter_by_split",
    "generate_tasks",
    "get_dataset_sources",
    "inject",
    "load_dataset",
    "load_programs",
    "register_dataset",
    "split_of",
    "without_duplicates",
    "write_generated_tasks",
]
