"""Selects the part of a reply that is the patch, and applies it."""

import re
from contextlib import suppress
from functools import reduce
from typing import Literal, NamedTuple

from bugforge_env import source
from bugforge_env.errors import InputError
from bugforge_env.patches.code_blocks import DIFF_LANGUAGES, CodeBlock, find_code_blocks, strip_reasoning
from bugforge_env.patches.hunks import PatchError, check_hunk_count
from bugforge_env.patches.programs import (
    ProgramClassifier,
    dedent_code,
    exclude_usage_examples,
    extract_unfenced_code,
    has_statements,
    try_parse_module,
)
from bugforge_env.patches.search_replace import SEARCH_MARKER_PATTERN, apply_search_replace
from bugforge_env.patches.unified_diffs import DIFF_START_PATTERN, apply_diff

MAX_REPLY_CHARS = 2 * source.MAX_CODE_CHARS
NO_CHANGES = "NO CHANGES"
"""The reply that leaves the code unchanged."""
CUT_OFF = "\n[the reply was cut off here]"
"""The suffix that an agent appends to a reply truncated at the token limit. As text, it is recorded with the action."""

_NO_CHANGES_PATTERN = re.compile(r"(?im)^[*`\"' ]*+no[ _]changes?(?: (?:are |is )?(?:needed|required))?[*`\"'.! ]*+$")
_BINARY_PATTERN = re.compile("[\0\ud800-\udfff]")
_PYTHON_LANGUAGES = ("", "python", "python3", "py", "py3", "code")


class AppliedReply(NamedTuple):
    """The patched code, and the format in which the reply gave the patch."""

    code: str
    format: Literal["program", "diff", "search/replace", "no changes"]


def apply_reply(code: str, reply: str) -> AppliedReply:
    """Find the patch in `reply` and apply it to `code`.

    Args:
        code: The current program, with LF line endings.
        reply: Arbitrary text that should contain a whole program, a unified diff, search/replace blocks or
            `NO_CHANGES`. It ends with `CUT_OFF` if it was truncated.

    Raises:
        PatchError: If `reply` contains no applicable patch, or a size limit is exceeded. No other exception is raised.
    """
    if len(reply) > MAX_REPLY_CHARS:
        raise PatchError(f"the reply's {len(reply):,} characters are over the limit of {MAX_REPLY_CHARS:,}")
    if _BINARY_PATTERN.search(reply):
        raise PatchError("the reply holds binary data, not text")
    is_truncated = reply.endswith(CUT_OFF)
    try:
        answer = strip_reasoning(source.normalize_source(reply.removesuffix(CUT_OFF)), code)
        result = _apply_answer(code, answer, is_truncated=is_truncated)
        source.check_text(result.code, "the patched code", source.MAX_CODE_CHARS)
        source.check_nesting(result.code)
    except InputError as error:
        raise PatchError(f"the reply was cut off, and {error}" if is_truncated else str(error)) from None
    return result


def _apply_answer(code: str, answer: str, *, is_truncated: bool) -> AppliedReply:
    """Apply `answer`, which is a reply without its reasoning, to `code`."""
    if not answer.strip():
        raise PatchError("the reply is empty")
    classifier = ProgramClassifier(code)
    # Check for a bare program first, because its string literals may contain any fence or marker.
    if not is_truncated and has_statements(program := dedent_code(answer)) and classifier.is_program(program):
        return AppliedReply(program, "program")
    blocks = [] if DIFF_START_PATTERN.match(answer) else find_code_blocks(answer)
    check_hunk_count(len(blocks), "code blocks")
    if blocks:
        usable_blocks = [block for block in blocks if block.is_closed or not is_truncated]
        result = _apply_code_blocks(code, answer, usable_blocks, classifier)
    else:
        result = _apply_unfenced_answer(code, answer, classifier, is_truncated=is_truncated)
    if _NO_CHANGES_PATTERN.search(answer) and (result is None or classifier.is_quotation(result.code)):
        return AppliedReply(code, "no changes")
    if result is None:
        raise PatchError("it holds no whole program, unified diff or search/replace block")
    return result


