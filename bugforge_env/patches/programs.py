"""Distinguishes a whole program in a reply from the usage examples, quotations and prose around it."""

import ast
import re
import textwrap
from contextlib import suppress
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.errors import InputError
from bugforge_env.patches.code_blocks import CodeBlock

# Names are matched in the text, because both the original code and the reply may have syntax errors.
_DEFINITION_PATTERN = re.compile(r"^(?:async +)?(?:def|class) +(\w+)", re.MULTILINE)
_ASSIGNMENT_PATTERN = re.compile(r"^(\w++) *+=(?!=)", re.MULTILINE)
_CODE_START_PATTERN = re.compile(
    r"^(?:(?:async )?def \w+ *\(|class \w+ *[(:]|import \w|from [\w.]+ import |@\w|#!|\"\"\"|\w++(?:, \w++)*+ = )",
    re.MULTILINE,
)
_CALL_PATTERN = re.compile(r"(?<!def )\b(\w++)\(")
_MAX_TRUNCATIONS = 20


def try_parse_module(text: str) -> ast.Module | None:
    """Return the syntax tree of `text`, or None if `text` does not parse or exceeds the nesting limit."""
    with suppress(SyntaxError, InputError):
        return source.parse_source(text, "code")
    return None


def dedent_code(text: str) -> str:
    """Remove the common indentation of `text` if its first line is indented.

    Other text is returned unchanged, because `textwrap.dedent` also empties whitespace-only lines inside strings.
    """
    return textwrap.dedent(text) if text.lstrip("\n").startswith((" ", "\t")) else text


def has_statements(text: str) -> bool:
    """Return whether `text` is Python with an effect. Prose such as `Done` or `Answer: none` parses but has none."""
    tree = try_parse_module(text)
    return tree is not None and not all(map(_may_be_prose, tree.body))


def _may_be_prose(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Call)
    return isinstance(statement, ast.AnnAssign) and statement.value is None


class ProgramScore(NamedTuple):
    """Compared lexicographically: the text with the highest score is most likely the reply's answer."""

    is_new: bool
    overlap: int
    is_changed: bool
    """Separate from `is_new`, because a fix that only removes the last lines is a substring of the original."""
    is_valid_syntax: bool


class ProgramClassifier:
    """Classifies texts as replacements for one original program."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._defined_names = set(_DEFINITION_PATTERN.findall(code))
        self._stripped_lines = set(map(str.strip, code.split("\n"))) - {""}

    @property
    def is_original_blank(self) -> bool:
        """Whether there is no code yet, and therefore no defined name that identifies the answer."""
        return not self._stripped_lines

    def is_program(self, text: str) -> bool:
        """Return whether `text` may replace the original, as opposed to being an example, a test or prose."""
        if self._count_retained_definitions(text):
            return True
        if not self._defined_names:
            return has_statements(text) or bool(_DEFINITION_PATTERN.search(text))
        if self._defined_names.intersection(_CALL_PATTERN.findall(text)):
            return False  # calls the original's functions without defining them: an example or a test
        return bool(_DEFINITION_PATTERN.search(text) or re.search(r"\binput\(|\bstdin\b", text))

    def is_quotation(self, text: str) -> bool:
        return text.strip() in self._code

    def is_complete(self, text: str) -> bool:
        """Return whether `text` retains every top-level definition of the original and is not a quotation of it."""
        return self._count_retained_definitions(text) == len(self._defined_names) and not self.is_quotation(text)

    def score_program(self, text: str) -> ProgramScore:
        if self._defined_names:
            overlap = self._count_retained_definitions(text)
        elif self._stripped_lines:  # a script: an example shares few of its lines
            shared_lines = self._stripped_lines.intersection(map(str.strip, text.split("\n")))
            overlap = 2 * len(shared_lines) >= len(self._stripped_lines)
        else:
            overlap = any(not name.startswith("test") for name in _DEFINITION_PATTERN.findall(text))
        return ProgramScore(
            is_new=not self.is_quotation(text),
            overlap=overlap,
            is_changed=text.strip() != self._code.strip(),
            is_valid_syntax=try_parse_module(text) is not None,
        )

    def _count_retained_definitions(self, text: str) -> int:
        bound_names = _DEFINITION_PATTERN.findall(text) + _ASSIGNMENT_PATTERN.findall(text)
        return len(self._defined_names.intersection(bound_names))


def exclude_usage_examples(blocks: list[CodeBlock]) -> list[CodeBlock]:
    """Return the `blocks` that call nothing that only another block defines, or all `blocks` if there is none."""
    names_by_block = [set(_DEFINITION_PATTERN.findall(dedent_code(block.text))) for block in blocks]
    all_names = set().union(*names_by_block)
    return [
        block
        for block, own_names in zip(blocks, names_by_block, strict=True)
        if (all_names - own_names).isdisjoint(_CALL_PATTERN.findall(block.text))
    ] or blocks


def extract_unfenced_code(reply: str) -> str:
    """Return the code in a `reply` that has no code block, or an empty string if none is recognized."""
    if not (match := _CODE_START_PATTERN.search(reply)):
        return ""
    lines = source.split_lines(reply[match.start() :])
    for _ in range(_MAX_TRUNCATIONS):
        try:
            source.parse_source("".join(lines), "code")
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            if 0 < index < len(lines) and not lines[index][0].isspace() and not _CODE_START_PATTERN.match(lines[index]):
                del lines[index:]  # prose resumes at `index`
                continue
        except InputError:
            pass
        break
    return "".join(lines).rstrip() + "\n"
