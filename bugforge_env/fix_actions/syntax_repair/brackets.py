"""Text operators for unbalanced brackets and quotes."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from bugforge_env.fix_actions.registry import text_operator
from bugforge_env.fix_actions.syntax_repair.fault import Fault
from bugforge_env.fix_actions.syntax_repair.tokens import (
    CLOSER_BY_OPENER,
    CLOSERS,
    HEADER_KEYWORDS,
    OPENER_BY_CLOSER,
    OPENERS,
    SourceLine,
    TextEdit,
    Token,
)

_CLOSER_PLAUSIBILITY_BY_NEXT_TOKEN = {
    **dict.fromkeys((*CLOSERS, ":", "=", "+=", "-=", ";"), 0.7),
    **dict.fromkeys((",", "in", "for", "if", "else", "and", "or", "==", "!=", "<", ">", "<=", ">=", "->"), 0.5),
}
_OPENER_LINE_PATTERN = re.compile(r"on line (\d+)")
_STRING_START_PATTERN = re.compile(r"[(\[{,=+:] *|\b(?:return|in) +")
_STRING_END_PATTERN = re.compile(r"""[])},:.+'"]| +(?=[^\w ]|(?:and|or|if|else|for|in|not)\b)|$""")
_VALUE_END_PATTERN = re.compile(r"[\w)\]]$(?<!\b[rbfRBF])")
"""A lone `f`, `r` or `b` before a quote is a string prefix, not the end of a value."""
_MAX_CONTINUATION_LINES = 12
_MAX_TRIPLE_QUOTE_LINES = 8
_MAX_STRING_ENDS = 12


def _find_unmatched_brackets(line: SourceLine) -> tuple[list[Token], list[Token]]:
    """Return the openers and the closers that have no matching bracket of the same type in `line`."""
    openers: list[Token] = []
    closers: list[Token] = []
    for token in line.tokens:
        if token.text in OPENERS:
            openers.append(token)
        elif token.text in CLOSERS:
            if matching_openers := [opener for opener in openers if opener.text == OPENER_BY_CLOSER[token.text]]:
                openers.remove(matching_openers[-1])
            else:
                closers.append(token)
    return openers, closers


def _get_suspicious_lines(fault: Fault) -> list[tuple[SourceLine, float]]:
    """Return `fault.suspicious_lines`, and the line of the mismatched opener if the error message names one."""
    if "parenthesis" in fault.message and (match := _OPENER_LINE_PATTERN.search(fault.message)):
        return [*fault.suspicious_lines, (fault.get_line(int(match[1])), 0.8)]
    return fault.suspicious_lines


def _get_last_expression_token(line: SourceLine) -> Token:
    """Return the last token of `line`, ignoring a trailing colon or comma."""
    return line.tokens[-2 if line.last_token_text in (":", ",") and len(line.tokens) > 1 else -1]


@text_operator(
    name="close_bracket",
    prior=1.0,
    examples=[("x = f(a", "x = f(a)"), ("if f(g(a: h()", "if f(g(a)): h()"), ("n = len(a - 1", "n = len(a) - 1")],
)
def close_bracket(fault: Fault) -> Iterator[TextEdit]:
    """Insert a missing closing bracket at each possible position, or delete the opening bracket."""
    for line, line_weight in _get_suspicious_lines(fault):
        openers, _ = _find_unmatched_brackets(line)
        if not openers:
            continue
        all_closers = "".join(CLOSER_BY_OPENER[opener.text] for opener in reversed(openers))
        yield _get_last_expression_token(line).insert_after(all_closers, line_weight)
        yield line.tokens[-1].insert_after(all_closers, line_weight * 0.6)
        if line.first_token_text in HEADER_KEYWORDS:
            yield line.tokens[-1].insert_after(all_closers + ":", line_weight * 0.5)
            colons = (token for token in line.tokens if token.text == ":")
            yield from (colon.insert_before(all_closers, line_weight * 0.6) for colon in colons)
        for opener_text in dict.fromkeys(opener.text for opener in openers):
            yield from _balance_opener_in_line(fault, line, opener_text, line_weight)
        for continuation in islice(fault.iter_lines_below(line), _MAX_CONTINUATION_LINES):
            if len(continuation.indent) <= len(line.indent) and continuation.first_token_text not in CLOSERS:
                break
            if continuation.tokens:
                last_token = _get_last_expression_token(continuation)
                yield last_token.insert_after(CLOSER_BY_OPENER[openers[0].text], line_weight * 0.4)
                yield last_token.insert_after(all_closers, line_weight * 0.3)


