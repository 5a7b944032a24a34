"""Synthetic records in the published formats of PDB, LiveCodeBench and BigCodeBench."""

import base64
import json
import pickle
import zlib

import pytest

from bugforge_env.dataset.pdb.bug_records import serialize_edits
from bugforge_env.dataset.pdb.edits import compute_line_edits, group_into_blocks
from bugforge_env.harness import Harness

SPREAD = """\
class Solution:
    def spread(self, nums: List[int]) -> List[int]:
        low = inf
        high = -inf
        for n in nums:
            low = min(low, n)
        for n in nums:
            high = max(high, n)
        return low, high"""
SHOUT = "import string\ndef task_func(text):\n    text = text.strip(string.punctuation)\n    return text.upper()"
SHOUT_TESTS = """\
import unittest
class TestCases(unittest.TestCase):
    def test_plain(self):
        self.assertEqual(task_func("a"), "A")
    def test_marks(self):
        self.assertEqual(task_func("b!"), "B")
"""


class PdbData:
    """Bug and test records for one LiveCodeBench and one BigCodeBench problem, in memory and on disk.

    `bug_paths` and `test_paths` list the LiveCodeBench file first.
    """

    def __init__(self, directory):
        self._directory = directory
        self.livecodebench_bugs = [
            self.make_bug_record("7_0", SPREAD, SPREAD.replace("min(", "max(")),
            self.make_bug_record("7_1", SPREAD, SPREAD.replace("low = inf", "low = 0").replace("max(", "min(")),
        ]
        self.bigcodebench_bugs = [
            self.make_bug_record("BigCodeBench/1_0", SHOUT, SHOUT.replace("strip", "lstrip").replace("upper", "lower"))
        ]
        private_cases = [("[5]", "[5, 5]"), (str([4] * 600), "[4, 4]")]
        self.livecodebench_tests = [self.make_test_record("7", [("[3, 1, 2]", "[1, 3]")], private_cases, "spread")]
        self.bigcodebench_tests = [{"task_id": "BigCodeBench/1", "test": SHOUT_TESTS, "libs": "['string']"}]
        self.bug_paths = [
            self.write_records("lcb.json", self.livecodebench_bugs),
            self.write_records("bcb.json", self.bigcodebench_bugs),
        ]
        self.test_paths = [
            self.write_records("lcb.jsonl", self.livecodebench_tests),
            self.write_records("bcb.jsonl", self.bigcodebench_tests),
        ]

    def write_records(self, name, records):
        path = self._directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_jsonl = path.suffix == ".jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records) if is_jsonl else json.dumps(records))
        return path

    def make_bug_record(self, task_id, correct_code, buggy_code):
        edits = compute_line_edits(buggy_code, correct_code)
        return {
            "task_id": task_id,
            "gt_solution": correct_code,
            "task_prompt": "Do it.",
            "bug_count": len(group_into_blocks(edits)),
            "gt_diff": serialize_edits(edits),
            "buggy_code": buggy_code,
            "source_model": "synthetic",
        }

    def make_test_record(self, question_id, public_cases, private_cases=(), method=None):
        """Return a LiveCodeBench record. Each case is (input, output); without `method`, the input is stdin."""

        def serialize_cases(cases):
            test_type = "functional" if method else "stdin"
            return json.dumps([{"input": case[0], "output": case[1], "testtype": test_type} for case in cases])

        return {
            "question_id": question_id,
            "public_test_cases": serialize_cases(public_cases),
            "private_test_cases": self.pack_value(serialize_cases(private_cases)),
            "metadata": json.dumps({"func_name": method} if method else {}),
        }

    def pack_value(self, value):
        return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


@pytest.fixture(scope="session")
def harness():
    with Harness() as harness:
        yield harness


@pytest.fixture
def pdb_data(tmp_path):
    return PdbData(tmp_path)


@pytest.fixture(scope="session")
def run_command():
    from typer.testing import CliRunner

    from bugforge_env.cli import app

    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
