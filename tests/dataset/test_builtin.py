import json

import pytest

from bugforge_env.dataset import SPLITS, check_reference, check_starting_code, compute_distribution, load_dataset
from bugforge_env.dataset.program_files import read_programs
from bugforge_env.dataset.registry import BUILTIN_DIRECTORY
from bugforge_env.fix_actions import CLASSIC
from bugforge_env.validation.budgets import ENDLESS_LOOP_BUDGET


@pytest.fixture(scope="module")
def programs():
    return read_programs(BUILTIN_DIRECTORY / "programs")


@pytest.fixture(scope="module")
def tasks():
    return load_dataset("builtin")


def test_every_builtin_program_passes_and_every_builtin_bug_fails(programs, tasks, harness):
    assert len(programs) >= 120
    program_by_name = {program.name: program for program in programs}
    reference_work = {
        program.name: check_reference(program.to_task(program.name, program.code), harness) for program in programs
    }
    for task in tasks:
        assert task == program_by_name[task.problem].to_task(task.id, task.program.code, task.bug_types)
        check_starting_code(task, harness, ENDLESS_LOOP_BUDGET.make_limits(reference_work[task.problem]))


@pytest.mark.parametrize("split", SPLITS)
def test_every_split_has_every_classic_bug_type(split):
    assert set(CLASSIC) <= {name for task in load_dataset("builtin", split) for name in task.bug_types}


def test_index_matches_the_distribution_of_the_builtin_tasks(programs, tasks):
    index = json.loads((BUILTIN_DIRECTORY / "bugs.index.json").read_text())
    assert index["tasks"] == len(tasks) == 600
    assert compute_distribution(tasks, programs).items() <= index.items()
