import base64
import json
import zlib
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from bugforge_env import load_dataset, run_tests, score_patch
from bugforge_env.dataset import check_task
from bugforge_env.dataset.pdb import livecodebench, packed_text
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.scoring import Scores


def load_single_task(pdb_data, record, code="pass", **options):
    path = pdb_data.write_records(
        "one.json", [pdb_data.make_bug_record(f"{record['question_id']}_0", code, code + "\nbroken")]
    )
    return load_dataset("pdb", path=path, tests=pdb_data.write_records("one.jsonl", [record]), **options)[0]


def test_reference_scores_one_and_unchanged_code_scores_zero(pdb_data, harness):
    tasks = load_dataset("pdb", path=pdb_data.bug_paths, tests=pdb_data.test_paths)
    assert [(task.id, task.problem) for task in tasks] == [
        ("7_0", "7"),
        ("7_1", "7"),
        ("BigCodeBench/1_0", "BigCodeBench/1"),
    ]
    for task, record in zip(tasks, pdb_data.livecodebench_bugs + pdb_data.bigcodebench_bugs, strict=True):
        check_task(task, harness)
        assert task.program.code == record["buggy_code"]
        assert score_patch(task, task.reference, harness=harness) == Scores(1, 1, 1, 1)
        assert score_patch(task, task.program.code, harness=harness) == Scores(0, 0, 0, 0)


@pytest.mark.parametrize(("hide_private", "totals"), [(False, [2, 1]), (True, [1, 2])])
def test_each_case_is_a_test_and_long_private_ones_are_hidden(pdb_data, hide_private, totals):
    task = load_dataset("pdb", path=pdb_data.bug_paths, tests=pdb_data.test_paths, hide_private=hide_private)[0]
    assert [run_tests(task.reference, tests).passed for tests in (task.tests, task.hidden_tests)] == totals


def test_prelude_provides_imports_and_recursion_limit_without_shifting_lines(pdb_data):
    tests = load_single_task(
        pdb_data, pdb_data.make_test_record("9", [("20000\nnull", "[20000, 2, true]")], method="check")
    ).tests
    code = "class Solution:\n  def check(self, n, _):\n    deep = lambda n: n and 1 + deep(n - 1)\n    return [deep(n), pow(2, 3, 3), bool(deque([math.pi]))]"  # fmt: skip
    assert run_tests(code, tests).all_passed
    assert run_tests(code.replace("math.pi", "1 / 0"), tests).error_line == 4
    assert run_tests("from __future__ import annotations\n" + code, tests).all_passed
    assert not run_tests(code, "assert Solution().check(1, 0)").all_passed


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        ("print(sum(map(int, input().split())))", 2),
        ("def main():\n    print(sum(map(int, stdin.read().split())))\nif __name__ == '__main__':\n    main()", 2),
        ("print(sum(map(int, open(0).read().split())), '\\n')\nexit()\nprint('no')", 2),
        ("import os\nos.write(1, b'%d' % sum(map(int, sys.stdin.buffer.read().split())))", 2),
        ("out = open(1, 'w')\nout.write(str(float(sum(map(int, input().split())))))", 2),
        ("import threading\nthreading.Thread(target=lambda: print(sum(map(int, input().split())))).start()", 2),
        ("seen = globals().get('seen', 0) + 1\nprint(seen * sum(map(int, input().split())))", 2),
        ("print(3)", 1),
        ("print(3)\nprint(3)", 0),
        ("input(); input()", 0),
        ("exit()", 0),
        ("print(", 0),
    ],
)
def test_stdin_cases_run_the_code_as_a_script(pdb_data, script, passed):
    tests = load_single_task(
        pdb_data, pdb_data.make_test_record("abc1_a", [("1 2\n", "3\n")], [("4 5 6\n", "15\n")])
    ).tests
    report = run_tests(script, tests)
    assert (report.passed, report.total) == (passed, 2), report


def test_script_outcomes_have_values_coverage_and_error_line(pdb_data):
    tests = load_single_task(pdb_data, pdb_data.make_test_record("abc1_a", [("1\n", "2\n"), ("0\n", "0\n")])).tests
    failed, raised = run_tests("n = int(input())\nprint(1 // n)", tests, coverage=True).outcomes
    assert (failed.expected, failed.actual, failed.lines) == ("'2\\n'", "'1\\n'", {1, 2})
    assert (raised.status, raised.line) == ("error", 2)


def test_cases_over_the_suite_size_limit_are_omitted_with_a_warning(pdb_data, monkeypatch, caplog):
    monkeypatch.setattr(livecodebench, "_MAX_TOTAL_CASE_CHARS", 100)
    task = load_single_task(pdb_data, pdb_data.make_test_record("9", [("1", "1"), ("2" * 200, "2")], method="f"))
    assert "222" not in task.tests and "omitted the 1 longest" in caplog.text


