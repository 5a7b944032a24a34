"""Streaming of task files with arbitrary sizes, chunk boundaries and contents."""

import gzip
import json
import tracemalloc
from contextlib import suppress
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bugforge_env.dataset import load_dataset, records
from bugforge_env.dataset.json_stream import iter_json_objects
from bugforge_env.dataset.program_files import read_programs
from bugforge_env.dataset.task_files import read_tasks, write_tasks
from bugforge_env.errors import InputError

DETERMINISTIC = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
TEXT = st.text(max_size=6) | st.sampled_from(["x = 1", "assert x", " ", "\0", "\ud800", "\r\n", "😀"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
TASK = {"id": "a", "buggy_code": "x = 0", "correct_code": "x = 1", "test_code": "assert x"}
FIELDS = [*TASK, "format_version", "problem", "bug_type_names", "description", "hidden_test_code", "test_list", "code"]
RECORDS = st.lists(st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2).map(TASK.__or__), max_size=3)


def serialize_records(objects, layout):
    if layout == "lines":
        return "".join(json.dumps(record) + "\n" for record in objects)
    return json.dumps(objects, indent=2 if layout == "indented" else None)


def corrupt_text(text, relative_offset, deleted_length, inserted_text):
    offset = int(relative_offset * len(text))
    return text[:offset] + inserted_text + text[offset + deleted_length :]


LAYOUTS = st.sampled_from(["lines", "list", "indented"])
CORRUPTED_TEXTS = st.builds(
    corrupt_text,
    st.builds(serialize_records, RECORDS, LAYOUTS),
    st.floats(0, 1),
    st.sampled_from([0, 1, 10_000]),
    st.text('[]{},:"\\\n 1e-', max_size=2),
)


def split_into_chunks(text, chunk_size):
    return [text[start : start + chunk_size] for start in range(0, len(text), chunk_size)]


@DETERMINISTIC
@given(RECORDS, LAYOUTS, st.integers(1, 40))
def test_decoded_objects_equal_the_originals_for_any_chunk_size(objects, layout, chunk_size):
    assert [
        decoded.fields
        for decoded in iter_json_objects(split_into_chunks(serialize_records(objects, layout), chunk_size), "f")
    ] == objects


@DETERMINISTIC
@given(CORRUPTED_TEXTS, st.integers(1, 40))
def test_line_numbers_and_errors_do_not_depend_on_chunk_size(text, chunk_size):
    def read_objects(chunks):
        results = []
        try:
            results.extend(iter_json_objects(chunks, "f"))
        except InputError as error:
            results.append(str(error))
        return results

    assert read_objects(split_into_chunks(text, chunk_size)) == read_objects([text])


@DETERMINISTIC
@given(
    st.builds(serialize_records, RECORDS, LAYOUTS).map(str.encode) | CORRUPTED_TEXTS.map(str.encode) | st.binary(),
    st.booleans(),
)
def test_any_file_gives_tasks_or_a_one_line_error(tmp_path, data, is_compressed):
    path = tmp_path / ("f.jsonl.gz" if is_compressed else "f.jsonl")
    path.write_bytes(gzip.compress(data) if is_compressed else data)
    for read_file in (load_dataset, read_programs):
        try:
            assert read_file(path)
        except InputError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
    with suppress(InputError):
        write_tasks(path, tasks := read_tasks(path))
        assert read_tasks(path) == tasks


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_chunk_boundary_may_split_a_character_or_crlf(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(records, "_CHUNK_BYTES", 5)
    (path := tmp_path / "f.jsonl").write_bytes(('{"é": "😀"}\r\n' * 6).encode(encoding))
    assert [(record.location, record.fields) for record in records.read_records(path)] == [
        (f"{path}, line {line}", {"é": "😀"}) for line in range(1, 7)
    ]


def test_concatenated_files_may_each_have_a_byte_order_mark(tmp_path):
    (path := tmp_path / "f.jsonl").write_bytes('{"a": 1}\n'.encode("utf-8-sig") * 2)
    assert len(list(records.read_records(path))) == 2


def test_decoding_error_after_the_first_chunk_reports_its_line(tmp_path):
    (path := tmp_path / "f.jsonl").write_bytes(b"{}\n" * 30_000 + b'{"\xe9": 1}\n')
    with pytest.raises(InputError, match="line 30001: not UTF-8"):
        list(records.read_records(path))


@pytest.mark.parametrize(("name", "layout"), [("f.jsonl", "lines"), ("f.jsonl.gz", "lines"), ("f.json", "list")])
def test_peak_memory_is_a_fraction_of_the_file_size(tmp_path, name, layout):
    data = serialize_records([TASK | {"id": number, "unused": "x" * 10_000} for number in range(1000)], layout).encode()
    (tmp_path / name).write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
    tracemalloc.start()
    try:
        assert len(read_tasks(tmp_path / name)) == 1000
        assert tracemalloc.get_traced_memory()[1] < len(data) / 5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", ["lines", "list"])
@pytest.mark.parametrize("chunk_size", [1, 3, 1000])
@pytest.mark.parametrize(
    "value",
    [0.1, -0.0, 1e300, 10**30, float("nan"), float("inf"), -float("inf"), "\ud800A", "\udc00", "\\u", "NaN\ufeff"],
    ids=ascii,
)
def test_special_floats_big_integers_and_lone_surrogates_are_decoded_exactly(value, chunk_size, layout):
    text = serialize_records([{"value": value}], layout).replace("\\ufeff", "\ufeff")
    [decoded] = iter_json_objects(split_into_chunks(text, chunk_size), "f")
    assert repr(decoded.fields["value"]) == repr(value)


def test_long_record_is_decoded_a_logarithmic_number_of_times(monkeypatch):
    text, decoder = json.dumps({"code": "x " * 50_000}), Mock(wraps=json.JSONDecoder())
    monkeypatch.setattr("bugforge_env.dataset.json_stream._DECODER", decoder)
    chunks = (text[start : start + 10] for start in range(0, len(text), 10))
    assert [record.fields for record in iter_json_objects(chunks, "long.json")] == [json.loads(text)]
    assert 1 < decoder.raw_decode.call_count < 20
