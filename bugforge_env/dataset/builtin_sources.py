"""Registers the datasets that ship with BugForge."""

from bugforge_env import discovery
from bugforge_env.dataset import finding, pdb, robustness, tdd, test_writing
from bugforge_env.dataset.registry import (
    BUILTIN,
    BUILTIN_DIRECTORY,
    DatasetSource,
    make_task_file_loader,
    register_dataset,
)

_load_builtin_tasks = make_task_file_loader(BUILTIN_DIRECTORY / "bugs.jsonl.gz")

for _source in (
    DatasetSource(BUILTIN, _load_builtin_tasks, "Bugs injected into BugForge's own programs", "MIT"),
    DatasetSource(pdb.PDB, pdb.load_pdb_tasks, "The Precise Debugging Benchmark", "MIT"),
    DatasetSource(tdd.BUILTIN_TDD, tdd.make_loader(tdd.BUILTIN_TDD), "BugForge's own programs, test-first", "MIT"),
    *(
        DatasetSource(name, tdd.make_loader(name), "A stub and tests", licence)
        for name, licence in tdd.LICENCES.items()
    ),
    DatasetSource(
        test_writing.WRITE_TEST,
        test_writing.load_test_writing_tasks,
        "Write a test that exposes a bug",
        "that of the bugs",
    ),
    DatasetSource(
        finding.FIND_INPUT,
        finding.load_input_finding_tasks,
        "Find a failing input, then fix the bug",
        "that of the bugs",
    ),
    DatasetSource(discovery.DISCOVERY_DATASET, discovery.load_tasks, "Find an unreported bug in a web app", "MIT"),
    DatasetSource(robustness.LLMEVAL, robustness.load_llmeval, "HumanEval and MBPP with faulty descriptions"),
    DatasetSource(robustness.HUMANEVALCOMM, robustness.load_humanevalcomm, "HumanEval with faulty descriptions"),
):
    register_dataset(_source)
