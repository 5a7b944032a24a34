"""Parses and serializes PDB's record of one buggy program. The field names are its JSON keys."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationInfo, field_validator

from bugforge_env.dataset.pdb.edits import get_reference_edits, group_into_blocks
from bugforge_env.dataset.records import Code, Name
from bugforge_env.source import split_lines
from bugforge_env.task import LineEdit, Task

_LINE_KEY = re.compile(r"[1-9][0-9]{0,8} *")
_TASK_NUMBER_SUFFIX = re.compile(r"_[0-9]+\Z")


def _check_line_key(key: str) -> str:
    if not _LINE_KEY.fullmatch(key):
        raise ValueError("is not a line number")
    return key


class _EditRecord(BaseModel):
    type: Literal["Modify", "Delete", "Add"]
    original: str | None = None
    modified: str | None = None


class BugRecord(BaseModel):
    task_id: Name
    buggy_code: Code
    gt_solution: Code
    gt_diff: dict[Annotated[str, AfterValidator(_check_line_key)], _EditRecord] = {}
    task_prompt: str | None = None
    bug_type: str | None = None
    repo: str | None = None
    target_file: str | None = None

    @field_validator("gt_diff", mode="before")
    @classmethod
    def _decode_parquet_mapping(cls, value: object) -> object:
        """Undo Parquet's encodings of a mapping with arbitrary keys: JSON text, or a struct padded with nulls."""
        value = json.loads(value) if isinstance(value, str) else value or {}
        return {key: edit for key, edit in value.items() if edit is not None} if isinstance(value, dict) else value

    @field_validator("gt_diff")
    @classmethod
    def _check_line_numbers(cls, edits: dict[str, _EditRecord], info: ValidationInfo) -> dict[str, _EditRecord]:
        line_count = len(split_lines(info.data.get("buggy_code", "")))
        for key, edit in edits.items():
            if int(key) > line_count + (edit.type == "Add"):
                raise ValueError(f"line {int(key)} is past the end of buggy_code")
        return edits

    @property
    def problem(self) -> str:
        return _TASK_NUMBER_SUFFIX.sub("", self.task_id)

    @property
    def edits(self) -> tuple[LineEdit, ...]:
        return tuple(
            sorted(
                LineEdit(int(key), key.count(" "), edit.type, edit.original or "", edit.modified or "")
                for key, edit in self.gt_diff.items()
            )
        )


def serialize_task(task: Task) -> dict[str, Any]:
    """Return `task` as a PDB record."""
    reference_edits, project = get_reference_edits(task), task.program.project
    return {
        "task_id": task.id,
        "gt_solution": task.reference,
        "task_prompt": task.description,
        "bug_count": len(group_into_blocks(reference_edits)),
        **({"bug_type": task.bug_types[0]} if len(task.bug_types) == 1 else {}),
        "gt_diff": serialize_edits(reference_edits),
        "buggy_code": task.program.code,
        **({"repo": Path(project.root).name, "target_file": task.program.path} if project else {}),
    }


def serialize_edits(edits: Iterable[LineEdit]) -> dict[str, dict[str, str]]:
    """Return `edits` as a `gt_diff`. Each key is the line number, plus one space per earlier edit of that line."""
    return {
        f"{edit.line}{' ' * edit.rank}": {"type": edit.kind, "original": edit.old, "modified": edit.new}
        for edit in edits
    }
