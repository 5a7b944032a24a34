"""Text operators for misspelled, missing and misused keywords."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from bugforge_env.fix_actions.registry import text_operator
from bugforge_env.fix_actions.syntax_repair.fault import Fault
from bugforge_env.fix_actions.syntax_repair.spelling import find_similar_names
from bugforge_env.fix_actions.syntax_repair.tokens import HEADER_KEYWORDS, KEYWORDS, SourceLine, TextEdit

_FOREIGN_KEYWORDS = {
    **dict.fromkeys(("elseif", "elsif"), "elif"),
    **dict.fromkeys(("function", "func", "fn", "fun", "define"), "def"),
    **{"foreach": "for", "catch": "except", "throw": "raise", "of": "in", "unless": "if not", "until": "while not"},
    **{"mod": "%", "div": "//", "xor": "^", "equals": "==", "switch": "match", "include": "import", "delete": "del"},
}
_ALTERNATIVE_KEYWORDS = {
    "elif": {"if": 0.4},
    "for": {"while": 0.2, "if": 0.2},
    "break": {"return": 0.4},
    "continue": {"return": 0.4, "pass": 0.3},
    "nonlocal": {"global": 0.6},
    "global": {"nonlocal": 0.3},
}
_COMMENT_STRING_OR_WORD_PATTERN = re.compile(r"""\#.*|"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"[^"\n]*"|'[^'\n]*'|\w+""")
_SORTED_KEYWORDS = sorted(KEYWORDS)
_NAME_FOLLOWER_PATTERN = re.compile(r" *(?:[-+*/%|&]?=|[,.)\]]|$)", re.MULTILINE)


@text_operator(
    name="mend_keyword",
    prior=0.9,
    examples=[
        ("whlie a: f()", "while a: f()"),
        ("If a: f()", "if a: f()"),
        ("f(a):\n    g()", "def f(a):\n    g()"),
        ("def f(): break", "def f(): return"),
    ],
)
def repair_keyword(fault: Fault) -> Iterator[TextEdit]:
    """Replace a word with a similar keyword, replace one keyword with another, or insert a missing keyword."""
    for line, line_weight in fault.suspicious_lines:
        yield from _replace_names_with_keywords(fault, line, line_weight)
        yield from _insert_header_keyword(fault, line, line_weight)
        for token in line.tokens if fault.is_compiler_error else line.tokens[:1]:
            for keyword, plausibility in _ALTERNATIVE_KEYWORDS.get(token.text, {}).items():
                yield token.replace_with(keyword, line_weight * plausibility)
        if "'else'" in fault.message:
            for previous, token in pairwise(line.tokens):
                if previous.is_value_end and token.is_value_start and previous.end < token.start:
                    yield token.insert_before("else ", line_weight)


@lru_cache(maxsize=1024)
def _find_similar_keywords(name: str) -> list[tuple[str, float]]:
    return find_similar_names(name, KEYWORDS)


def _replace_names_with_keywords(fault: Fault, line: SourceLine, line_weight: float) -> Iterator[TextEdit]:
    for token in line.tokens:
        if not token.is_name:
            continue
        if token.text.lower() in _FOREIGN_KEYWORDS:
            yield token.replace_with(_FOREIGN_KEYWORDS[token.text.lower()], line_weight)
        if len(token.text) > 1 and (token is line.tokens[0] or fault.get_proximity(token) == 1):
            token_weight = line_weight * (0.3 if fault.is_known_name(token.text) and len(token.text) > 3 else 1.0)
            for keyword, similarity in _find_similar_keywords(token.text):
                yield token.replace_with(keyword, token_weight * similarity)
            for keyword in filter(token.text.startswith, _SORTED_KEYWORDS):
                if fault.name_counts[token.text] == 1:
                    yield token.replace_with(f"{keyword} {token.text.removeprefix(keyword)}", line_weight * 0.6)


def _insert_header_keyword(fault: Fault, line: SourceLine, line_weight: float) -> Iterator[TextEdit]:
    """Yield edits that start `line` with a header keyword, if it has none but has a colon outside brackets."""
    first_token = line.tokens[0]
    has_colon = any(token.text == ":" and not depth for token, depth in line.iter_bracket_depths())
    if first_token.text in HEADER_KEYWORDS or not has_colon:
        return
    is_call = len(line.tokens) > 1 and line.tokens[1].text == "("
    plausibilities = {"def": 0.7 if is_call else 0.0, "for": 0.6, "if": 0.5, "while": 0.3, "elif": 0.2, "class": 0.1}
    for keyword, plausibility in plausibilities.items():
        yield first_token.insert_before(keyword + " ", line_weight * plausibility)
        if not fault.is_known_name(first_token.text):
            yield first_token.replace_with(keyword, line_weight * plausibility * 0.7)
    if is_call:  # `def`, possibly misspelled, may be joined to the name of a function that is called elsewhere
        other_code = fault.code[: line.start] + fault.code[line.end :]
        for split_index in range(1, min(len(first_token.text), 30)):
            function_name = first_token.text[split_index:]
            if f"{function_name}(" in other_code:
                yield first_token.replace_with(f"def {function_name}", line_weight * 0.6)


@text_operator(name="rename_keyword", prior=0.8, examples=[("class = 1\nf(class)", "class_ = 1\nf(class_)")])
def rename_keyword(fault: Fault) -> Iterator[TextEdit]:
    """Append an underscore to a keyword wherever it is used as a name."""
    misused_keywords = []
    for previous, token in fault.line.iter_with_previous():
        if token.text not in KEYWORDS:
            continue
        is_declared = previous is not None and previous.text in ("def", "for", ".")
        if is_declared or _is_used_as_name(fault.code, token.start, token.end):
            misused_keywords.append(token.text)
            yield token.insert_after("_", 0.2)
        elif fault.get_proximity(token) == 1:
            yield token.insert_after("_", 0.05)
    for keyword in dict.fromkeys(misused_keywords):
        yield TextEdit(0, len(fault.code), _rename_all_uses(fault.code, keyword))


def _is_used_as_name(code: str, start: int, end: int) -> bool:
    """Return whether the keyword `code[start:end]` is in a position that requires a name."""
    keyword = code[start:end]
    if keyword in ("return", "pass", "break", "continue", "raise", "yield") and code[end : end + 1] in "\n":
        return code[code.rfind("\n", 0, start) + 1 : start].strip()[-1:] not in ("", ":", ";")
    text_before = code[max(0, start - 12) : start].rstrip(" ")
    is_after_operator = bool(re.search(r"(?:[-+*/%<>=.(\[,]|\b(?:def|for|in|return|if|while))\Z", text_before))
    is_expression_keyword = keyword in ("not", "lambda", "await", "yield")
    return bool(_NAME_FOLLOWER_PATTERN.match(code, end)) or (is_after_operator and not is_expression_keyword)


def _rename_all_uses(code: str, keyword: str) -> str:
    def rename_match(match: re.Match[str]) -> str:
        return keyword + "_" if match[0] == keyword and _is_used_as_name(code, *match.span()) else match[0]

    return _COMMENT_STRING_OR_WORD_PATTERN.sub(rename_match, code)
