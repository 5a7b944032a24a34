"""The text and JSON output of `bugforge fix` for a file."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bugforge_env import source
from bugforge_env.cli.terminal import print_line
from bugforge_env.display import format_count
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.repair.file_repair import Repair
from bugforge_env.userfiles import SourceFile

if TYPE_CHECKING:
    from bugforge_env.repair.project_repair import ProjectRepair

_MAX_FAILURES_SHOWN = 10
_MAX_LINE_CHARS = 300
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_json(repair: Repair, *, written: bool) -> None:
    fields = {name: getattr(repair, name) for name in ("status", "code", "diff", "passed", "total", "test_runs")}
    fields |= {"edits": serialize_edits(repair.edits)}
    fields |= {"before": serialize_report(repair.before), "after": serialize_report(repair.after), "written": written}
    fields |= {name: getattr(repair, name) for name in ("found_after", "by_llm", "missed_examples")}
    fields["rivals"] = list(map(serialize_edits, repair.rivals))
    fields["disagreements"] = [
        {
            "call": call,
            "result": result,
            "others": [
                {"rival": repair.rivals.index(edits), "result": alternative_result}
                for edits, alternative_result in alternatives
            ],
        }
        for call, result, alternatives in repair.disagreements
    ]
    fields |= {"obstacle": repair.obstacle, "skipped_lines": repair.skipped_lines}
    print(json.dumps(fields))


def serialize_edits(edits: Iterable[Edit]) -> list[dict[str, object]]:
    return [
        {"line": edit.line, "operator": edit.operator, "old": edit.old, "new": edit.new, "description": edit.describe()}
        for edit in edits
    ]


def serialize_report(report: TestReport) -> dict[str, object]:
    names = ("name", "status", "message", "expected", "actual", "line")
    tests = [{name: getattr(outcome, name) for name in names} for outcome in report.outcomes]
    return {"passed": report.passed, "total": report.total, "tests": tests}


def print_report(repair: Repair, file: SourceFile, *, written: bool, write_requested: bool) -> None:
    tests, runs = format_count(repair.total, "test"), format_count(repair.test_runs, "test run")
    if repair.skipped_lines:
        print_line(repair.describe_skipped_lines(), "yellow")
    if repair.status == "already-passing":
        print_line(f"{file.path} already passes your {tests}. Nothing to fix.", "bold green")
    elif repair.status == "not-fixed":
        print_tests("Tests", repair.before)
        print_line()
        if repair.obstacle:
            print_line(repair.obstacle, "yellow")
        cost = f" in {runs}" if repair.test_runs else ", and no edit was tried"
        print_line(f"No fix found{cost}. {file.path} is unchanged.", "bold red")
    else:
        print_diff(file, repair.code)
        print_line()
        for edit in repair.edits:
            print_line(f"On {edit.describe()}.")
        print_line()
        print_tests("Before", repair.before)
        print_tests("After", repair.after)
        print_line()
        _print_overfitting_warnings(repair)
        print_success(repair)
        if written:
            print_line(f"Wrote {file.path}.")
        elif not write_requested:
            print_line(f"{file.path} is unchanged; --write applies the fix.")


def print_success(repair: Repair | ProjectRepair) -> None:
    prefix = "The search failed, but the LLM found" if repair.by_llm else "Found"
    tests, runs = format_count(repair.total, "test"), format_count(repair.test_runs, "test run")
    print_line(f"{prefix} a fix that passes your {tests}, in {runs}.", "bold green")


def _print_overfitting_warnings(repair: Repair) -> None:
    for example in repair.missed_examples:
        print_line(f"The fix does not meet the docstring's {truncate_line(example)}", "yellow")
    if repair.disagreements:
        print_line("Other patches pass your tests too, but give other results. Add a test to settle it:", "bold yellow")
    elif repair.rivals:
        print_line("Other patches pass your tests too. No input was found on which they differ from this one.")
    for call, result, alternatives in repair.disagreements:
        print_line(f"  {truncate_line(call)}", "bold")
        print_line(f"    this fix: {truncate_line(result)}")
        for edits, alternative_result in alternatives:
            description = "; ".join(edit.describe() for edit in edits)
            print_line(f"    {truncate_line(description)}: {truncate_line(alternative_result)}")
    if repair.missed_examples or repair.rivals:
        print_line()


def print_diff(file: SourceFile, text: str, root: Path | None = None) -> None:
    """Print the diff from `file` to `text`: colored on a terminal, else as bytes that `git apply` accepts."""
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(file.encode_patch(text, root))
        return
    for index, line in enumerate(source.split_lines(file.diff(text, root))):
        print_line(line.rstrip("\r\n").replace("\ufeff", ""), "bold" if index < 2 else _DIFF_STYLES.get(line[0], ""))


def print_tests(title: str, report: TestReport) -> None:
    print_line(f"{title}: {report.passed} of {report.total} pass", "bold")
    failures = [outcome for outcome in report.outcomes if outcome.status != "passed"]
    if not report.loaded:  # every test has the same cause
        print_line(f"  The code does not load: {_describe_failure(failures[0])}", "red")
    for outcome in failures[:_MAX_FAILURES_SHOWN]:
        print_line(f"  {outcome.status:7} {truncate_line(outcome.name)}", "red")
        if report.loaded:
            print_line(f"          {_describe_failure(outcome)}")
    if len(failures) > _MAX_FAILURES_SHOWN:
        print_line(f"  and {len(failures) - _MAX_FAILURES_SHOWN} more; --json lists them all")


def _describe_failure(outcome: Outcome) -> str:
    cause, expected, actual = truncate_line(outcome.message), outcome.expected, outcome.actual
    if expected is not None and actual is not None:
        if not (expected in cause and actual in cause):
            cause = f"expected {truncate_line(expected)}, got {truncate_line(actual)}"
        if expected == actual and outcome.name.startswith(">>>"):
            cause += "; they differ in surrounding whitespace"
    return f"{cause} (line {outcome.line})" if outcome.line and f"line {outcome.line}" not in cause else cause


def truncate_line(text: str) -> str:
    return text if len(text) <= _MAX_LINE_CHARS else text[: _MAX_LINE_CHARS - 3] + "..."
