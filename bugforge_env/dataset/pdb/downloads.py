"""The Hugging Face repositories of PDB and of its source benchmarks."""

from collections.abc import Collection
from pathlib import Path

from bugforge_env.dataset.hub import download_files
from bugforge_env.errors import InputError

DEFAULT_SUBSET = "single"
SUBSETS = {
    "single": "Precise-Debugging-Benchmarking/PDB-Single",
    "single-full": "Precise-Debugging-Benchmarking/PDB-Single-Full",
    "multi": "Precise-Debugging-Benchmarking/PDB-Multi",
}


def download_bugs(subset: str) -> list[Path]:
    if subset not in SUBSETS:
        raise InputError(f"unknown subset {subset!r}: choose from {', '.join(SUBSETS)}")
    return download_files(SUBSETS[subset], "data/test-*.parquet")


def download_tests(problems: Collection[str]) -> list[Path]:
    """Download the tests of only the benchmarks that `problems` belong to: LiveCodeBench is several gigabytes."""
    sources = {
        ("bigcode/bigcodebench", "data/v0.1.4-*.parquet")
        if problem.startswith("BigCodeBench/")
        else ("livecodebench/code_generation_lite", "test*.jsonl")
        for problem in problems
    }
    return [file for source in sorted(sources) for file in download_files(*source)]
