"""Text operators for missing or stray colons, commas, equals signs and other tokens."""

import re
from collections.abc import Iterator
from itertools import pairwise

from bugforge_env.fix_actions.registry import text_operator
from bugforge_env.fix_actions.syntax_repair.fault import Fault
from bugforge_env.fix_actions.syntax_repair.tokens import CLOSERS, HEADER_KEYWORDS, OPENERS, SourceLine, TextEdit

# These two map a replacement to its plausibility.
_SEPARATORS = {" + ": 0.3, " * ": 0.3, " == ": 0.3, " - ": 0.2, " in ": 0.2, " and ": 0.2, " < ": 0.12, " > ": 0.12}
_EQUALS_REPLACEMENTS = {"==": 1.0, "!=": 0.15, "<=": 0.05, ">=": 0.05, ":=": 0.03, " in ": 0.03}
_INFIX_TOKENS = frozenset("= += -= *= /= //= %= + - * / // % ** == != < > <= >= and or in".split())
_CALL_OR_ATTRIBUTE_PATTERN = re.compile(r"\b[\w.]+\((\w+)\)|\b\w+\.(\w+)")
_STARRED_NAME_PATTERN = re.compile(r"\*\*?[^\W\d]")
_MAX_SEARCHED_CHARS = 200
_MAX_NEARBY_NAMES = 4


@text_operator(
    name="mend_colon",
    prior=1.0,
    examples=[("if a\n    f()", "if a:\n    f()"), ("if a; f()", "if a: f()"), ("f():\ng()", "f()\ng()")],
)
def repair_colon(fault: Fault) -> Iterator[TextEdit]:
    """Insert or delete a colon, or replace other punctuation with a colon."""
    for line, line_weight in fault.suspicious_lines:
        last_token = line.tokens[-1]
        is_header = line.first_token_text in (*HEADER_KEYWORDS, "async", "match", "case") or "':'" in fault.message
        if last_token.text == ":":
            yield last_token.replace_with("", line_weight * (0.1 if is_header else 0.6))
        elif is_header and last_token.text in (";", ",", ".", "then", "do"):
            yield TextEdit(line.tokens[max(0, len(line.tokens) - 2)].end, last_token.end, ":", line_weight)
        elif is_header:
            yield last_token.insert_after(":", line_weight)
        for previous, token in pairwise(line.tokens):
            if token.text == ";" or (token.text in (",", "=") and "{" in line.text):
                yield token.replace_with(":", line_weight * 0.5 * fault.get_proximity(token))
            elif (previous.is_value_end or previous.text in ("else", "try", "lambda")) and token.text[0].isalnum():
                yield previous.insert_after(":", line_weight * fault.get_proximity(token) * (0.6 if is_header else 0.2))
            elif previous.text[-1] in "'\"" and token.is_value_start:
                yield previous.insert_after(":", line_weight * 0.3)


@text_operator(
    name="mend_equals",
    prior=1.0,
    examples=[("if a = 1: f()", "if a == 1: f()"), ("f(a) = 1", "f[a] = 1"), ("def f(a==1): 0", "def f(a=1): 0")],
)
def repair_equals_sign(fault: Fault) -> Iterator[TextEdit]:
    """Replace `=` with a comparison or the reverse, or rewrite an assignment so that its target is valid."""
    for line, line_weight in fault.suspicious_lines:
        keyword = line.first_token_text
        equals_signs = [token for token in line.tokens if token.text == "="]
        for token in equals_signs:
            token_weight = line_weight * (1.0 if keyword in (*HEADER_KEYWORDS, "return", "assert") else 0.5)
            for text, plausibility in _EQUALS_REPLACEMENTS.items():
                yield token.replace_with(text, token_weight * plausibility)
            if keyword == "for":
                yield token.replace_with("in", line_weight)
        yield from (token.replace_with("=", line_weight * 0.3) for token in line.tokens if token.text in ("==", ":="))
        if len(equals_signs) == 1 and "assign" in fault.message and keyword not in (*HEADER_KEYWORDS, "return"):
            target = fault.code[line.tokens[0].start : equals_signs[0].start].strip()
            value = fault.code[equals_signs[0].end : line.tokens[-1].end].strip()
            yield line.replace_code(f"{value} = {target}", line_weight * 0.6)
            if target.endswith(")"):
                yield line.replace_code(f"{target[:-1].replace('(', '[', 1)}] = {value}", line_weight * 0.8)


@text_operator(name="mend_comma", prior=0.8, examples=[("f(a b)", "f(a, b)"), ("f(a,, b)", "f(a, b)")])
def repair_comma(fault: Fault) -> Iterator[TextEdit]:
    """Insert or delete a comma, or replace other punctuation with a comma."""
    for line, line_weight in fault.suspicious_lines:
        for (previous, _), (token, depth) in pairwise(line.iter_bracket_depths()):
            is_separated = previous.end < token.start
            if previous.is_value_end and token.is_value_start and (token.text not in OPENERS or is_separated):
                yield previous.insert_after(",", line_weight * (0.9 if depth else 0.5))
            elif depth and previous.is_value_end and _STARRED_NAME_PATTERN.match(fault.code, token.start):
                yield previous.insert_after(",", line_weight * (0.9 if is_separated else 0.2))
            elif token.text == "," and not previous.is_value_end:
                yield token.replace_with("", line_weight * 0.8)
            elif token.text in (";", ".", ":") and depth:
                yield token.replace_with(",", line_weight * 0.3 * fault.get_proximity(token))
        if line.tokens[-1].is_value_end and "comma" in fault.message:
            yield line.tokens[-1].insert_after(",", line_weight * 0.6)


