"""Multi-file unified diffs between file trees. The error messages are part of the agent's observation."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.discovery.trees import FileTree, normalize_path, read_text, write_text
from bugforge_env.patches import PatchError
from bugforge_env.patches.unified_diffs import apply_diff

_NO_FILE = "/dev/null"
_PATH_LINES = r"--- (?P<old>[^\n]+)\n\+\+\+ (?P<new>[^\n]+)\n(?=@@)"
_GIT_HEADER = r"diff (?P<command>[^\n]*)\n(?P<metadata>(?:[A-Za-z][^\n]*\n)*?)(?=--- |diff |\n|\Z)"
_FILE_HEADER = re.compile(f"^(?=diff |--- )(?:{_GIT_HEADER})?(?:{_PATH_LINES})?(?<=\\n)", re.MULTILINE)
_BOM_IN_HUNK = re.compile("(?m)(?<=^[ +-])\ufeff")


class _FileDiff(NamedTuple):
    old_path: str | None
    """None if the file is created."""
    new_path: str | None
    """None if the file is deleted."""
    hunks: str = ""


def diff_trees(old: FileTree, new: FileTree) -> str:
    """Return the diff from `old` to `new`, in a form that `git apply` accepts."""
    parts = []
    for path in sorted(old.keys() | new.keys()):
        if old.get(path) == new.get(path):
            continue
        mode = "new file mode 100644\n" if path not in old else "" if path in new else "deleted file mode 100644\n"
        parts.append(f"diff --git a/{path} b/{path}\n{mode}")
        if diff := unified_diff(old.get(path, b"").decode(), new.get(path, b"").decode(), path):
            suffix = "\t" if " " in path else ""
            names = f"a/{path}{suffix}" if path in old else _NO_FILE, f"b/{path}{suffix}" if path in new else _NO_FILE
            parts.append("--- {}\n+++ {}\n".format(*names) + diff.split("\n", 2)[2])
    return "".join(parts)


def patch_tree(tree: FileTree, diff: str) -> FileTree:
    """Return a copy of `tree` with `diff` applied. A blank `diff` changes nothing.

    Raises:
        PatchError: Some part of `diff` does not apply.
    """
    tree = dict(tree)
    for old_path, new_path, hunks in _split_by_file(_BOM_IN_HUNK.sub("", source.normalize_source(diff))):
        if old_path is None and new_path in tree:
            raise PatchError(f"the diff creates {new_path}, which is already there")
        text = read_text(tree, old_path) if old_path else ""
        try:
            if hunks.strip():  # a diff counts a lone byte order mark as one line
                text = apply_diff(text or "\n" * bool(old_path and tree[old_path]), hunks)
        except PatchError as error:
            raise PatchError(f"{old_path or new_path}: {error}") from None
        if old_path and old_path != new_path:
            del tree[old_path]
        if new_path:
            write_text(tree, new_path, text)
    return tree


def _split_by_file(diff: str) -> Iterator[_FileDiff]:
    headers = [header for header in _FILE_HEADER.finditer(diff) if header[0]]
    if diff.strip() and not headers:
        raise PatchError("it is no unified diff: that has lines `--- a/PATH`, `+++ b/PATH` and `@@`")
    for header, end in zip(headers, [*(next_header.start() for next_header in headers[1:]), len(diff)], strict=False):
        if header["old"]:
            yield _FileDiff(_parse_path(header["old"]), _parse_path(header["new"]), diff[header.end() : end])
            continue
        command, metadata = header["command"].removeprefix("--git "), header["metadata"]
        rename = re.search(r"(?m)^rename from (.*)\nrename to (.*)", metadata)
        if "Binary files" in metadata or "binary patch" in metadata:
            raise PatchError("the diff changes a binary file")
        if rename:
            yield _FileDiff(normalize_path(rename[1]), normalize_path(rename[2]))
        elif metadata.startswith(("new file", "deleted file")):
            path = _parse_path(command[: len(command) // 2])
            yield _FileDiff(None, path) if metadata.startswith("new") else _FileDiff(path, None)
        elif not metadata.startswith("old mode"):
            raise PatchError(f"the diff of {command[:80]} has no lines `--- a/PATH`, `+++ b/PATH` and `@@`")


def _parse_path(name: str) -> str | None:
    name = name.partition("\t")[0]
    if name.startswith('"'):  # git quotes and escapes a non-ASCII path
        with suppress(UnicodeError):
            name = name.strip('"').encode().decode("unicode_escape").encode("latin-1").decode()
    return None if name == _NO_FILE else normalize_path(re.sub("^[ab]/", "", name))
