"""Text operators for indentation, and for lines that should be uncommented, commented out or deleted."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile

from bugforge_env.fix_actions.registry import text_operator
from bugforge_env.fix_actions.syntax_repair.fault import Fault
from bugforge_env.fix_actions.syntax_repair.tokens import HEADER_KEYWORDS, SourceLine, TextEdit

_CLAUSE_KEYWORDS = ("else", "elif", "except", "finally")
_MAX_STATEMENT_ENDS = 5
_MAX_INDENT_LEVELS = 5
_INDENT_PATTERN = re.compile(r"^[ \t]+", re.MULTILINE)
_COMMENT_LINE_PATTERN = re.compile(r"([ \t]*)(?:#+|//) ?(.*)")
_CODE_LIKE_PATTERN = re.compile(r"[=(\[]|:$|^\s*(return|break|continue)\b")
_INLINE_COMMENT_MARKERS = ("//", "/*", "--")
_LEADING_COMMENT_MARKERS = (*_INLINE_COMMENT_MARKERS, "<!--", "%", ";", "\\", "*", "/")


def _may_be_indentation_error(fault: Fault) -> bool:
    return (
        fault.is_indentation_error
        or fault.is_compiler_error
        or fault.line.first_token_text in _CLAUSE_KEYWORDS
        or "'except'" in fault.message
    )


def _infer_indent_unit(fault: Fault) -> str:
    """Return one level of indentation as most blocks near `fault` use it, with a bias toward four spaces."""
    lines = sorted((line for line in fault.get_nearby_lines(30) if line.is_code), key=lambda line: line.number)
    unit_counts = Counter(
        body.indent[len(header.indent) :] for header, body in pairwise(lines) if header.last_token_text == ":"
    )
    del unit_counts[""]
    return max(unit_counts, key=lambda unit: unit_counts[unit] + (unit == "    ") * 1.5, default="    ")


def _find_valid_indents(fault: Fault, line: SourceLine, indent_unit: str) -> list[str]:
    """Return the indentations that Python would accept for `line`, deepest first."""
    indents: list[str] = []
    for earlier_line in fault.iter_lines_above(line):
        if not indents and earlier_line.last_token_text == ":":
            header_indent, next_indent = earlier_line.indent, next(fault.iter_lines_below(line), line).indent
            return [header_indent + indent_unit, *([next_indent] if len(next_indent) > len(header_indent) else [])]
        if not indents or len(earlier_line.indent) < len(indents[-1]):
            indents.append(earlier_line.indent)
        if not earlier_line.indent:
            break
    return indents[:_MAX_INDENT_LEVELS] or [""]


def _get_indented_lines_below(fault: Fault, line: SourceLine, min_width: int) -> list[SourceLine]:
    """Return the consecutive code lines after `line` that are indented by at least `min_width` characters."""
    return list(takewhile(lambda later_line: len(later_line.indent) >= min_width, fault.iter_lines_below(line)))


def _expand_leading_tabs(code: str, tab_size: int) -> str:
    return _INDENT_PATTERN.sub(lambda match: match[0].expandtabs(tab_size), code)


def _reindent_lines(
    fault: Fault, first_line: SourceLine, last_line: SourceLine, indent: str, plausibility: float
) -> TextEdit:
    """Return an edit that gives `first_line` the indentation `indent`, and shifts the lines to `last_line` equally."""
    old_width = len(first_line.indent)
    texts = (
        indent + line.text[old_width:] if line.text.strip() and len(line.indent) >= old_width else line.text
        for line in map(fault.get_line, range(first_line.number, last_line.number + 1))
    )
    return TextEdit(first_line.start, last_line.end, "\n".join(texts), plausibility)


def _find_misindented_lines(fault: Fault) -> dict[SourceLine, float]:
    """Return the lines whose indentation may cause `fault`, each with a weight.

    Python reports the first inconsistent line, which can be far below the misindented one.
    """
    line_weights = {fault.line: 1.0} if fault.line.is_code else {}
    earlier_lines = list(fault.iter_lines_above(fault.line))
    if earlier_lines:
        line_weights[earlier_lines[0]] = 0.8 if "unexpected indent" in fault.message else 0.5
    level_starts = (line for line, previous_line in pairwise(earlier_lines) if line.indent != previous_line.indent)
    for rank, line in enumerate(islice(level_starts, 5)):
        line_weights.setdefault(line, 0.3 * 0.8**rank)
    return line_weights


@text_operator(
    name="reindent",
    prior=1.0,
    examples=[
        ("if a:\nf()", "if a:\n    f()"),
        ("f()\n  g()", "f()\ng()"),
        ("def f():\n  g()\nreturn 1", "def f():\n  g()\n  return 1"),
    ],
)
def repair_indentation(fault: Fault) -> Iterator[TextEdit]:
    """Move a line, a block or consecutive statements to each valid indentation level, or expand tabs to spaces."""
    if not _may_be_indentation_error(fault):
        return
    if "\t" in fault.code and re.search(r"^\t* ", fault.code, re.MULTILINE):
        for tab_size, plausibility in ((4, 1.0), (8, 0.7), (2, 0.3)):
            yield TextEdit(0, len(fault.code), _expand_leading_tabs(fault.code, tab_size), plausibility)
    indent_unit = _infer_indent_unit(fault)
    for line, line_weight in _find_misindented_lines(fault).items():
        block = [line, *_get_indented_lines_below(fault, line, len(line.indent))]
        statement_ends = [
            last_line
            for last_line, next_line in pairwise(block)
            if next_line.indent == line.indent and next_line.first_token_text not in _CLAUSE_KEYWORDS
        ]
        plausibility_by_last_line = {
            last_line: 0.8 * 0.7**rank for rank, last_line in enumerate(statement_ends[:_MAX_STATEMENT_ENDS])
        } | {block[-1]: 0.7, line: 0.9}
        for indent in _find_valid_indents(fault, line, indent_unit):
            if indent != line.indent:
                proximity = 1 / (1 + 0.04 * abs(len(indent) - len(line.indent)))
                for last_line, plausibility in plausibility_by_last_line.items():
                    yield _reindent_lines(fault, line, last_line, indent, line_weight * plausibility * proximity)


@text_operator(
    name="fill_block",
    prior=0.3,
    examples=[("if a:\nf()", "if a:\n    pass\nf()"), ("try: f()", "try: f()\nfinally: pass")],
)
def fill_block(fault: Fault) -> Iterator[TextEdit]:
    """Insert `pass` in an empty block, or a `finally` clause after a `try` that has no handler."""
    lines = [fault.line, *fault.iter_lines_above(fault.line)]
    if "expected an indented block" in fault.message:
        for header in lines[:2]:
            if header.last_token_text == ":":
                yield TextEdit(header.end, header.end, f"\n{header.indent}{_infer_indent_unit(fault)}pass", 0.4)
    elif "'except'" in fault.message:
        for header in islice((line for line in lines if line.first_token_text == "try"), 2):
            end = [header, *_get_indented_lines_below(fault, header, len(header.indent) + 1)][-1].end
            yield TextEdit(end, end, f"\n{header.indent}finally: pass")


@text_operator(
    name="restore_code", prior=0.7, examples=[("# if a:\n    f()", "if a:\n    f()"), ("f(a # , b)", "f(a , b)")]
)
def restore_code(fault: Fault) -> Iterator[TextEdit]:
    """Uncomment code after `#` or `//`, or inside `/* */`, if the program does not compile without it."""
    for line in fault.get_nearby_lines(12):
        comment = _COMMENT_LINE_PATTERN.fullmatch(line.text)
        if comment and _CODE_LIKE_PATTERN.search(comment[2]):
            indent, content = comment.groups()
            proximity = 1 / (1 + 0.2 * abs(line.number - fault.line_number))
            yield TextEdit(line.start, line.end, indent + content, proximity)
            yield TextEdit(line.start, line.end, indent.ljust(comment.start(2)) + content, proximity * 0.7)
    for line, line_weight in fault.suspicious_lines:
        code_end = line.tokens[-1].end
        if marker := re.match(r" *(#+ ?)", fault.code[code_end : line.end]):
            yield TextEdit(code_end + marker.start(1), code_end + marker.end(1), "", line_weight * 0.9)
        for token in line.tokens:
            if token.text == "/*" and (end := fault.code.find("*/", token.end)) > 0:
                yield TextEdit(token.start, end + 2, fault.code[token.end : end].strip(" "), line_weight * 0.7)


@text_operator(
    name="mark_comment",
    prior=0.8,
    examples=[
        ("// add them up\nf()", "# add them up\nf()"),
        ("add them up\nf()", "# add them up\nf()"),
        ("f() /* why */", "f() # why"),
    ],
)
def mark_comment(fault: Fault) -> Iterator[TextEdit]:
    """Insert `#` before prose, or replace another language's comment markers with `#`."""
    code = fault.code
    for line, line_weight in fault.suspicious_lines:
        for index, token in enumerate(line.tokens):
            if token.text == "/*" and (end := code.find("*/", token.end)) > 0:
                comment = "#" + re.sub(r"\n([ \t]*)", r"\n\1# ", code[token.end : end].rstrip())
                yield TextEdit(token.start, end + 2, comment, line_weight)
                yield TextEdit(token.start, end + 2, "", line_weight * 0.3)
            elif token.text in (_INLINE_COMMENT_MARKERS if index else _LEADING_COMMENT_MARKERS):
                is_likely = index == 0 or _is_prose(code[token.end : line.end])
                yield token.replace_with("#", line_weight * (1.0 if is_likely else 0.3))
            elif index and fault.get_proximity(token) == 1 and _is_prose(code[token.start : line.end]):
                yield token.insert_before("# ", line_weight * 0.4)
        if _is_prose(line.text) and line.first_token_text not in HEADER_KEYWORDS:
            yield line.tokens[0].insert_before("# ", line_weight * 0.6)


def _is_prose(text: str) -> bool:
    return bool(re.match(r"\s*[A-Za-z']+,? +\w[\w']*(,? +\w|[.:]?\s*$)", text)) and "=" not in text


@text_operator(name="drop_broken_line", prior=0.2, examples=[("f()\n```\n", "f()\n"), ("f()\nbreak\n", "f()\n")])
def delete_invalid_line(fault: Fault) -> Iterator[TextEdit]:
    """Delete a line that does not compile, alone or with its block."""
    for line, line_weight in fault.suspicious_lines:
        if line.first_token_text in ("`", "}", "{", "end") and len(line.tokens) <= 4:
            yield line.delete_line(5 * line_weight)  # a Markdown fence or a block delimiter, which contains no code
        yield line.delete_line(line_weight * (1.0 if fault.is_compiler_error else 0.1))
        yield line.replace_code("pass", line_weight * 0.03)
        if block := _get_indented_lines_below(fault, line, len(line.indent) + 1):
            yield TextEdit(line.start, block[-1].end + 1, "", line_weight * 0.02)
