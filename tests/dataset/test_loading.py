import gzip
import json
import subprocess
import sys

import pytest

from bugforge_env.dataset import SPLITS, DatasetSource, load_dataset, register_dataset, registry, split_of
from bugforge_env.dataset.task_files import write_tasks
from bugforge_env.errors import InputError
from bugforge_env.task import Program, Task


def make_record(task_id="a", **fields):
    return {"id": task_id, "buggy_code": "def f():\n    return 'é'\n", "test_code": "assert f() == 1", **fields}


def format_jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


TWO_RECORDS = format_jsonl(make_record("a"), make_record("b"))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.jsonl", TWO_RECORDS.encode()),
        ("list.json", json.dumps([make_record("a"), make_record("b")], indent=2).encode()),
        ("WINDOWS.JSONL", TWO_RECORDS.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("powershell.jsonl", TWO_RECORDS.encode("utf-16")),
        ("packed.jsonl.GZ", gzip.compress(TWO_RECORDS.encode())),
    ],
)
def test_every_layout_and_encoding_gives_the_same_tasks(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    for source in (tmp_path / name, str(tmp_path)):
        tasks = load_dataset(source)
        assert [(task.id, task.program.code) for task in tasks] == [
            (task_id, make_record()["buggy_code"]) for task_id in "ab"
        ]


def test_directory_is_read_recursively_without_indexes_and_hidden_files(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "b.json").write_text(json.dumps(make_record("b"), indent=2))
    (tmp_path / "a.json").write_text(json.dumps(make_record("a")))
    for ignored in ("index.json", "a.index.json", "._a.json", "notes.txt"):
        (tmp_path / ignored).write_text("{}")
    assert [task.id for task in load_dataset(tmp_path)] == ["a", "b"]


def test_optional_fields_are_read_under_either_key(tmp_path):
    path = tmp_path / "bugs.jsonl"
    text = format_jsonl(
        make_record(7, hidden_test_code="", correct_code=None),
        make_record("b", problem="p", bug_type_name="typo", correct_code="x = 1\r\n", hidden_test_code="assert x"),
        make_record("c", function_name="f", bug_type_names=["one", "two"], bug_types=[4, 5], verified={}),
    )
    path.write_text(text, encoding="utf-8")
    assert [
        (task.id, task.problem, task.bug_types, task.reference, task.hidden_tests) for task in load_dataset(path)
    ] == [
        ("7", "7", (), None, None),
        ("b", "p", ("typo",), "x = 1\n", "assert x"),
        ("c", "f", ("one", "two"), None, None),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (format_jsonl(make_record(), {"id": "b", "test_code": "assert 1"}), "line 2, field buggy_code: is missing"),
        ("\n\n" + format_jsonl(make_record(test_code=5)), "line 3, field test_code: .*string"),
        (format_jsonl(make_record(test_code=" ")), "line 1, field test_code: is empty"),
        (format_jsonl(make_record(buggy_code="\0")), "line 1, field buggy_code: .*binary data"),
        (json.dumps([make_record(), make_record("b", bug_type_names=[1])], indent=1), "line 7, field bug_type_names.0"),
        (format_jsonl(make_record(), make_record()), "line 2, field id: 'a' is already used at .*line 1"),
        (format_jsonl({"format_version": 3}), "line 1, field format_version: version 3 is newer"),
        (TWO_RECORDS[:-9], "line 2, column .*ends in the middle of a record"),
        (TWO_RECORDS + "id,code\n", "line 3, column 1: not JSON"),
        ('{"a": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
        ('{"a": ' + "1" * 5000 + "}", "a number too long"),
        ("[" * 100_000, "line 1, column 2: a record must be a JSON object"),
        (TWO_RECORDS + '{"id" 1}', "line 3, column 7: not JSON .Expecting ':' delimiter"),
        (f"[{TWO_RECORDS}]", "line 2, column 1: not JSON .*',' delimiter"),
        (TWO_RECORDS + '"unterminated', "line 3, column 1: a record must be a JSON object"),
        (TWO_RECORDS + "3\n", "line 3, column 1: a record must be a JSON object"),
        (" \n", "holds no record"),
        ("[]", "holds no record"),
        (TWO_RECORDS.encode("latin-1"), "line 1: not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_task_file_raises_a_one_line_error_with_its_location(tmp_path, data, message):
    path = tmp_path / "bugs.jsonl"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with pytest.raises(InputError, match=f"bugs.jsonl.*{message}") as error:
        load_dataset(path)
    assert "\n" not in str(error.value)


def test_empty_unknown_or_truncated_source_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="holds no file"):
        load_dataset(tmp_path)
    for source in ("biultin", ""):
        with pytest.raises(InputError, match=r"neither a file, a directory nor a dataset \(builtin"):
            load_dataset(source)
    (tmp_path / "truncated.jsonl.gz").write_bytes(gzip.compress(TWO_RECORDS.encode())[:-12])
    with pytest.raises(InputError, match="truncated gzip"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["bugs.jsonl", "bugs.jsonl.gz"])
def test_written_tasks_round_trip(tmp_path, name):
    task = Task("a", Program("x = 'é'\n"), "assert x", "assert x == 1", "x = 1\n", "Sets x.", "p", ("one", "two"))
    write_tasks(tmp_path / name, [task])
    assert list(load_dataset(tmp_path / name)) == [task]


def test_splits_partition_problems_and_are_stable(tmp_path):
    path = tmp_path / "bugs.jsonl"
    path.write_text(format_jsonl(*(make_record(n, problem=f"p{n % 50}") for n in range(100))), encoding="utf-8")
    problems = [{task.problem for task in load_dataset(path, split)} for split in SPLITS]
    assert all(problems)
    assert sum(map(len, problems)) == 50
    assert [split_of(name) for name in "abcdef"] == ["test", "train", "train", "train", "train", "validation"]
    with pytest.raises(InputError, match="unknown split 'val'"):
        load_dataset(path, "val")


def make_numbered_tasks(count=2):
    return [Task(str(n), Program("x = 0"), "assert x") for n in range(count)]


def test_options_are_passed_to_a_registered_loader(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    source = DatasetSource("mine", make_numbered_tasks, licence="CC0")
    register_dataset(source)
    dataset = load_dataset("mine", count=3)
    assert (dataset.name, dataset.licence, len(dataset), dataset[2].problem) == ("mine", "CC0", 3, "2")
    assert dataset[:1].version == dataset.version != load_dataset("mine").version
    with pytest.raises(InputError, match=r"dataset mine: .*'size'"):
        load_dataset("mine", size=3)
    with pytest.raises(InputError, match="already registered"):
        register_dataset(source)


def test_dataset_is_found_through_a_package_entry_point(tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(
        "from bugforge_env.dataset import DatasetSource\nSOURCE = DatasetSource('plugin_dataset', lambda: [], version='3')"
    )
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[bugforge.datasets]\nplugin_dataset = plugin:SOURCE"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load_dataset("plugin_dataset").version == "3"


def test_importing_the_package_loads_no_parser_library():
    code = "import sys, bugforge_env.dataset; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"libcst", "pydantic"}.isdisjoint(modules)
