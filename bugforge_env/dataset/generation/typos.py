"""Mutation operators for typos: edits after which a program fails to compile or uses an undefined name."""

import io
import keyword
import string
import tokenize
from collections.abc import Callable, Iterator
from itertools import accumulate
from random import Random
from typing import NamedTuple

from bugforge_env.dataset.generation.mutants import LabeledMutation, Mutation, apply_mutations
from bugforge_env.fix_actions.syntax_repair.fault import find_syntax_fault

SYNTAX_ERROR, UNDEFINED_NAME = "syntax_error", "undefined_name"
_MAX_DRAWS = 60
_FOREIGN_SPELLINGS = {
    **{"and": ("&&", "AND"), "or": ("||", "OR"), "not": ("!",), "elif": ("else if", "elseif", "elsif")},
    **{"==": ("=", "=", "=", "==="), "!=": ("<>", "=", "!=="), "<=": ("=<", "< ="), ">=": ("=>",), "in": ("of", "")},
    **{"def": ("function", "", "define"), "True": ("true",), "False": ("false",), "None": ("null", "none", "NULL")},
    **{"append": ("push", "add"), "len": ("length", "size"), "range": ("xrange",), "lower": ("toLowerCase",)},
    **{"min": ("Math.min", "self.min", "minimum"), "max": ("Math.max", "self.max", "maximum"), "self": ("this",)},
}
"""For a Python token, its equivalents in other languages. A repeated entry is drawn more often."""
_UNDEFINED_VARIABLES = ("value", "temp", "data", "result", "items", "limit", "unknown_var", "idx", "k", "n", "output")
_UNDEFINED_FUNCTIONS = ("process", "compute", "self.helper", "normalise", "check_input", "utils.convert", "getValue")
_STRAY_LINES = ("console.log({});", "validate({})", "// update {}", "now we look at {}", "var tmp;", "System.exit({})")


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    token_type: int


class _TokenizedCode:
    """The lines of a correct program, and its names, operators, strings and numbers with their character offsets."""

    def __init__(self, code: str) -> None:
        self.code, self.lines = code, code.split("\n")
        self.line_offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.tokens: list[_Token] = []
        self.statement_line_indexes: list[int] = []
        """The index of each line on which a logical line starts."""
        is_statement_start = True
        for token_type, text, (line_number, column), _, _ in tokenize.generate_tokens(io.StringIO(code).readline):
            if token_type in (tokenize.NAME, tokenize.OP, tokenize.STRING, tokenize.NUMBER):
                start = self.line_offsets[line_number - 1] + column
                self.tokens.append(_Token(text, start, start + len(text), token_type))
                if is_statement_start:
                    self.statement_line_indexes.append(line_number - 1)
                is_statement_start = False
            is_statement_start = is_statement_start or token_type == tokenize.NEWLINE

    def get_indent_width(self, line_index: int) -> int:
        return len(self.lines[line_index]) - len(self.lines[line_index].lstrip())

    def choose_token(self, rng: Random, predicate: Callable[[_Token], bool]) -> _Token | None:
        """Return a random token that satisfies `predicate`, or None if there is none."""
        matches = list(filter(predicate, self.tokens))
        return rng.choice(matches) if matches else None


def _is_identifier(token: _Token) -> bool:
    return token.token_type == tokenize.NAME and not keyword.iskeyword(token.text)


def _replace_token(token: _Token, new_text: str) -> Mutation:
    return Mutation(token.start, token.end, new_text)


def _misspell_word(word: str, rng: Random) -> str:
    """Return `word` with one character deleted, replaced, doubled or transposed, or capitalized or pluralized."""
    index, letter = rng.randrange(len(word)), rng.choice(string.ascii_lowercase)
    head, tail = word[:index], word[index + 1 :]
    doubled, transposed = head + word[index] * 2 + tail, head + tail[:1] + word[index] + tail[1:]
    spellings = (head + tail, head + letter + tail, doubled, transposed, word.capitalize(), word + "s")
    return rng.choice([spelling for spelling in spellings if spelling.isidentifier() and spelling != word])


def _corrupt_colon(source: _TokenizedCode, rng: Random) -> Mutation | None:
    token = source.choose_token(
        rng, lambda token: token.text == ":" and source.code[token.end : token.end + 1] in " \n"
    )
    return None if token is None else _replace_token(token, rng.choice(("", "", "", "", ";")))


def _corrupt_bracket(source: _TokenizedCode, rng: Random) -> Mutation | None:
    brackets = (")", "]", "}") if rng.random() < 0.8 else ("(", "[")
    if (token := source.choose_token(rng, lambda token: token.text in brackets)) is None:
        return None
    return _replace_token(token, rng.choice(("", "", "", "", token.text * 2, rng.choice(brackets))))


def _corrupt_quote(source: _TokenizedCode, rng: Random) -> Mutation | None:
    if (token := source.choose_token(rng, lambda token: token.token_type == tokenize.STRING)) is None:
        return None
    unterminated, other_quote = token.text[:-1], "'" if token.text[-1] == '"' else '"'
    return _replace_token(token, rng.choice((unterminated, unterminated, token.text[1:], unterminated + other_quote)))


def _corrupt_operator_or_number(source: _TokenizedCode, rng: Random) -> Mutation | None:
    if (token := source.choose_token(rng, lambda token: token.token_type in (tokenize.OP, tokenize.NUMBER))) is None:
        return None
    return _replace_token(token, rng.choice(("", "", token.text + rng.choice("'\",.:;)$"))))