def _balance_opener_in_line(fault: Fault, line: SourceLine, opener_text: str, line_weight: float) -> Iterator[TextEdit]:
    """Yield edits that insert the closer for `opener_text` between two tokens of `line`, or delete such an opener."""
    openers = [token for token in line.tokens if token.text == opener_text]
    for previous, token in pairwise(line.tokens):
        if previous.start >= openers[0].start and (previous.is_value_end or previous.text in (opener_text, ":")):
            plausibility = _CLOSER_PLAUSIBILITY_BY_NEXT_TOKEN.get(token.text, 0.15 if token.text in OPENERS else 0.35)
            yield previous.insert_after(
                CLOSER_BY_OPENER[opener_text], line_weight * plausibility * (1 if previous.is_value_end else 0.4)
            )
    for opener in openers:
        is_after_name = fault.code[opener.start - 1 : opener.start].isalnum()
        yield opener.replace_with("", line_weight * (0.02 if is_after_name else 0.4))


@text_operator(
    name="match_bracket",
    prior=0.9,
    examples=[("x = f(a))", "x = f(a)"), ("x = a + b) * c", "x = (a + b) * c"), ("x = a[0)", "x = a[0]")],
)
def match_bracket(fault: Fault) -> Iterator[TextEdit]:
    """Delete an unmatched closing bracket, insert its opening bracket, or change the bracket's type."""
    for line, line_weight in _get_suspicious_lines(fault):
        openers, closers = _find_unmatched_brackets(line)
        for previous, token in pairwise(line.tokens):
            if previous.text in CLOSERS and token.text in CLOSERS and "does not match" in fault.message:
                yield TextEdit(previous.start, token.end, token.text + previous.text, line_weight * 0.7)
        for closer in closers[:2]:
            if match := re.search(r"opening parenthesis '(.)'", fault.message):
                yield closer.replace_with(CLOSER_BY_OPENER[match[1]], line_weight)
            yield from (opener.replace_with(OPENER_BY_CLOSER[closer.text], line_weight * 0.6) for opener in openers)
            for token in line.tokens:
                if token.text == closer.text:
                    yield token.replace_with("", line_weight * (0.9 if token is closer else 0.4))
            yield from _insert_opener(fault, line, closer, line_weight)


def _insert_opener(fault: Fault, line: SourceLine, closer: Token, line_weight: float) -> Iterator[TextEdit]:
    opener_text = OPENER_BY_CLOSER[closer.text]
    for previous, token in line.iter_with_previous():
        if token.start > closer.start:
            break
        if previous and previous.is_value_end:
            if token.is_value_start or token is closer or token.text == "-":
                plausibility = 0.9 if token.is_value_start else 0.4
                yield TextEdit(previous.end, token.start, opener_text, line_weight * plausibility)
        elif (token.is_value_start or token.text in ("-", "not")) and not (previous and previous.text == "."):
            yield token.insert_before(opener_text, line_weight * 0.4)
        # Without the opener, two names are read as one unknown name.
        if token.is_name and not fault.is_known_name(token.text):
            for split_index in range(1, min(len(token.text), 30)):
                prefix, suffix = token.text[:split_index], token.text[split_index:]
                if (fault.name_counts[prefix] or fault.is_known_name(prefix) or line.first_token_text == "def") and (
                    suffix.isdigit() or fault.name_counts[suffix] or fault.is_known_name(suffix)
                ):
                    yield token.replace_with(prefix + opener_text + suffix, line_weight)


