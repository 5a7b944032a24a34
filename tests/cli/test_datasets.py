import json

import pytest
from typer.testing import CliRunner

from bugforge_env.cli.datasets import app
from bugforge_env.errors import InputError


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def dataset_path(tmp_path):
    valid_record = {"id": "[/good]", "buggy_code": "x = 0\n", "correct_code": "x = 1\n", "test_code": "assert x"}
    records = [
        valid_record | {"bug_type_name": "[/bold] :smile:"},
        valid_record | {"id": "passing", "buggy_code": "x = 2"},
    ]
    path = tmp_path / "bugs.json"
    path.write_text(json.dumps(records))
    return path


def test_list_shows_name_and_licence():
    assert run_command("list").stdout.splitlines()[1].split()[:2] == ["builtin", "MIT"]


def test_show_prints_dataset_text_without_markup(dataset_path):
    output = run_command("show", dataset_path).stdout
    assert "2 tasks from 2 problems" in output
    assert "[/bold] :smile:" in output
    assert run_command("show", dataset_path, "--ids").stdout == "[/good]\npassing\n"


def test_show_prints_one_task_with_its_tests_and_fix(dataset_path):
    output = run_command("show", dataset_path, "[/good]").stdout
    assert all(part in output for part in ("assert x", "-x = 0", "+x = 1"))
    with pytest.raises(InputError, match="has no task 'other'"):
        run_command("show", dataset_path, "other")


def test_validate_lists_the_invalid_tasks(dataset_path):
    result = run_command("validate", dataset_path)
    invalid_line, summary_line = result.stdout.splitlines()
    assert invalid_line.startswith("passing: ") and "already passes" in invalid_line
    assert summary_line == "1 of 2 tasks are valid"
    assert result.exit_code == 1
    dataset_path.write_text(json.dumps(json.loads(dataset_path.read_text())[:1]))
    assert run_command("validate", dataset_path).exit_code == 0


@pytest.mark.parametrize("arguments", [("show",), ("show", "--ids"), ("show", "a\x1b]0;b\x07"), ("validate",)])
def test_control_characters_in_a_task_are_escaped(tmp_path, arguments):
    text = "a\x1b]0;b\x07"
    task = {"id": text, "bug_type_name": text, "description": text, "buggy_code": f"# {text}", "test_code": "assert 1"}
    (file := tmp_path / "bugs.jsonl").write_text(json.dumps(task))
    output = run_command(arguments[0], str(file), *arguments[1:]).stdout
    assert "a\\x1b]0;b\\x07" in output and "\x1b" not in output