@text_operator(
    name="add_operator", prior=0.7, examples=[("x = 2 n", "x = 2 * n"), ("x = 2n", "x = 2 * n"), ("x f(1)", "x = f(1)")]
)
def insert_infix_operator(fault: Fault) -> Iterator[TextEdit]:
    """Insert an operator, a dot or a line break between two adjacent values."""
    for line, line_weight in fault.suspicious_lines:
        for (previous, _), (token, depth) in pairwise(line.iter_bracket_depths()):
            if not previous.is_value_end or token.text in OPENERS:
                continue
            gap = (previous.end, token.start)
            if token.is_value_start:
                for text, plausibility in _SEPARATORS.items():
                    yield TextEdit(*gap, text, line_weight * plausibility)
                yield TextEdit(*gap, ".", line_weight * 0.2)
                is_split_name = fault.is_known_name(f"{previous.text}_{token.text}")
                yield TextEdit(*gap, "_", line_weight * (0.9 if is_split_name else 0.05))
                yield TextEdit(*gap, "", line_weight * (0.9 if fault.name_counts[previous.text + token.text] else 0.05))
                if line.first_token_text == "for":
                    yield TextEdit(*gap, " in ", line_weight)
                if not depth and line.first_token_text not in (*HEADER_KEYWORDS, "return") and " = " not in line.text:
                    yield TextEdit(*gap, " = ", line_weight * 0.8)
                    yield TextEdit(*gap, " += ", line_weight * 0.3)
            if not depth and token.text.isidentifier() and fault.get_proximity(token) == 1:
                yield TextEdit(*gap, "\n" + line.indent, line_weight * 0.2)
        for token in line.tokens:
            name = token.text.lstrip("0123456789")
            if name != token.text and name.isidentifier():
                yield token.replace_with(f"{token.text.removesuffix(name)} * {name}", line_weight * 0.8)
                yield token.replace_with(name, line_weight * 0.5)


@text_operator(name="add_operand", prior=0.6, examples=[("n +=", "n += 1"), ("x = a +", "x = a + 1")])
def insert_operand(fault: Fault) -> Iterator[TextEdit]:
    """Insert a constant or a nearby name as a missing right operand, or an empty string before a dot."""
    for line, line_weight in fault.suspicious_lines:
        for token, next_token in line.iter_with_next():
            if token.text in _INFIX_TOKENS and (next_token is None or next_token.text in (*CLOSERS, ":", ",", ";")):
                if token.text == "=":
                    operands = {"1": 0.3, "0": 0.9, "[]": 0.4, '""': 0.2, "{}": 0.2}
                else:
                    operands = {"1": 0.9, "0": 0.3}
                operands |= dict.fromkeys(_find_nearby_names(fault, line), 0.2)
                for text, plausibility in operands.items():
                    yield token.insert_after(f" {text}", line_weight * plausibility)
            elif next_token and next_token.text == "." and not token.is_value_end:
                yield token.insert_after('""', line_weight * 0.6)
                yield token.replace_with('""', line_weight * 0.6)


def _find_nearby_names(fault: Fault, line: SourceLine) -> list[str]:
    """Return the first names in `line` and around the error that are neither called nor attributes."""
    names = (
        token.text
        for nearby_line in (line, *fault.get_nearby_lines(3))
        for token in nearby_line.tokens
        if token.is_name and fault.code[token.end : token.end + 1] != "(" and fault.code[token.start - 1] != "."
    )
    return list(dict.fromkeys(names))[:_MAX_NEARBY_NAMES]


@text_operator(
    name="drop_stray_text", prior=0.5, examples=[("x = a + * b", "x = a + b"), ("x = 1$", "x = 1"), ("x = 07", "x = 7")]
)
def delete_stray_text(fault: Fault) -> Iterator[TextEdit]:
    """Delete a stray token, or all text before or after a statement on its line."""
    for line, line_weight in fault.suspicious_lines:
        for previous, token in line.iter_with_previous():
            proximity = fault.get_proximity(token)
            if token.text[0] == "0" and token.text.isdigit() and token.text.strip("0"):
                yield token.replace_with(token.text.lstrip("0"), line_weight)
            if token.text in OPENERS or token.text in CLOSERS:
                continue
            if token.text in "$?`\\@" or not token.text.isascii() or (previous and previous.text == token.text):
                yield fault.delete_token(token, line_weight)
            elif proximity > 0.25:
                is_valid_value = token.is_value_end and (fault.is_known_name(token.text) or not token.is_name)
                yield fault.delete_token(token, line_weight * (proximity * (0.2 if is_valid_value else 0.4)))
            if previous and proximity == 1:
                plausibility = 0.3 if token.text == "return" else 0.05
                yield TextEdit(line.tokens[0].start, token.start, "", line_weight * plausibility)
                yield TextEdit(previous.end, line.tokens[-1].end, "", line_weight * 0.05)


@text_operator(
    name="simplify_target",
    prior=0.8,
    examples=[("def f(self.a): 0", "def f(a): 0"), ("for int(a) in b: 0", "for a in b: 0")],
)
def simplify_target(fault: Fault) -> Iterator[TextEdit]:
    """Replace an attribute or a call with a plain name where only a name is valid."""
    line = fault.line
    if line.first_token_text == "def" or "for" in (token.text for token in line.tokens) or "assign" in fault.message:
        for match in _CALL_OR_ATTRIBUTE_PATTERN.finditer(line.text[:_MAX_SEARCHED_CHARS]):
            start, end = line.start + match.start(), line.start + match.end()
            if start <= fault.offset <= end + 1 and not line.text[: match.start()].endswith("def "):
                yield TextEdit(start, end, match[1] or match[2])
