import json

import pytest

from bugforge_env.dataset import load_programs
from bugforge_env.errors import InputError

CODE = "def half(n):\n    return n / 2\n"
TESTS = "assert half(4) == 2"


def write_jsonl(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_programs_load_from_toml_jsonl_and_python_files(tmp_path, harness):
    (tmp_path / "maths.toml").write_text(f"[[program]]\nname = 'a'\ncode = '''{CODE}'''\ntests = '{TESTS}'\n")
    task = {"problem": "b", "correct_code": CODE, "test_code": TESTS}
    write_jsonl(tmp_path / "bugs.jsonl", task | {"id": 1}, task | {"id": 2})
    (tmp_path / "c.py").write_bytes(CODE.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "test_c.py").write_text(f"from c import half\n\ndef test_half():\n    {TESTS}\n")
    (tmp_path / "untested.py").write_text("x = 1")
    (tmp_path / "pyproject.toml").write_text("[project]")
    programs = load_programs(tmp_path, harness=harness)
    assert [(program.name, program.code, program.category) for program in programs] == [
        ("b", CODE, "bugs"),
        ("c", CODE, tmp_path.name),
        ("a", CODE, "maths"),
    ]
    assert load_programs(tmp_path / "c.py") == [programs[1]]


def test_failing_program_is_skipped_with_a_warning(tmp_path, harness, caplog):
    valid_record = {"id": "good", "correct_code": CODE, "test_code": TESTS}
    write_jsonl(
        tmp_path / "p.jsonl", valid_record, valid_record | {"id": "bad", "hidden_test_code": "assert half(1) == 0"}
    )
    assert [program.name for program in load_programs(tmp_path, harness=harness)] == ["good"]
    assert "left out bad: the correct code fails 1 of 1 hidden tests" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.toml", "[[program]\n", r"p.toml: not TOML .*line 1"),
        ("p.toml", "[program]\nname = 'a'", r"must be a \[\[program\]\] table"),
        ("p.toml", "x = 1", r"no \[\[program\]\] table"),
        ("p.toml", "[[program]]\nname = 'a'\ncode = 'x'", "program 1, field test_code: is missing"),
        ("p.toml", "program = [{name='a', code='x', tests='1'}, {name='a', code='y', tests='1'}]", "already used"),
        ("p.json", '{"task_id": 1, "code": "x", "test_list": ["x"], "test": "("}', "line 1: .* does not parse"),
        ("p.py", CODE, "needs its tests in test_NAME.py"),
    ],
)
def test_malformed_program_file_raises_an_error_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_programs(tmp_path / name)


def test_mbpp_plus_record_replaces_the_mbpp_record_and_adds_hidden_tests(tmp_path, harness):
    mbpp_record = {"text": "Halve.", "code": CODE.replace("\n", "\r\n"), "test_setup_code": "", "test_list": [TESTS]}
    suite = (
        "import numpy as np\ndef assertion(out, exp, atol):\n    assert out == exp\n"
        "inputs = [[0.2], [6], [10000000]]\nresults = [0.10000000001, 3, 5000000]\n"
        "for i, (inp, exp) in enumerate(zip(inputs, results)):\n    assertion(half(*inp), exp, 0)\n"
    )
    write_jsonl(tmp_path / "mbpp.jsonl", mbpp_record | {"task_id": 1}, mbpp_record | {"task_id": 2})
    write_jsonl(tmp_path / "Plus.jsonl", {"task_id": 2, "code": CODE, "test_list": [TESTS], "test": suite})
    first, second = load_programs(tmp_path, harness=harness)
    assert (first.name, first.code, first.description, first.hidden_tests) == ("mbpp/1", CODE, "Halve.", None)
    assert second.name == "mbpp/2"
    assert second.hidden_tests.endswith("assert close_to(half(0.2), 0.10000000001, 1e-06)\nassert half(6) == 3\n")


def test_leetcode_keeps_helpers_out_of_the_code_and_hides_long_suites(tmp_path, harness):
    record = {
        "task_id": "unbox",
        "prompt": "import math\nclass Box:\n    value = 0\nclass Unused: pass\n"
        "def boxed(value):\n    box = Box()\n    box.value = value\n    return box\n",
        "completion": "class Solution:\n    def unbox(self, box: Box):\n        return box.value\n",
        "entry_point": "Solution().unbox",
        "test": "def check(candidate):\n"
        + "".join(f"    assert candidate(box=boxed({n})) == {n}\n" for n in range(20)),
    }
    write_jsonl(tmp_path / "p.jsonl", record)
    [program] = load_programs(tmp_path, harness=harness)
    assert program.code.startswith("class Box")
    assert "Unused" not in program.code + program.tests
    assert "boxed" not in program.code
    assert (program.tests.count("assert"), program.hidden_tests.count("assert")) == (8, 20)
