"""Converts pasted text to Python by removing Markdown fences, interpreter prompts and extra indentation."""

import re
import textwrap
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.patches.code_blocks import find_code_blocks

_PYTHON_FENCE_LANGUAGES = ("", "python", "python3", "py", "pycon", "doctest")
# In text that starts as code, a fence or a prompt is inside a string, and the syntax error has another cause.
_CODE_START_PATTERN = re.compile(r"\s*(?:def|class|import|from) ")
_PROMPT_PATTERN = re.compile(r"(>>>|\.\.\.)(?: |$)")


class CleanedText(NamedTuple):
    text: str
    removed_artifacts: tuple[str, ...]
    """A description of each kind of artifact that was removed."""
    doctests: str
    """The entries of an interactive session that have output. They are not part of `text`."""


class _SessionEntry(NamedTuple):
    input_lines: list[str]
    output_lines: list[str]


def clean_pasted_text(text: str, source_name: str, *, keep_prompts: bool = False) -> CleanedText:
    """Remove paste artifacts from `text`. Text that already parses is returned unchanged.

    Args:
        text: The pasted code or tests.
        source_name: The name of `text` in error messages.
        keep_prompts: Whether to keep `>>>` prompts, which make tests doctests.
    """
    cleaned_text, removed_artifacts, doctests = source.normalize_source(text), [], ""
    cleaners = {
        "no-break spaces": _replace_no_break_spaces,
        "Markdown fences": _extract_fenced_code,
        "extra indentation": _dedent_if_indented,
    }
    for artifact, remove_artifact in cleaners.items():
        if (
            not _is_valid_syntax(cleaned_text, source_name)
            and (new_text := remove_artifact(cleaned_text)) != cleaned_text
        ):
            cleaned_text = new_text
            removed_artifacts.append(artifact)
    if not _is_valid_syntax(cleaned_text, source_name):
        if not keep_prompts and re.search(r"(?m)^>>> ", cleaned_text) and not _CODE_START_PATTERN.match(cleaned_text):
            cleaned_text, doctests = _split_session(cleaned_text)
            removed_artifacts.append("the >>> prompts and output" if doctests else "the >>> prompts")
        elif _is_valid_syntax(aligned_text := _align_with_first_line(cleaned_text), source_name):
            cleaned_text = aligned_text
            removed_artifacts.append("extra indentation")
    return CleanedText(cleaned_text if removed_artifacts else text, tuple(dict.fromkeys(removed_artifacts)), doctests)


def _is_valid_syntax(text: str, source_name: str) -> bool:
    try:
        source.parse_source(text, source_name)
    except SyntaxError:
        return False
    return True


def _replace_no_break_spaces(text: str) -> str:
    """Replace the no-break spaces with which web pages indent. Others are kept, since they may be inside a string."""
    return re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), text)


def _extract_fenced_code(text: str) -> str:
    if _CODE_START_PATTERN.match(text):
        return text
    return (
        "\n\n".join(block.text for block in find_code_blocks(text) if block.language in _PYTHON_FENCE_LANGUAGES) or text
    )


def _dedent_if_indented(text: str) -> str:
    first_line = next((line for line in text.split("\n") if line.strip()), "")
    return textwrap.dedent(text) if first_line[:1].isspace() else text


def _align_with_first_line(text: str) -> str:
    """Dedent the lines after the first separately. A selection that starts at a word omits the first indentation."""
    first_line, newline, other_lines = text.partition("\n")
    return first_line.lstrip() + newline + textwrap.dedent(other_lines)


def _split_session(text: str) -> tuple[str, str]:
    """Split the interactive session `text` into code (entries without output) and doctests (entries with output)."""
    entries: list[_SessionEntry] = []
    for line in text.split("\n"):
        prompt = _PROMPT_PATTERN.match(line)
        if prompt and prompt[1] == ">>>":
            entries.append(_SessionEntry([line[prompt.end() :]], []))
        elif entries:  # lines before the first prompt are the interpreter's banner
            input_lines, output_lines = entries[-1]
            is_in_block = input_lines[0].rstrip().endswith(":") and line[:1].isspace()  # IDLE has no `...` prompt
            if not output_lines and (prompt or is_in_block):
                input_lines.append(line[prompt.end() :] if prompt else line)
            elif line.strip():
                output_lines.append(line)
    code = "".join("\n".join(entry.input_lines) + "\n" for entry in entries if not entry.output_lines)
    doctests = "".join(
        ">>> " + "\n".join(["\n... ".join(entry.input_lines), *entry.output_lines]) + "\n"
        for entry in entries
        if entry.output_lines
    )
    return code.strip("\n") + "\n", doctests
