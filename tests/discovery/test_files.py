"""Task files, diffs and actions. These tests need no browser."""

import os
import subprocess
from contextlib import suppress
from random import Random

import pytest

from bugforge_env import DebuggerEnv, load_dataset
from bugforge_env.discovery import load_tasks
from bugforge_env.discovery.actions import parse_action
from bugforge_env.discovery.diffs import diff_trees, patch_tree
from bugforge_env.discovery.trees import merge_source_changes, read_tree, write_text
from bugforge_env.discovery.workspace import VERBS
from bugforge_env.errors import InputError
from bugforge_env.patches import PatchError
from bugforge_env.sandbox.apps import write_files

LINES = ["a", "b", "", "  c ", "-- a/x", "++ b/x", "@@ -1 +1 @@", "...", "diff --git a/x b/x", "\\ no", "é\f", "```"]
PATHS = ["app.py", "templates/a b.html", "é.txt", "pkg/__init__.py"]


def generate_text(rng):
    return "\n".join(rng.choices(LINES, k=rng.choice([0, 1, 4, 20]))) + rng.choice(["", "\n"])


def generate_tree_pair(rng):
    old = {
        path: (rng.choice(["", "\ufeff"]) + generate_text(rng).replace("\n", rng.choice(["\n", "\r\n"]))).encode()
        for path in rng.sample(PATHS, 3)
    }
    new = dict(old)
    for path in rng.sample(PATHS, 3):
        if rng.random() < 0.2:
            new.pop(path, None)
        else:
            write_text(new, path, generate_text(rng))
    return old, new


def test_diffs_round_trip():
    for seed in range(600):
        old, new = generate_tree_pair(Random(seed))
        assert patch_tree(old, diff_trees(old, new)) == new, seed


def test_diffs_are_interchangeable_with_git(tmp_path):
    for seed in range(8):
        old, new = generate_tree_pair(Random(seed))
        write_files(directory := tmp_path / str(seed), old)
        script = (
            "git init -q && git add -A && old=$(git write-tree) && git apply && git add -A && git diff --cached $old"
        )
        git_result = subprocess.run(
            script, shell=True, cwd=directory, input=diff_trees(old, new).encode(), capture_output=True
        )
        assert read_tree(directory) == new, (seed, git_result.stderr)
        assert patch_tree(old, git_result.stdout.decode()) == new, seed


def test_corrupted_input_is_parsed_or_raises_patch_error():
    rng = Random(0)
    for _ in range(600):
        old, new = generate_tree_pair(rng)
        lines = diff_trees(old, new).split("\n")
        lines[rng.randrange(len(lines))] = rng.choice(
            [*LINES, "+++ /dev/null", "--- /dev/null", "\0", 'ACTION: read "', "+\ud800"]
        )
        with suppress(PatchError):
            assert all(isinstance(data, bytes) for data in patch_tree(old, "\n".join(lines)).values())
        with suppress(PatchError):
            assert parse_action("\n".join(lines), VERBS).verb in VERBS


@pytest.mark.parametrize("path", ["../x", "/tmp/x", "a/../../x", ".git/config", "a\\b", "app.py/x", "x" * 300, "."])
def test_patch_rejects_paths_outside_the_app_source(path):
    with pytest.raises(PatchError):
        patch_tree({"app.py": b""}, f"--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n")


def test_merge_takes_only_source_files_from_a_directory(tmp_path):
    original_files = {"app.py": b"a\r\n", "seed.db": b"\0old", "gone.py": b""}
    modified_files = {
        "app.py": b"b\n",
        "seed.db": b"\0new",
        "new.py": b"",
        "empty.sqlite3": b"",
        "__pycache__/x": b"",
        "x.log": b"",
    }
    write_files(tmp_path / "work", modified_files)
    write_files(tmp_path / "secret", {"test.py": b"hidden"})
    (tmp_path / "work/file").symlink_to(tmp_path / "secret/test.py")
    (tmp_path / "work/directory").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "work/pipe")
    assert merge_source_changes(original_files, read_tree(tmp_path / "work")) == {
        "app.py": b"b\r\n",
        "seed.db": b"\0old",
        "new.py": b"",
    }


@pytest.mark.parametrize(
    "reply", ['type textbox "It\'s" "#1"', "I will open it.\r\n**Action:** `TYPE textbox It's #1`\r\nThanks"]
)
def test_action_is_parsed_from_plain_and_markdown_replies(reply):
    assert parse_action(reply, VERBS)[:2] == ("type", ["textbox", "It's", "#1"])


def test_task_is_loaded_by_file_directory_parent_or_id(task_directory, tally_task):
    for path in (task_directory, task_directory / "task.toml", str(task_directory.parent)):
        assert list(load_dataset(path)) == [tally_task]
    assert list(load_dataset(task_directory.parent, cases="TALLY")) == [tally_task]
    with pytest.raises(InputError, match="no task has the id 'other'"):
        load_dataset(task_directory, cases=["other"])
    with pytest.raises(InputError, match="patch view"):
        DebuggerEnv([tally_task]).reset()


def test_prompt_level_and_browser_instruction_control_the_description(task_directory, tally_task):
    [specified] = load_dataset(task_directory, level="specified", browser_instruction=False)
    assert ["twice" in task.description for task in (tally_task, specified)] == [False, True]
    assert ["browser" in task.description for task in (tally_task, specified)] == [True, False]
    assert "the tally" in tally_task.description


def test_crlf_and_bom_give_the_same_task(task_directory, tally_task):
    for file in task_directory.glob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert load_tasks(task_directory) == [tally_task]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("task.toml", "format = 1", "format = 2", "format 2"),
        ("task.toml", "area", "aera", "unknown key 'aera'"),
        ("task.toml", "start =", "#", "start is missing"),
        ("task.toml", '"the tally"', "3", "area must be a non-empty string"),
        ("task.toml", '"the tally"', "", "not TOML"),
        ("task.toml", '"app"', '"."', "inside the app directory"),
        ("task.toml", '"app"', '"nowhere"', "not a directory"),
        ("task.toml", "format = 1", 'id = "../x"', "the id"),
        ("task.toml", "format = 1", 'bug = "fix.diff"', "not both"),
        ("task.toml", "target.py", "lost.py", "lost.py cannot be read"),
        ("target.py", "def test", "def check", "no `def test"),
        ("fix.diff", "distinct", "other", "fix.diff does not apply"),
    ],
)
def test_invalid_task_error_names_the_cause(task_directory, name, old, new, cause):
    file = task_directory / name
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_tasks(task_directory)
