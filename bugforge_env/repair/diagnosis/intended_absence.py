"""Recognizes an access that also fails outside the sandbox, by the design of the tests or because of a bug."""

import os
import re
import shutil
from difflib import get_close_matches
from pathlib import PurePath

from bugforge_env.harness.report import ResourceAccess
from bugforge_env.harness.worker.obstacles import FILE, GLOB, MODULE, PROGRAM, VARIABLE
from bugforge_env.task import Program

_ABSENCE_WORD = re.compile(
    r"(?i)(?<![a-z])miss|no[nt]?[-_ ]?(?:exist|such|file|found|there|here|where|set\b|a[-_ ]|real)|nope|absent|unset"
    r"|undefined|unknown|bogus|ghost|invalid"
)
_EMPTY_EXPECTATION = re.compile(r"(?:==|is) *(?:\[\]|\{\}|\(\)|''|\"\"|(?:None|False|0)\b(?!\.\d*[1-9]))|assert not ")
_VARIABLE_WRITE = re.compile(r"setenv|delenv|environ(?:['\"]?,|\.(?!get))|environ\[.*\] *=[^=]|del .*environ")
_FILE_WRITE = re.compile(
    r"\.(?:write\w*|dump|touch|mkdir|makedirs|to_csv|commit|copy(?:file|2|tree))\(|open\(.*['\"][wax][bt+]*['\"]"
)
_FILE_READ = re.compile(r"\b(?:read\w*|load\w*|DictReader)\(|\bfor\b")


def is_absence_intended(
    access: ResourceAccess, program: Program, tests: str, function_source: str, *, is_available_to_user: bool
) -> bool:
    """Return whether the resource of `access` is meant to be absent, so that its absence is not an obstacle.

    Args:
        access: The failed access.
        program: The program that made it.
        tests: The source of the tests.
        function_source: The source of the function or top-level statement that made it, or "" if unknown.
        is_available_to_user: Whether the resource exists outside the sandbox.
    """
    kind, name = access.kind, access.resource
    is_named_as_absent = name in tests and _ABSENCE_WORD.search(name) is not None
    if kind == MODULE:
        return is_named_as_absent and not access.is_unhandled
    if kind == PROGRAM:  # a name with a space is a command line that was not split
        return is_named_as_absent or " " in name or shutil.which(name, path=os.defpath) is not None
    if kind == VARIABLE:
        return is_named_as_absent or _is_set_by_tests(name, tests)
    if kind == GLOB and (name == ":memory:" or any(PurePath(path).full_match(name) for path, _ in program.files)):
        return True
    return kind in (FILE, GLOB) and _is_file_absence_intended(
        access, program.code, tests, function_source, is_available_to_user=is_available_to_user
    )


def _is_set_by_tests(variable: str, tests: str) -> bool:
    """Return whether `tests` set or unset `variable` or a similar name, which the code may have misspelled."""
    if not _VARIABLE_WRITE.search(tests):
        return False
    words = set(re.findall(r"\w+", tests.upper()))
    return "CLEAR" in words or bool(get_close_matches(variable.upper(), words, cutoff=0.75))


def _is_file_absence_intended(
    access: ResourceAccess, code: str, tests: str, function_source: str, *, is_available_to_user: bool
) -> bool:
    stem = re.split(r"[.*]", PurePath(access.resource).name.lstrip(".*"))[0]
    mention = re.compile(rf"['\"/]{re.escape(stem)}\b" if stem else "")
    scopes = [scope for scope in re.split(r"(?m)^(?=[ \t]*def )", tests) if mention.search(scope)]
    if any(map(_FILE_WRITE.search, scopes)):
        return True
    if is_available_to_user:
        return False
    if (access.kind == GLOB or not access.line) and _FILE_WRITE.search(tests + code):
        return True
    lines = [line for scope in scopes for line in scope.split("\n") if stem and mention.search(line)]
    headers = [scope.partition("\n")[0] for scope in scopes if scope.lstrip().startswith("def ")]
    expects_error = any("FileNotFoundError" in scope for scope in scopes)
    if lines and (expects_error or any(map(_ABSENCE_WORD.search, [access.resource, *headers]))):
        return True
    if any(map(_EMPTY_EXPECTATION.search, lines)):
        return True
    # The program's own output or saved state does not exist before its first run.
    if _FILE_WRITE.search(function_source) and not _FILE_READ.search(function_source):
        return True
    is_saved_elsewhere = len(_FILE_WRITE.findall(code)) > len(_FILE_WRITE.findall(function_source))
    return is_saved_elsewhere and (not access.is_unhandled or len(lines) > 1)
