"""Extracts and parses doctest (`>>>`) examples."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bugforge_env import source
from bugforge_env.analysis.names import NameUsage, get_called_name
from bugforge_env.errors import InvalidTestsError

if TYPE_CHECKING:
    from doctest import Example

PROMPT = re.compile(r"^[ \t]*>>>", re.MULTILINE)
_DOCSTRING_SEPARATOR = "\n\n# docstring\n\n"
_OPTIONS_LINE = re.compile(r"^# doctest: (.*)", re.MULTILINE)
_FLAG_NAME = re.compile(r"\b[A-Z][A-Z_1]+\b")


def extract_docstring_examples(tree: ast.Module) -> str:
    """Return the docstrings in `tree` that `doctest.testmod` would run, with the options that `tree` passes to it."""
    docstrings = [text for text in _list_docstrings(tree) if PROMPT.search(text)]
    return format_options(tree) * bool(docstrings) + "".join(_DOCSTRING_SEPARATOR + text for text in docstrings)


def _list_docstrings(owner: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[str]:
    yield ast.get_docstring(owner) or ""
    pending = list(reversed(owner.body)) if isinstance(owner, ast.Module | ast.ClassDef) else []
    while pending:
        if isinstance(node := pending.pop(), ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _list_docstrings(node)
        else:
            pending += reversed([child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt)])


def format_options(tree: ast.Module) -> str:
    """Return a directive that applies the `optionflags` of the `testmod` call in `tree` to all examples, or ""."""
    flags = [
        keyword.value for call in _list_testmod_calls(tree) for keyword in call.keywords if keyword.arg == "optionflags"
    ]
    names = sorted(set(_FLAG_NAME.findall(" ".join(map(ast.unparse, flags)))))
    return f"\n\n# doctest: {' '.join(f'+{name}' for name in names)}\n\n" if names else ""


def is_plain_testmod_call(call: ast.Call) -> bool:
    """Return whether running the examples one at a time, with `format_options`, is equivalent to `call`."""
    import doctest

    options = {keyword.arg: keyword.value for keyword in call.keywords}
    flags = ast.unparse(options["optionflags"]) if "optionflags" in options else ""
    has_named_flags = set(re.findall(r"[^|+ ]+", flags.replace("doctest.", ""))) <= doctest.OPTIONFLAGS_BY_NAME.keys()
    return has_named_flags and options.keys() <= {"m", "optionflags", "verbose", "report"} and len(call.args) <= 1


def find_tested_module(tree: ast.Module, names: NameUsage) -> str:
    """Return the name of the imported module that `tree` passes to `testmod`, or ""."""
    calls = _list_testmod_calls(tree)
    modules = [item for call in calls for item in (*call.args, *(key.value for key in call.keywords if key.arg == "m"))]
    return next(
        (name for name in map(names.resolve_expression, modules) if name in names.imports and name != "__main__"), ""
    )


def _list_testmod_calls(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and get_called_name(node) == "testmod"]


def parse_example(example: Example) -> list[ast.stmt]:
    """Return the statements of `example`. Raise SyntaxError if it does not parse and expects no exception."""
    try:
        return source.parse_source(example.source, "tests").body
    except SyntaxError as error:
        if example.exc_msg:
            return source.parse_source(f"raise {type(error).__name__}({error.msg!r})", "tests").body
        error.lineno = example.lineno + (error.lineno or 1)
        raise


def split_docstrings(text: str) -> tuple[list[str], set[int]]:
    """Split `text` into the part outside any docstring, then each docstring. Also return their option flags."""
    from doctest import OPTIONFLAGS_BY_NAME

    names = OPTIONFLAGS_BY_NAME.keys() & _FLAG_NAME.findall(" ".join(_OPTIONS_LINE.findall(text)))
    return text.split(_DOCSTRING_SEPARATOR), {OPTIONFLAGS_BY_NAME[name] for name in names}


def read_examples(text: str) -> list[tuple[int, Example]]:
    """Return each example in `text` that is not skipped, with the index of its docstring (0 outside any)."""
    import doctest

    # A Markdown fence after the last line of expected output is not part of the output.
    text = re.sub(r"(?m)^[ \t]*```.*$", "", text)
    parts, flags = split_docstrings(text)
    defaults = dict.fromkeys(flags, True)
    examples = []
    for index, part in enumerate(parts):
        try:
            examples += [(index, example) for example in doctest.DocTestParser().get_examples(part, "the tests")]
        except ValueError as error:
            raise InvalidTestsError(f"the tests do not parse: {error}") from None
    for _, example in examples:
        example.options = defaults | example.options
    return [(index, example) for index, example in examples if not example.options.get(doctest.SKIP)]
