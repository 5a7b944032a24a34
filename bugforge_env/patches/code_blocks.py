"""Extracts code blocks, in Markdown fences or [PYTHON] tags, from a reply, and strips a model's reasoning."""

import re
from typing import NamedTuple

from bugforge_env.patches.hunks import PatchError, split_on_newlines

DIFF_LANGUAGES = ("diff", "patch", "udiff")

_REASONING_TAGS = ("think", "thinking", "reasoning", "thought")
_FENCE_PATTERN = re.compile(r"(?P<indent> *+)(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<language>[\w+#.-]*+)[^`]*+")
_FENCE_AFTER_PROSE_PATTERN = re.compile(r"(?P<indent>)[^`]++(?P<fence>`{3,}+)(?P<language>\w++)[ \t]*+")
_OPENING_TAG, _CLOSING_TAG = "[PYTHON]", "[/PYTHON]"


class CodeBlock(NamedTuple):
    text: str
    language: str
    is_closed: bool
    """False if the reply ends before the closing fence or tag."""


def format_code_block(text: str, language: str = "python") -> str:
    """Return `text` as a Markdown code block of `language`, with a fence longer than any backtick run in `text`."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def strip_reasoning(reply: str, code: str) -> str:
    """Return `reply` without its reasoning section, such as `<think>...</think>`.

    Args:
        reply: A model's reply.
        code: The code under repair. A closing tag that occurs in it does not count unless `reply` starts with the
            opening tag.

    Raises:
        PatchError: If `reply` ends inside the reasoning section.
    """
    for tag in _REASONING_TAGS:
        opening_tag, closing_tag = f"<{tag}>", f"</{tag}>"
        if reply.lstrip().startswith(opening_tag):
            if closing_tag not in reply:
                raise PatchError("the reply ends inside its reasoning, before any answer")
            reply = reply.partition(closing_tag)[2].lstrip("\n")
        elif closing_tag not in code and (match := re.search(f"(?m)^{closing_tag}|{closing_tag}$", reply)):
            # Some chat templates emit the opening tag themselves, so the reply starts inside the reasoning.
            prefix, separator, _ = reply[: match.start()].partition(opening_tag)
            reply = (prefix if separator else "") + reply[match.end() :].lstrip("\n")
    return reply


def find_code_blocks(reply: str) -> list[CodeBlock]:
    """Return the non-blank code blocks of `reply`, in order."""
    lines, blocks, index = split_on_newlines(reply), [], 0
    while index < len(lines):
        line = lines[index]
        if opening := _FENCE_PATTERN.fullmatch(line) or _FENCE_AFTER_PROSE_PATTERN.fullmatch(line):
            block, index = _parse_fenced_block(lines, index + 1, opening)
            blocks.append(_unwrap_block(block) if block.text.lstrip().startswith(_OPENING_TAG) else block)
        elif _has_opening_tag(line):
            block, index = _parse_tagged_block(lines, index)
            blocks.append(_unwrap_block(block) if block.text.lstrip().startswith("```") else block)
        else:
            index += 1
    return [block for block in blocks if block.text.strip()]


def _has_opening_tag(line: str) -> bool:
    """Return whether `line` opens a tagged block, as opposed to mentioning the tag in prose."""
    line = line.strip()
    return line.startswith(_OPENING_TAG) or line.endswith(_OPENING_TAG) or f": {_OPENING_TAG}" in line


def _unwrap_block(block: CodeBlock) -> CodeBlock:
    """Return the block nested in `block`. Models put fences inside tags, and tags inside fences."""
    lines = block.text.strip().split("\n")
    opening = _FENCE_PATTERN.fullmatch(lines[0])
    inner_block, _ = _parse_fenced_block(lines, 1, opening) if opening else _parse_tagged_block(lines, 0)
    return inner_block._replace(is_closed=inner_block.is_closed or block.is_closed)


def _parse_fenced_block(lines: list[str], start: int, opening: re.Match[str]) -> tuple[CodeBlock, int]:
    """Return the block whose body begins at `lines[start]`, and the index of the first line after the block."""
    fence, fence_indent, language = opening["fence"], len(opening["indent"]), opening["language"].lower()
    # As in Markdown, a fence with 4 more spaces of indentation is part of the code. In a diff, 1 space suffices.
    max_closing_indent = fence_indent + (0 if language in DIFF_LANGUAGES else 3)
    body: list[str] = []
    for index in range(start, len(lines)):
        line = lines[index]
        text, indent = line.strip(), len(line) - len(line.lstrip(" "))
        if indent <= max_closing_indent and text.startswith(fence) and not text.strip(fence[0]):
            return _make_block(body, language, is_closed=True), index + 1
        body.append(line[min(fence_indent, indent) :])
    for index, line in enumerate(body):
        if line.rstrip().endswith(fence):  # the closing fence shares the last line of the code
            last_line = line.rstrip().removesuffix(fence)
            return _make_block([*body[:index], last_line], language, is_closed=True), start + index + 1
    return _make_block(body, language, is_closed=False), len(lines)


def _parse_tagged_block(lines: list[str], start: int) -> tuple[CodeBlock, int]:
    """Return the block whose opening tag is in `lines[start]`, and the index of the first line after the block."""
    body = []
    for index in range(start, len(lines)):
        line = lines[index].partition(_OPENING_TAG)[2].lstrip() if index == start else lines[index]
        line, closing_tag, _ = line.partition(_CLOSING_TAG)
        if line.strip() or not (closing_tag or index == start):
            body.append(line)
        if closing_tag:
            return _make_block(body, "python", is_closed=True), index + 1
    return _make_block(body, "python", is_closed=False), len(lines)


def _make_block(lines: list[str], language: str, *, is_closed: bool) -> CodeBlock:
    return CodeBlock("".join(f"{line}\n" for line in lines), language, is_closed)
