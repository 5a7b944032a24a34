"""An operator for commented-out code in a program that compiles without it."""

import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from bugforge_env.fix_actions.registry import Replacement, Tag, operator
from bugforge_env.fix_actions.site import Site
from bugforge_env.fix_actions.syntax_repair.fault import find_syntax_fault
from bugforge_env.fix_actions.syntax_repair.name_resolution import resolve_names

_COMMENT_BLOCK_PATTERN = re.compile(r"(?m)(?:^[ \t]*#.*\n)*^[ \t]*#.*")
_LINE_PATTERN = re.compile(r".+")
_STATEMENT_LIKE_PATTERN = re.compile(
    r"(?m)^[ \t#]*(?:[\w.\[\], ]+(?:[-+*/]?=[^=].*|\(.*\))|return\b.*|break|continue|.*:)[ \t]*$"
)
_MAX_CANDIDATES = 12
_MAX_MATCHED_CHARS = 200
_MAX_COMPILED_CHARS = 200_000


@operator(
    cst.Module,
    name="uncomment_code",
    prior=0.5,
    tags=[Tag.SYNTAX_REPAIR, Tag.REPAIR_ONLY],
    examples=[("a = 1\n# a += 1\n", "a = 1\na += 1\n"), ("a = 1\n'''\na += 1\n'''\n", "a = 1\na += 1\n")],
)
def uncomment_code(site: Site) -> Iterator[Replacement]:
    """Restore code that is in a comment or in a string statement."""
    code, undefined_names = site.code, {use.text for use in resolve_names(site).undefined_uses}
    max_count = min(_MAX_CANDIDATES, _MAX_COMPILED_CHARS // (len(code) + 1))
    for start, end, new_text in islice(_find_commented_code(site), max_count):
        if not find_syntax_fault(code[:start] + new_text + code[end:]):
            has_undefined_name = not undefined_names.isdisjoint(re.findall(r"[\w.]+", new_text))
            yield Replacement(new_text, 2.0 if has_undefined_name else 1.0, at=(start, end))


def _find_commented_code(module: Site) -> Iterator[tuple[int, int, str]]:
    """Yield `(start, end, uncommented_text)` for each comment or string statement in `module` that resembles code."""
    code = module.code
    for block in _COMMENT_BLOCK_PATTERN.finditer(code):
        lines = _LINE_PATTERN.finditer(code, *block.span()) if "\n" in block[0] else ()
        for comment in (block, *lines):
            if _is_statement_like(comment[0]):
                yield comment.start(), comment.end(), re.sub(r"(?m)^([ \t]*)# ?", r"\1", comment[0])
                yield comment.start(), comment.end(), re.sub(r"(?m)^([ \t]*)#", r"\1 ", comment[0])
    if "'''" in code or '"""' in code:
        for site in module.iter_subtree():
            is_string_statement = type(site.node) is cst.SimpleString and site.is_child_of(cst.Expr)
            if is_string_statement and site.text[:3] in ("'''", '"""'):
                content = site.text[3:-3].strip()
                if _is_statement_like(content):
                    yield site.start, site.end, content


def _is_statement_like(text: str) -> bool:
    return _STATEMENT_LIKE_PATTERN.match(text[:_MAX_MATCHED_CHARS]) is not None
