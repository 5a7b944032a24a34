"""The commands give the same results whatever a file's encoding, line endings and whitespace."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bugforge_env import load_dataset
from bugforge_env.cli import app
from bugforge_env.evaluation import load_run

CODE = """\
def fee(price, days):
    if days < 3:
        return "déjà payé"
    return price - days
"""
CASES = ["fee(20, 5) == 25", "fee(7, 3) == 10", "fee(1, 0) == 'déjà payé'"]
TESTS = {
    "asserts": "".join(f"assert {case}\n" for case in CASES),
    "unittest": "import unittest\nclass Fees(unittest.TestCase):\n"
    + "".join(f"    def test_{n}(self):\n        self.assertTrue({case})\n" for n, case in enumerate(CASES)),
    "pytest": "from shop import fee\n"
    + "".join(f"def test_{n}(monkeypatch):\n    assert {case}\n" for n, case in enumerate(CASES)),
    "doctests": "".join(">>> {}\n{}\n".format(*case.split(" == ")) for case in CASES),
}
TRANSFORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "coding line": lambda text: "# -*- coding: latin-1 -*-\n" + text,
    "tabs": lambda text: text.replace("    ", "\t"),
    "blank lines": lambda text: "\n" + re.sub(r"\n(?![\d'])", "\n \t\n\n", text) + "  ",
    "no final newline": str.rstrip,
}


WINDOWS_TRANSFORMS = ["blank lines", "CRLF", "BOM"]


def apply_transforms(text, transforms):
    for transform in transforms:
        text = TRANSFORMS[transform](text)
    return text


def encode_file(text, transforms):
    return apply_transforms(text, transforms).encode("latin-1" if "coding line" in transforms else "utf-8")


def run_command(arguments):
    result = CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("transforms", "test_style"),
    [
        *(([transform], "asserts") for transform in TRANSFORMS),
        *((["tabs", *WINDOWS_TRANSFORMS], test_style) for test_style in TESTS),
    ],
    ids=str,
)
def test_fix_changes_only_the_bug(transforms, test_style):
    Path("shop.py").write_bytes(encode_file(CODE, transforms))
    Path("test_shop.py").write_bytes(encode_file(TESTS[test_style], transforms))
    output = json.loads(
        run_command("fix shop.py --tests test_shop.py --agent heuristic --max-runs 40 --seconds 60 --json --write")
    )
    assert [test["status"] for test in output["before"]["tests"]] == ["failed", "failed", "passed"]
    assert Path("shop.py").read_bytes() == encode_file(CODE.replace("-", "+"), transforms)


def evaluate_records(name, code, tests, transforms):
    lines = "".join(json.dumps({"id": n, "buggy_code": code, "test_code": tests}) + "\n" for n in range(2))
    Path(f"{name}.jsonl").write_bytes(encode_file(lines, transforms))
    run_command(f"eval --dataset {name}.jsonl --agent heuristic --workers 1 --out {name}")
    return [(record.solved, record.test_runs) for record in load_run(name).records.values()]


def test_eval_reads_reformatted_task_files_and_code():
    code, tests = (
        apply_transforms(text, ["tabs", "coding line", *WINDOWS_TRANSFORMS]) for text in (CODE, TESTS["unittest"])
    )
    expected = evaluate_records("clean", CODE, TESTS["unittest"], [])
    assert evaluate_records("reformatted", code, tests, WINDOWS_TRANSFORMS) == expected
    assert [solved for solved, _ in expected] == [True, True]


def test_generate_writes_the_same_bugs_for_crlf_and_bom():
    def generate_tasks(directory, transforms):
        Path(directory).mkdir()
        Path(directory, "shop.py").write_bytes(encode_file(CODE.replace("-", "+"), transforms))
        Path(directory, "test_shop.py").write_bytes(encode_file(TESTS["asserts"], transforms))
        run_command(f"generate --programs {directory} --out {directory}.jsonl --target 3")
        return load_dataset(f"{directory}.jsonl").tasks

    assert generate_tasks("reformatted", ["CRLF", "BOM"]) == generate_tasks("clean", [])
