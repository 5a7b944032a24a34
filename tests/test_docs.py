"""The documentation's links resolve, its Python examples run, and its commands exist.

BUGFORGE_DOCS_ROOT selects the documentation of another source tree, as in `checks/released_examples.py`.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from bugforge_env.cli import app

DOCS_ROOT = Path(os.environ.get("BUGFORGE_DOCS_ROOT", Path(__file__).parents[1]))
PAGES = [*sorted(DOCS_ROOT.glob("*.md")), *sorted((DOCS_ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": example
    for page in PAGES
    for number, example in enumerate(re.findall(r"(?s)```python\n(.*?)```", page.read_text()), 1)
}
EXPECTED_OUTPUT = {
    "README.md-1": "+    return w * h",
    "running-tests.md-1": "1 2 expected 1.5, got 1",
    "execution-modes.md-1": "isolated 0",
    "environments.md-1": "tests pass",
    "fixing.md-1": "+++ b/",
    "projects.md-1": "fixed --- a/bowling.py",
    "finding-inputs.md-1": "1.0\n9.0",
    "discovery.md-1": "-0.5 fail pass",
    "cluster.md-1": "[2]",
    "pdb.md-1": "1 1.0 1.0 1.0",
}
PDB_REFERENCE = "class Solution:\n    def double(self, n):\n        return 2 * n"
PDB_TEST_CASES = json.dumps([{"input": "3", "output": "6", "testtype": "functional"}])
# The files that the examples expect the reader to have.
INPUT_FILES = {
    "bugs.jsonl": {"id": "one", "buggy_code": "x = 1", "test_code": "assert x == 2"},
    "livecodebench_pdb_multi.json": {
        "task_id": "1_0",
        "gt_solution": PDB_REFERENCE,
        "buggy_code": PDB_REFERENCE.replace("*", "+"),
    },
    "test6.jsonl": {
        "question_id": "1",
        "public_test_cases": PDB_TEST_CASES,
        "private_test_cases": PDB_TEST_CASES,
        "metadata": json.dumps({"func_name": "double"}),
    },
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_exist(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", EXAMPLES)
def test_python_example_runs(name, tmp_path, request):
    example = EXAMPLES[name]
    if name.startswith("discovery"):
        request.getfixturevalue("chromium")
    (tmp_path / "examples").symlink_to(DOCS_ROOT / "examples")
    for file_name, record in INPUT_FILES.items():
        (tmp_path / file_name).write_text(json.dumps(record))
    (tmp_path / "example.py").write_text(example)
    assert EXPECTED_OUTPUT.get(name, "") in subprocess.check_output(
        [sys.executable, "example.py"], cwd=tmp_path, text=True
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_accept_the_documented_options(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?m)(?:^(?:\$ |\w+=\S+ )?|`)bugforge ([^`\n]*)", text):
        command, arguments = get_command(app), shlex.split(line.partition("|")[0].partition(" -- ")[0], comments=True)
        while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
            command = command.commands[arguments.pop(0)]
        known_options = {
            "--help",
            *(name for option in command.params for name in (*option.opts, *option.secondary_opts)),
        }
        assert {argument for argument in arguments if argument.startswith("--")} <= known_options, line
