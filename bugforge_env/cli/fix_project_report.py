"""The text and JSON output of `bugforge fix` for a project."""

import json
from collections.abc import Mapping
from itertools import groupby

from bugforge_env.cli.fix_report import (
    print_diff,
    print_success,
    print_tests,
    serialize_edits,
    serialize_report,
    truncate_line,
)
from bugforge_env.cli.terminal import print_line
from bugforge_env.display import format_count
from bugforge_env.repair.project_repair import ProjectRepair

_MAX_TESTS_SHOWN = 10


def print_json(repair: ProjectRepair, *, written: bool) -> None:
    fields = {name: getattr(repair, name) for name in ("status", "diff", "passed", "total", "test_runs")}
    fields["files"] = {file.get_relative_path(repair.root): text for file, text in repair.files.items()}
    fields["edits"] = [{"path": path, **serialize_edits([edit])[0]} for path, edit in repair.edits]
    fields |= {"before": serialize_report(repair.before), "after": serialize_report(repair.after)}
    print(json.dumps(fields | {"set_aside": repair.set_aside, "written": written, "by_llm": repair.by_llm}))


def print_report(repair: ProjectRepair, name: str, *, written: bool, write_requested: bool) -> None:
    tests, runs = format_count(repair.total, "test"), format_count(repair.test_runs, "test run")
    for file, text in repair.files.items():
        print_diff(file, text, repair.root)
    if repair.files:
        print_line()
        for path, edit in repair.edits:
            print_line(f"In {path}, on {edit.describe()}.")
        print_line()
    print_excluded_tests(repair.set_aside)
    if repair.status == "already-passing":
        print_line(
            f"{name} already passes {'its other' if repair.set_aside else 'its'} {tests}. Nothing to fix.", "bold green"
        )
    elif repair.status == "not-fixed":
        print_tests("Tests", repair.before)
        print_line()
        detail = f" in {runs}" if repair.test_runs else ", as the failing tests lead to no source that can be edited"
        if all(outcome.status == "passed" or outcome.obstacle for outcome in repair.before.outcomes):
            detail = ", as the only failing tests exceed a limit, and may just be slow or large"
        print_line(f"No fix found{detail}. {name} is unchanged.", "bold red")
    else:
        print_tests("Before", repair.before)
        print_tests("After", repair.after)
        print_line()
        print_success(repair)
        if written:
            print_line(f"Wrote {', '.join(file.get_relative_path(repair.root) for file in repair.files)}.")
        elif not write_requested:
            print_line(f"{name} is unchanged; --write applies the fix.")


def print_excluded_tests(reasons: Mapping[str, str]) -> None:
    for reason, group in groupby(sorted(reasons, key=reasons.__getitem__), reasons.get):
        names = list(group)
        print_line(f"Excluded, since {truncate_line(reason or '')}:", "bold yellow")
        for name in names[:_MAX_TESTS_SHOWN]:
            print_line(f"  {truncate_line(name)}")
        if len(names) > _MAX_TESTS_SHOWN:
            print_line(f"  and {len(names) - _MAX_TESTS_SHOWN} more; --json lists them all")
    if reasons:
        print_line()
