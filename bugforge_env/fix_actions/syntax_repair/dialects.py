"""Text operators for the syntax of other languages and Python 2, and for typographic characters in pasted code."""

import re
import unicodedata
from collections.abc import Iterator

from bugforge_env.fix_actions.registry import text_operator
from bugforge_env.fix_actions.syntax_repair.fault import Fault
from bugforge_env.fix_actions.syntax_repair.tokens import HEADER_KEYWORDS, TextEdit

_FOREIGN_OPERATORS = {"&&": "and", "||": "or", "!": "not", "===": "==", "!==": "!=", "<>": "!=", "=<": "<=", "=>": ">="}
_ASCII_TRANSLATION = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-", "\u2014": "-", "\u2212": "-"}
    | {"\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "\u00d7": "*", "\u00f7": "/", "\u200b": "", "\ufeff": ""}
)
_TYPE_REGEX = (
    r"(?:var|let|const|final|static|public|private|auto|int|long|float|double|bool|boolean|char|[sS]tring|void)"
)
_DECLARATION_PATTERN = re.compile(rf"\s*(?:{_TYPE_REGEX}(?:\[\])* +)+\w+ *;? *(?:$|//|#)")
_COUNTING_LOOP_TEMPLATE = r"^for *\((?:\w+ +)?(\w+) *= *(.+?); *\1 *{} *([^=].*?); *(?:\1\+\+|\+\+\1)\)"
_BRACED_HEADER_PATTERN = re.compile(rf"(?m)^([ \t]*)(?:\}} *)?((?:{'|'.join(sorted(HEADER_KEYWORDS))})\b.*?) *\{{$")
_FOREIGN_SYNTAX_REWRITES = [
    (re.compile(pattern), replacement, plausibility)
    for pattern, replacement, plausibility in (
        (r"\belse +if\b", "elif", 1.0),
        (r"\belse +(?=\S.*:)", "elif ", 0.6),
        (r"\belse +\S.*:$", "else:", 0.4),
        (r"\belif *:", "else:", 1.0),
        (r"^([\w.\[\]]+) *([-+])\2 *;?$", r"\1 \2= 1", 1.0),
        (r"(?<=[\w\]])([-+])\1(?= *(?:;|$))", r" \1= 1", 0.9),
        (rf"\b(?:{_TYPE_REGEX}(?:\[\])* +)+(?=[A-Za-z_])", "", 0.9),
        (rf"^(?:{_TYPE_REGEX} +)+(?=\w+\(.*[:{{]$)", "def ", 1.0),
        (r"\bnew +(?=\w)", "", 1.0),
        (r"(?<=[\w)\]])(?:->|::)(?=[A-Za-z_])", ".", 0.7),
        (r"^((?:.*?(?:[^=!<>]= |return ))?)(.+?) *\? *(.+?) *: *(.+?);?$", r"\1\3 if \2 else \4", 1.0),
        (r"\(?\b(\w+(?:, *\w+)*)\)? *=> *", r"lambda \1: ", 0.5),
        (_COUNTING_LOOP_TEMPLATE.format("<"), r"for \1 in range(\2, \3)", 1.0),
        (_COUNTING_LOOP_TEMPLATE.format("<="), r"for \1 in range(\2, \3 + 1)", 1.0),
        (r"^for *\((?:\w+ +)?(\w+) +(?:in|of|:) +(.+)\)", r"for \1 in \2", 1.0),
        (r"^(?:\} *)?(.*?) *\{$", r"\1:", 0.9),
        (r"\bnot +(==|=)", "!=", 0.8),
        (r"([<>!=+*/-]) +=", r"\1=", 0.9),
        (r"\bis +(not +)?in\b", r"\1in", 1.0),
    )
]  # fmt: skip
_PYTHON_2_REWRITES = [
    (re.compile(pattern), replacement, 1.0)
    for pattern, replacement in (
        (r"\bprint +>> *([\w.]+), *(.+)$", r"print(\2, file=\1)"),
        (r"\bprint +([^>].*),$", r'print(\1, end=" ")'),
        (r"\b(print|exec)(?: +|(?=['\"]))([^>].*(?<!,)|\w)$", r"\1(\2)"),
        (r"^(except +.+), *(\w+) *:", r"\1 as \2:"),
        (r"\braise +([\w.]+), *(.+)$", r"raise \1(\2)"),
        (r"`([^`]+)`", r"repr(\1)"),
        (r"\b(\d+)[lL]\b", r"\1"),
        (r"\bur(?=['\"])", "r"),
    )
]
_MAX_REWRITTEN_CHARS = 200


