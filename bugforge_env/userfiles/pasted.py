"""Builds a program and its tests from pasted or uploaded text, without file system access."""

import io
import re
import tokenize
from contextlib import suppress
from dataclasses import dataclass

from bugforge_env import source
from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.errors import InputError
from bugforge_env.harness.suite import NoTestsError
from bugforge_env.task import DEFAULT_PATH, Program
from bugforge_env.userfiles.embedded_tests import SeparatedSource, separate_tests
from bugforge_env.userfiles.imports import find_test_imports
from bugforge_env.userfiles.paste_cleanup import clean_pasted_text


@dataclass(frozen=True, slots=True)
class PastedSource:
    """Pasted code and tests, prepared for `fix`."""

    name: str
    """A sanitized file name."""
    code_text: str
    tests_text: str
    """`code_text` and `tests_text` are the pasted texts after the removal of paste artifacts."""
    notes: tuple[str, ...]
    """Messages for the user about how the pasted texts were changed."""
    program: Program
    _separated_source: SeparatedSource

    @property
    def tests(self) -> str:
        return self._separated_source.tests

    def restore(self, code: str) -> str:
        """Return the repaired version of `code_text`, given `code`, the repaired version of `program.code`."""
        return self._separated_source.restore(code)

    def encode_file(self, code: str) -> bytes:
        """Return `restore(code)` in the encoding that the file declares."""
        return self._encode_text(self.restore(code))

    def encode_patch(self, code: str) -> bytes:
        """Return the diff from `code_text` to `restore(code)`, with its hunks in the file's declared encoding."""
        header, separator, hunks = unified_diff(self.code_text, self.restore(code), self.name).partition("\n@@")
        return header.encode() + self._encode_text(separator + hunks)

    def _encode_text(self, text: str) -> bytes:
        encoding = "utf-8"
        with suppress(SyntaxError):
            encoding = tokenize.detect_encoding(io.BytesIO(self.code_text.encode(errors="replace")).readline)[0]
        return text.encode(encoding.removesuffix("-sig"), "backslashreplace")


def read_pasted(code: str, tests: str = "", name: str = DEFAULT_PATH) -> PastedSource:
    """Remove paste artifacts from `code` and `tests`, and separate any embedded tests.

    Args:
        code: The pasted program. It may have Markdown fences, `>>>` prompts or extra indentation.
        tests: The pasted tests. If blank, the tests in `code` are used.
        name: A file name for display and for imports by the tests. It is never used as a path.

    Raises:
        InputError: If `code` is blank, or a text is binary or exceeds its size limit.
        InvalidTestsError: If there are no tests, or the embedded tests do not parse.
    """
    source.check_text(code, "code", source.MAX_CODE_CHARS)
    source.check_text(tests, "tests", source.MAX_TESTS_CHARS)
    cleaned_code, cleaned_tests = clean_pasted_text(code, "code"), clean_pasted_text(tests, "tests", keep_prompts=True)
    notes = [
        f"Removed from the {source_name}: {', '.join(cleaned.removed_artifacts)}."
        for source_name, cleaned in (("code", cleaned_code), ("tests", cleaned_tests))
        if cleaned.removed_artifacts
    ]
    code, tests = cleaned_code.text, cleaned_tests.text
    if not code.strip():
        raise InputError("the code is empty: paste the function or program to repair")
    if not tests.strip() and cleaned_code.doctests:
        tests = cleaned_code.doctests
        notes.append("The calls that showed output became the tests. Replace each output with the expected value.")
    try:
        separated_source = separate_tests(code, source.normalize_source(tests) if tests.strip() else None)
    except NoTestsError:
        if tests.strip():
            raise
        raise NoTestsError("there are no tests: add an assert, a test function or a >>> example") from None
    stem = re.sub(r"[^\w-]", "_", re.split(r"[/\\]", name)[-1].removesuffix(".py"))[:80] or "solution"
    is_imported = stem in find_test_imports(separated_source.tests)
    program = Program(separated_source.code, f"{stem}.py" if is_imported else DEFAULT_PATH)
    return PastedSource(f"{stem}.py", code, tests, tuple(notes), program, separated_source)