@text_operator(
    name="add_parentheses",
    prior=0.6,
    examples=[("def f: 0", "def f(): 0"), ("f(a for a in b, 1)", "f((a for a in b), 1)")],
)
def add_parentheses(fault: Fault) -> Iterator[TextEdit]:
    """Insert both parentheses of a definition, a call, a generator expression or a tuple in a comprehension."""
    for line, line_weight in fault.suspicious_lines:
        tokens, last_token = line.tokens, _get_last_expression_token(line)
        if line.first_token_text == "def" and len(tokens) > 1 and "(" not in line.text:
            yield tokens[1].insert_after("()", line_weight)
        for previous, token in pairwise(tokens):
            is_separated = previous.end < token.start
            if previous.is_name and token.is_value_start and is_separated and fault.is_known_name(previous.text):
                for end in dict.fromkeys((token.end, last_token.end)):
                    yield TextEdit(previous.end, end, f"({fault.code[token.start : end]})", line_weight * 0.4)
        if "parenthes" in fault.message and line is fault.line:
            for token in tokens:
                if token.start > fault.offset and token.text in (",", "for", ")"):
                    expression = fault.code[fault.offset : token.start].rstrip()
                    yield TextEdit(fault.offset, fault.offset + len(expression), f"({expression})", line_weight * 0.8)


@text_operator(
    name="mend_quote",
    prior=1.0,
    examples=[('f("a)', 'f("a")'), ("f(a')", "f(a)"), ("f('a\")", "f('a')"), ('"""Why.\nf()', '"""Why."""\nf()')],
)
def repair_quote(fault: Fault) -> Iterator[TextEdit]:
    """Insert a string's missing quote at each possible position, or delete a stray quote."""
    for triple_quote in ('"""', "'''"):
        if fault.code.count(triple_quote) % 2:
            yield from _repair_triple_quote(fault, triple_quote)
    for token in fault.line.tokens:
        if token.text in ("'", '"'):
            yield from _repair_single_quote(fault, token.text)
            break


def _repair_single_quote(fault: Fault, quote: str) -> Iterator[TextEdit]:
    code, line = fault.code, fault.line
    line_end = line.start + len(line.text.rstrip())
    quote_offsets = [line.start + match.start() for match in islice(re.finditer(quote, line.text), _MAX_STRING_ENDS)]
    for offset in reversed(quote_offsets):
        weight = 1.0 if offset == quote_offsets[-1] else 0.6
        text_before, text_after = code[line.start : offset], code[offset + 1 : line_end]
        is_closing = bool(_VALUE_END_PATTERN.search(text_before[-3:]))
        next_word = re.match(r"\w+", text_after)
        is_stray = is_closing or not text_after or (next_word and fault.is_known_name(next_word[0]))
        yield TextEdit(offset, offset + 1, "", weight * (0.8 if is_stray else 0.3))
        yield TextEdit(offset, offset + 1, "\\" + quote, weight * (0.9 if is_closing and next_word else 0.02))
        for match in islice(_STRING_END_PATTERN.finditer(text_after), _MAX_STRING_ENDS):
            string_end = offset + 1 + match.start()
            if match[0] in ("'", '"') and match[0] != quote:
                yield TextEdit(string_end, string_end + 1, quote, weight)
            elif not is_closing:
                plausibility = 0.4 if match[0] == "" else 0.75 if match.start() else 0.6
                yield TextEdit(string_end, string_end, quote, weight * plausibility)
        for match in list(_STRING_START_PATTERN.finditer(text_before))[-3:]:
            yield TextEdit(line.start + match.end(), line.start + match.end(), quote, weight * 0.5)


def _repair_triple_quote(fault: Fault, triple_quote: str) -> Iterator[TextEdit]:
    """Yield edits for each unbalanced `triple_quote` on or above the error's line.

    One missing quote inverts all later strings, and Python reports only the last of them.
    """
    lines = (fault.line, *fault.iter_lines_above(fault.line))
    for line in islice((line for line in lines if line.text.count(triple_quote) % 2), _MAX_TRIPLE_QUOTE_LINES):
        offset, text = line.start + line.text.index(triple_quote), line.text.rstrip()
        if text.strip() != triple_quote and text.endswith(triple_quote):
            content_start = line.start + len(text) - len(text.lstrip().lstrip(triple_quote))
            yield TextEdit(line.start + len(line.indent), content_start, triple_quote, 0.9)
        yield TextEdit(offset, offset + 3, "", 0.3)
        for distance, last_line in enumerate((line, *islice(fault.iter_lines_below(line), _MAX_CONTINUATION_LINES))):
            end = last_line.start + len(last_line.text.rstrip())
            start = max(offset + 3, last_line.start + len(last_line.text.rstrip().rstrip("'\"")))
            yield TextEdit(start, end, triple_quote, 0.5**distance)
