"""The parser for the action in a model's reply. Its error messages are part of the agent's observation."""

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.patches import CUT_OFF, MAX_REPLY_CHARS, PatchError
from bugforge_env.patches.code_blocks import strip_reasoning

PAGE_VERBS = ("open", "click", "type", "select", "press", "back", "reload", "page")
_ACTION_LINE = re.compile(r"(?im)^[*`]*+ACTION[*`]*+:[*`]*+[ \t]*+(.*)\n?")
_FIRST_LINE = re.compile(r"\s*+(?:```\w*+\n)?(.*)\n?")
_MAX_LINE_CHARS = 10_000


class AppAction(NamedTuple):
    verb: str
    arguments: list[str]
    body: str
    """The text after the action line, verbatim."""
    line: str
    """The action line without its `ACTION:` marker."""


def parse_action(reply: str, verbs: Collection[str]) -> AppAction:
    """Parse the first line of `reply` that is marked `ACTION:`, or its first line if none is marked.

    Raises:
        PatchError: `reply` is malformed, or its verb is not in `verbs`. No input raises any other exception.
    """
    if len(reply) > MAX_REPLY_CHARS:
        raise PatchError(f"the reply's {len(reply):,} characters are over the limit of {MAX_REPLY_CHARS:,}")
    if reply.endswith(CUT_OFF):
        raise PatchError("the reply was cut off")
    text = source.normalize_source(reply)
    if not _ACTION_LINE.match(text):  # the body of an action may contain reasoning tags as data
        text = strip_reasoning(text, "")
    match = _ACTION_LINE.search(text) or _FIRST_LINE.match(text)
    assert match
    line = match[1].strip().strip("`")
    if len(line) > _MAX_LINE_CHARS:
        raise PatchError(f"the action's line is over the limit of {_MAX_LINE_CHARS:,} characters")
    verb, _, argument_text = " ".join(line.split(None, 1)).partition(" ")
    if verb.lower() not in verbs:
        raise PatchError(f"the reply has no line `ACTION: ...` with one of {', '.join(verbs)}")
    lexer = shlex.shlex(argument_text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.quotes = True, "", '"'  # an apostrophe is not a quote
    try:
        return AppAction(verb.lower(), list(lexer), text[match.end() :], line)
    except ValueError as error:
        raise PatchError(f"the action cannot be split into words: {error}") from None


def format_submission(diff: str) -> str:
    """Return the reply that applies `diff` and ends the episode."""
    return f"ACTION: submit\n{diff}"