@text_operator(
    name="translate_syntax",
    prior=1.0,
    examples=[
        ("a && !b", "a and not b"),
        ("i++", "i += 1"),
        ("if a: f()\nelse if b: g()", "if a: f()\nelif b: g()"),
        ("let x = a ? b : c", "x = b if a else c"),
    ],
)
def translate_syntax(fault: Fault) -> Iterator[TextEdit]:
    """Translate operators, declarations, loops and braces from C, Java or JavaScript to Python."""
    code = fault.code
    for line, line_weight in fault.suspicious_lines:
        if _DECLARATION_PATTERN.match(line.text):
            yield line.delete_line(line_weight)
        for token in line.tokens:
            if text := _FOREIGN_OPERATORS.get(token.text):
                if text.isalpha():
                    previous_char, next_char = code[token.start - 1 : token.start], code[token.end : token.end + 1]
                    text = " " * (previous_char not in " \t\n([") + text + " " * (next_char != " ")
                yield token.replace_with(text, line_weight)
    yield from _apply_rewrites(fault, _FOREIGN_SYNTAX_REWRITES)
    if fault.line.last_token_text in ("{", "}") and _BRACED_HEADER_PATTERN.search(code):
        code_with_colons = _BRACED_HEADER_PATTERN.sub(r"\1\2:", code)
        yield TextEdit(0, len(code), re.sub(r"(?m)^[ \t]*\}$\n?", "", code_with_colons))


@text_operator(
    name="modernise_syntax", prior=1.0, examples=[("print 'a'", "print('a')"), ("raise E, 'a'", "raise E('a')")]
)
def modernize_syntax(fault: Fault) -> Iterator[TextEdit]:
    """Translate Python 2 statements and literals to Python 3."""
    return _apply_rewrites(fault, _PYTHON_2_REWRITES)


def _apply_rewrites(fault: Fault, rewrites: list[tuple[re.Pattern[str], str, float]]) -> Iterator[TextEdit]:
    for line, line_weight in fault.suspicious_lines:
        start = line.tokens[0].start
        text = fault.code[start : line.tokens[-1].end]
        if len(text) > _MAX_REWRITTEN_CHARS:
            continue
        for pattern, template, plausibility in rewrites:
            for match in pattern.finditer(text):
                new_text = match.expand(template)
                yield TextEdit(start + match.start(), start + match.end(), new_text, line_weight * plausibility)


@text_operator(name="plain_characters", prior=1.0, examples=[("f(\u201ca\u201d)", 'f("a")')])
def replace_typographic_characters(fault: Fault) -> Iterator[TextEdit]:
    """Replace typographic quotes, dashes, spaces and similar pasted characters with their ASCII equivalents."""
    line = fault.line
    if "character" in fault.message and line.tokens:
        segments = [_normalize_characters(fault.code[line.start : line.tokens[0].start])]
        for token, next_token in line.iter_with_next():
            segments.append(token.text if token.is_string else _normalize_characters(token.text))
            if next_token:
                segments.append(_normalize_characters(fault.code[token.end : next_token.start]))
        segments.append(fault.code[line.tokens[-1].end : line.end])
        yield TextEdit(line.start, line.end, "".join(segments))


def _normalize_characters(text: str) -> str:
    return text if text.isidentifier() else unicodedata.normalize("NFKC", text.translate(_ASCII_TRANSLATION))
