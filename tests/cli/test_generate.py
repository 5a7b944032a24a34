import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from bugforge_env.cli import app
from bugforge_env.dataset import load_dataset, split_of
from bugforge_env.errors import InputError


def run_generate(*arguments):
    return CliRunner().invoke(app, ["generate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def program_directory(tmp_path):
    directory = tmp_path / "programs"
    directory.mkdir()
    for name, expected in (("area", 6), ("[red]", 7)):
        (directory / f"{name}.py").write_text("def area(a, b):\n    return a * b\n")
        (directory / f"test_{name}.py").write_text(f"assert area(2, 3) == {expected}\n")
    return directory


def test_equal_seeds_give_equal_bytes_in_any_process(tmp_path):
    def generate_file(seed, hash_seed):
        out = tmp_path / f"{seed}-{hash_seed}.jsonl.gz"
        command = [
            sys.executable,
            "-m",
            "bugforge_env",
            "generate",
            "--target=20",
            f"--seed={seed}",
            "--split=test",
            f"--out={out}",
        ]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": str(hash_seed)})
        return out

    assert (
        generate_file(1, 1).read_bytes()
        == generate_file(1, 2).read_bytes()
        != (other_seed_path := generate_file(2, 1)).read_bytes()
    )
    assert {split_of(task.problem) for task in load_dataset(other_seed_path)} == {"test"}


def test_custom_programs_produce_an_index_and_report_exclusions(program_directory, tmp_path):
    out = tmp_path / "new" / "bugs.jsonl"
    result = run_generate("--programs", program_directory, "--target", 4, "--max-bugs", 1, "--out", out)
    assert "excluded [red]: the correct code fails" in result.stderr
    assert "Wrote 4 tasks" in result.stdout
    assert len(load_dataset(out.parent)) == 4
    index = json.loads(out.with_name("bugs.index.json").read_text())
    assert (index["bug_count"], index["category"]) == ({"1": 4}, {"programs": 4})


def test_unreachable_target_leaves_the_output_file_unchanged(program_directory, tmp_path):
    out = tmp_path / "bugs.jsonl"
    out.write_text("earlier")
    with pytest.raises(InputError, match=r"found only \d+ distinct bugs in 1 program"):
        run_generate("--programs", program_directory, "--target", 500, "--out", out)
    assert out.read_text() == "earlier"


def test_output_name_must_end_in_jsonl(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.jsonl"):
        run_generate("--out", tmp_path / "bugs.csv")