def _apply_unfenced_answer(
    code: str, answer: str, classifier: ProgramClassifier, *, is_truncated: bool
) -> AppliedReply | None:
    if SEARCH_MARKER_PATTERN.search(answer):
        return AppliedReply(apply_search_replace(code, answer), "search/replace")
    if is_truncated:  # no closing delimiter shows whether a program or a diff is complete
        return None
    if DIFF_START_PATTERN.search(answer):
        return AppliedReply(apply_diff(code, answer, allow_prose=True), "diff")
    program = extract_unfenced_code(answer)
    return AppliedReply(program, "program") if classifier.is_program(program) else None


def _apply_code_blocks(
    code: str, answer: str, blocks: list[CodeBlock], classifier: ProgramClassifier
) -> AppliedReply | None:
    edit_blocks = [block for block in blocks if _is_edit_block(block)]
    program_block = _select_program_block([block for block in blocks if block not in edit_blocks], classifier)
    is_complete = program_block is not None and classifier.is_complete(dedent_code(program_block.text))
    # With both a complete program and edits, the later one takes precedence, unless the edits do not apply.
    is_program_last = program_block and edit_blocks and blocks.index(program_block) > blocks.index(edit_blocks[-1])
    if not (is_complete and is_program_last):
        try:
            if result := _apply_edit_blocks(code, answer, blocks, edit_blocks):
                return result
        except PatchError:
            if not is_complete:
                raise
    if program_block is None:
        is_single_block = len(blocks) == 1 and answer.strip().startswith("```") and answer.strip().endswith("```")
        return AppliedReply(blocks[0].text, "program") if is_single_block and has_statements(blocks[0].text) else None
    program = dedent_code(program_block.text)
    if not program_block.is_closed and try_parse_module(program) is None:
        raise PatchError("the reply ends in the middle of its code")
    return AppliedReply(program, "program")


def _is_edit_block(block: CodeBlock) -> bool:
    """Return whether `block` is a unified diff or contains search/replace blocks."""
    has_edit_marker = (
        block.language in DIFF_LANGUAGES
        or DIFF_START_PATTERN.search(block.text)
        or SEARCH_MARKER_PATTERN.search(block.text)
    )
    return bool(has_edit_marker) and not has_statements(block.text)


def _select_program_block(blocks: list[CodeBlock], classifier: ProgramClassifier) -> CodeBlock | None:
    """Return the highest-scoring program in `blocks`. On a tie, return the last, since models correct themselves."""
    program_blocks = [
        block
        for block in reversed(blocks)
        if block.language in (*_PYTHON_LANGUAGES, *DIFF_LANGUAGES) and classifier.is_program(dedent_code(block.text))
    ]
    if classifier.is_original_blank:
        program_blocks = exclude_usage_examples(program_blocks)
    if len(program_blocks) == 1:  # scoring would parse it
        return program_blocks[0]
    return max(program_blocks, key=lambda block: classifier.score_program(dedent_code(block.text)), default=None)


def _apply_edit_blocks(
    code: str, answer: str, blocks: list[CodeBlock], edit_blocks: list[CodeBlock]
) -> AppliedReply | None:
    search_replace_texts = [block.text for block in edit_blocks if SEARCH_MARKER_PATTERN.search(block.text)]
    if len(SEARCH_MARKER_PATTERN.findall(answer)) > sum(
        len(SEARCH_MARKER_PATTERN.findall(block.text)) for block in blocks
    ):
        search_replace_texts = [answer]  # some search/replace blocks are outside the fences
    if search_replace_texts:
        return AppliedReply(apply_search_replace(code, "".join(search_replace_texts)), "search/replace")
    if not edit_blocks:
        has_unfenced_diff = DIFF_START_PATTERN.search(answer) and not any(
            DIFF_START_PATTERN.search(block.text) for block in blocks
        )
        if has_unfenced_diff and blocks:
            return AppliedReply(apply_diff(code, answer, allow_prose=True), "diff")
        return None
    if len(edit_blocks) > 1:
        with suppress(PatchError):  # if the diffs do not apply in sequence, the last one supersedes the others
            return AppliedReply(reduce(apply_diff, (block.text for block in edit_blocks), code), "diff")
    return AppliedReply(apply_diff(code, edit_blocks[-1].text), "diff")