def _shift_indentation(source: _TokenizedCode, rng: Random) -> Mutation:
    """Reindent one line, a line with its nested block, or a line with the rest of its enclosing block."""
    first_index = last_index = rng.choice(source.statement_line_indexes)
    width, shift = source.get_indent_width(first_index), rng.choice((-4, -4, -4, 4, 4, -2, -1, 1, 2))
    min_width = rng.choice((len(source.code), width + 1, width))
    while last_index + 1 < len(source.lines) and (
        source.get_indent_width(last_index + 1) >= min_width or not source.lines[last_index + 1].strip()
    ):
        last_index += 1
    shifted_lines = (
        " " * (source.get_indent_width(index) + shift) + source.lines[index].lstrip() if source.lines[index] else ""
        for index in range(first_index, last_index + 1)
    )
    return Mutation(source.line_offsets[first_index], source.line_offsets[last_index + 1] - 1, "\n".join(shifted_lines))


def _use_foreign_spelling(source: _TokenizedCode, rng: Random) -> Mutation | None:
    token = source.choose_token(rng, lambda token: token.text in _FOREIGN_SPELLINGS)
    return None if token is None else _replace_token(token, rng.choice(_FOREIGN_SPELLINGS[token.text]))


def _replace_equality_with_assignment(source: _TokenizedCode, rng: Random) -> Mutation | None:
    token = source.choose_token(rng, lambda token: token.text == "==")
    return None if token is None else _replace_token(token, "=")


def _misspell_keyword(source: _TokenizedCode, rng: Random) -> Mutation | None:
    token = source.choose_token(rng, lambda token: keyword.iskeyword(token.text))
    return None if token is None else _replace_token(token, _misspell_word(token.text, rng))


def _insert_stray_text(source: _TokenizedCode, rng: Random) -> Mutation | None:
    """Insert a stray line, a comment marker or a declaration keyword of another language before a statement."""
    line_index = rng.choice(source.statement_line_indexes)
    width = source.get_indent_width(line_index)
    start = source.line_offsets[line_index] + width
    if (token := source.choose_token(rng, lambda token: _is_identifier(token) and token.start < start)) is None:
        return None
    stray_line = rng.choice(_STRAY_LINES).format(token.text) + "\n" + " " * width
    return Mutation(start, start, rng.choice((stray_line, stray_line, "# ", rng.choice(("var ", "int ", "let ")))))


def _corrupt_identifier(source: _TokenizedCode, rng: Random) -> Mutation | None:
    """Misspell an identifier or, if it is read, replace it by an expression with an undefined name."""
    code = source.code
    token = source.choose_token(
        rng, lambda token: _is_identifier(token) and code[token.start - 4 : token.start] != "def "
    )
    if token is None:
        return None
    is_read = code[token.end : token.end + 3] != " = " and code[token.start - 1] != "."
    undefined_expressions = (
        rng.choice(_UNDEFINED_VARIABLES),
        f"{rng.choice(_UNDEFINED_FUNCTIONS)}({token.text})",
        f"self.{token.text}",
    )
    is_replaced = is_read and rng.random() < 0.55
    return _replace_token(token, rng.choice(undefined_expressions) if is_replaced else _misspell_word(token.text, rng))


def _remove_declaration(source: _TokenizedCode, rng: Random) -> Mutation | None:
    """Delete an `import`, `nonlocal` or `global` line, or one occurrence of `self`."""
    token = source.choose_token(rng, lambda token: token.text in ("import", "nonlocal", "global", "self"))
    if token is None:
        return None
    if token.text == "self":
        return Mutation(token.start, token.end + source.code.startswith((".", ","), token.end), "")
    line_start, line_end = source.code.rfind("\n", 0, token.start) + 1, source.code.find("\n", token.start) + 1
    return Mutation(line_start, line_end, "") if line_end else None


_OPERATOR_WEIGHTS: dict[Callable[[_TokenizedCode, Random], Mutation | None], float] = {
    _corrupt_colon: 3,
    _corrupt_bracket: 4,
    _corrupt_quote: 2,
    _corrupt_operator_or_number: 2,
    _shift_indentation: 4,
    _use_foreign_spelling: 3,
    _replace_equality_with_assignment: 2,
    _misspell_keyword: 1.5,
    _insert_stray_text: 2,
    _corrupt_identifier: 10,
    _remove_declaration: 3,
}
_UNDEFINED_NAME_OPERATORS = (_corrupt_identifier, _remove_declaration, _use_foreign_spelling, _insert_stray_text)


def draw_typos(code: str, rng: Random) -> Iterator[LabeledMutation]:
    """Yield up to `_MAX_DRAWS` random typos for `code`, which must compile.

    The mutants are not executed, so an `UNDEFINED_NAME` typo may leave the behavior unchanged.
    """
    source = _TokenizedCode(code)
    for _ in range(_MAX_DRAWS if source.tokens else 0):
        [draw_typo] = rng.choices(list(_OPERATOR_WEIGHTS), list(_OPERATOR_WEIGHTS.values()))
        if (typo := draw_typo(source, rng)) is None:
            continue
        if find_syntax_fault(apply_mutations(code, [typo])):
            yield LabeledMutation(SYNTAX_ERROR, typo)
        elif draw_typo in _UNDEFINED_NAME_OPERATORS:
            yield LabeledMutation(UNDEFINED_NAME, typo)