def test_task_with_a_defect_raises_an_error_with_the_cause(pdb_data, harness):
    code = "def task_func(text):\n    import no_such_library.part\n"
    records = [
        pdb_data.make_bug_record("BigCodeBench/1_5", code, "x"),
        pdb_data.make_bug_record("8_0", "x", "y"),
        pdb_data.make_bug_record("w_0", "x", "y") | {"repo": "a__b.1"},
    ]
    tasks = load_dataset("pdb", path=pdb_data.write_records("defective.json", records), tests=pdb_data.test_paths)
    for task, cause in zip(tasks, ["not installed: no_such_library", "no tests for its source", "a__b.1"], strict=True):
        with pytest.raises(InvalidTaskError, match=cause):
            check_task(task, harness)
        with pytest.raises(InvalidTaskError, match=cause):
            score_patch(task, task.reference, harness=harness)


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickle_in_private_cases_is_not_executed(pdb_data, tmp_path):
    with pytest.raises(InputError, match=r"private_test_cases: .*never run"):
        load_single_task(
            pdb_data,
            pdb_data.livecodebench_tests[0]
            | {"private_test_cases": pdb_data.pack_value(TouchOnUnpickle(tmp_path / "ran"))},
        )
    assert not (tmp_path / "ran").exists()


def test_private_cases_over_the_decompression_limit_are_rejected(pdb_data, monkeypatch):
    monkeypatch.setattr(packed_text, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MB"):
        load_single_task(
            pdb_data, pdb_data.livecodebench_tests[0] | {"private_test_cases": pdb_data.pack_value(" " * (2 << 20))}
        )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"private_test_cases": "not packed!"}, "neither a JSON list nor compressed"),
        ({"private_test_cases": base64.b64encode(zlib.compress(b"abc" * 9)[:-5]).decode()}, "truncated"),
        ({"private_test_cases": base64.b64encode(zlib.compress(b"")).decode()}, "no pickled string"),
        ({"public_test_cases": '[{"input": "1"'}, "public_test_cases: .*not JSON"),
        ({"public_test_cases": '[{"input": "1 +", "output": "1", "testtype": "functional"}]'}, "functional case"),
        (
            {"public_test_cases": '[{"input": "", "output": "", "testtype": "stdin"}]'},
            "(?<=line 1): functional and stdin cases are mixed",
        ),
        ({"metadata": '{"func_name": "f(); g"}'}, "func_name"),
    ],
)
def test_malformed_cases_raise_an_error_with_location_and_cause(pdb_data, changes, cause):
    with pytest.raises(InputError, match=f"one.jsonl, line 1.*{cause}"):
        load_single_task(pdb_data, pdb_data.livecodebench_tests[0] | changes)


def test_malformed_files_raise_a_one_line_error_with_the_cause(pdb_data, tmp_path):
    def write_truncated_copy(path, name):
        (tmp_path / name).write_bytes(path.read_bytes()[:-30])
        return tmp_path / name

    out_of_range_record = pdb_data.livecodebench_bugs[0] | {"gt_diff": {"99": {"type": "Delete"}}}
    for path, tests, cause in [
        (
            write_truncated_copy(pdb_data.bug_paths[0], "truncated.json"),
            pdb_data.test_paths,
            "truncated.json.*ends in the middle",
        ),
        (
            pdb_data.bug_paths,
            write_truncated_copy(pdb_data.test_paths[0], "truncated.jsonl"),
            "truncated.jsonl.*ends in the middle",
        ),
        (write_truncated_copy(pdb_data.bug_paths[0], "truncated.parquet"), pdb_data.test_paths, "not a Parquet file"),
        (pdb_data.test_paths[1], pdb_data.test_paths, "buggy_code: is missing"),
        (pdb_data.bug_paths, pdb_data.bug_paths, "not a record of tests"),
        (pdb_data.bug_paths[0], pdb_data.test_paths[1], "hold none of the records' source problems"),
        (pdb_data.write_records("twice.json", pdb_data.livecodebench_bugs * 2), pdb_data.test_paths, "already used"),
        (pdb_data.write_records("out_of_range.json", [out_of_range_record]), pdb_data.test_paths, "past the end"),
        (tmp_path / "absent.json", pdb_data.test_paths, "no such file"),
    ]:
        with pytest.raises(InputError, match=cause) as error:
            load_dataset("pdb", path=path, tests=tests)
        assert "\n" not in str(error.value)


def test_omitted_paths_are_downloaded_from_the_hub(pdb_data, tmp_path, monkeypatch):
    def write_parquet(name, records):
        (tmp_path / name).parent.mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / name)

    rows = [
        record | {"gt_diff": json.dumps(record["gt_diff"])}
        for record in pdb_data.livecodebench_bugs + pdb_data.bigcodebench_bugs
    ]
    write_parquet("Precise-Debugging-Benchmarking/PDB-Multi/data/test-00000-of-00001.parquet", rows)
    write_parquet(
        "Precise-Debugging-Benchmarking/PDB-Single/data/test-00000-of-00001.parquet", pdb_data.bigcodebench_bugs
    )
    write_parquet("bigcode/bigcodebench/data/v0.1.4-00000-of-00001.parquet", pdb_data.bigcodebench_tests)
    pdb_data.write_records("livecodebench/code_generation_lite/test2.jsonl", pdb_data.livecodebench_tests)
    requested_repositories = []

    def snapshot_download(repository, *, repo_type, allow_patterns):
        requested_repositories.append(repository)
        if not (tmp_path / repository).exists():
            raise OSError("no connection\nand more")
        return str(tmp_path / repository)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    local_tasks = load_dataset("pdb", path=pdb_data.bug_paths, tests=pdb_data.test_paths)
    assert list(load_dataset("pdb")) == [local_tasks[2]]
    assert not any("livecodebench" in repository for repository in requested_repositories)
    assert list(load_dataset("pdb", subset="multi")) == list(local_tasks)
    with pytest.raises(InputError, match=r"cannot download .*Full \(no connection\)"):
        load_dataset("pdb", subset="single-full")
