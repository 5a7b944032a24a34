"""Parses the text of tests into a `Suite`, which is cached for all programs that the tests run on."""

import ast
import marshal
import re
import textwrap
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from bugforge_env import source
from bugforge_env.analysis import doctests
from bugforge_env.analysis.names import NameUsage, get_called_name
from bugforge_env.analysis.script_classification import (
    EXIT_NAMES,
    ClassifiedScript,
    ClassifiedStatement,
    StatementKind,
    walk_executed_nodes,
)
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness.directives import read_directives
from bugforge_env.harness.plans import compile_plan
from bugforge_env.harness.requirements import is_installed

if TYPE_CHECKING:
    from doctest import Example

_MAX_TITLE_CHARS = 200
_MAX_SMALL_TESTS_CHARS = 20_000
_PYTHON_TEST_LINE = re.compile(r"^(?:assert\b|def \w+\(|class \w+[(:])", re.MULTILINE)


class StepInfo(NamedTuple):
    """The part of a step that stays in the calling process."""

    name: str
    is_test: bool
    dependent_steps: tuple[int, ...] = ()
    """For set-up: the indexes of the test steps that fail if it fails. Empty means every test function."""
    example: Example | None = None


@dataclass(frozen=True, eq=False)
class Suite:
    """A parsed and compiled test suite. It is hashed by identity."""

    text: str
    """The text of the tests, or only their `>>>` examples if they have no other test."""
    source: str
    """All source text that executes."""
    plan: bytes
    steps: tuple[StepInfo, ...]
    names: NameUsage
    framework: str
    function_names: tuple[str, ...]
    """The names of the test functions in the source, which are reported if collection fails."""
    is_script: bool


class NoTestsError(InvalidTestsError):
    """The text parses, but nothing in it is a test."""


def read_suite(tests: str, code_examples: str = "") -> Suite:
    """Return the `Suite` for `tests`.

    Args:
        tests: Asserts, test functions, unittest classes or doctest examples.
        code_examples: The examples in the code's docstrings, for tests that call `doctest.testmod`.

    Raises:
        InvalidTestsError: `tests` does not parse. It is a `NoTestsError` if `tests` contains no test.
    """
    return (_parse_small_suite if len(tests) < _MAX_SMALL_TESTS_CHARS else _parse_large_suite)(tests, code_examples)


@source.pause_garbage_collection()
def _parse_suite(tests: str, code_examples: str) -> Suite:
    source.check_text(tests, "tests", source.MAX_TESTS_CHARS)
    text = source.normalize_source(tests)
    if not text.strip():
        raise NoTestsError("the tests are empty")
    if text.lstrip("\n").startswith((" ", "\t")):
        text = textwrap.dedent(text)
    try:
        try:
            tree = source.parse_source(text, "tests")
        except SyntaxError:
            if not doctests.PROMPT.search(text) or _PYTHON_TEST_LINE.search(text):
                raise
            return _parse_examples(text, "", [], [])
        return _parse_script(text, tree, code_examples)
    except SyntaxError as error:
        raise InvalidTestsError(f"the tests do not parse: {error.msg} (line {error.lineno})") from None


_parse_small_suite, _parse_large_suite = lru_cache(maxsize=4096)(_parse_suite), lru_cache(maxsize=8)(_parse_suite)


def _parse_script(text: str, tree: ast.Module, code_examples: str) -> Suite:
    names = NameUsage.from_trees([tree])
    script = ClassifiedScript(tree, names)
    statements = script.statements
    if not script.defines_tests and names.bound.isdisjoint(("load_tests", "__test__")):
        others = [statement for statement in statements if not _only_runs_doctests(statement.node)]
        if not any(statement.kind == StatementKind.TEST for statement in others):
            calls = [index for index, statement in enumerate(statements) if _has_call(statement)]
            examples = doctests.extract_docstring_examples(tree)
            if len(others) == len(statements) and calls and not examples and script.has_reachable_check(tree):
                statements[calls[-1]] = statements[calls[-1]]._replace(kind=StatementKind.TEST)
            elif examples or len(others) < len(statements) or not _may_create_tests(names, statements):
                return _parse_docstrings(text, tree, names, statements, examples, code_examples)
    lines = source.split_lines(text)
    return _build_suite(
        text, text, names, statements, [_get_title(lines, item.node) for item in statements], script, {}
    )


def _parse_docstrings(
    text: str,
    tree: ast.Module,
    names: NameUsage,
    statements: list[ClassifiedStatement],
    own_examples: str,
    code_examples: str,
) -> Suite:
    """Parse the docstrings that `testmod` would run: those of the tests, of the code, or both if they are one file."""
    testmod_index = next(
        (index for index, statement in enumerate(statements) if _only_runs_doctests(statement.node)), len(statements)
    )
    before = statements[:testmod_index]
    after = [statement for statement in statements[testmod_index:] if not _only_runs_doctests(statement.node)]
    if module := doctests.find_tested_module(tree, names):
        [import_all] = source.parse_source(f"from {module} import *", "tests").body
        before, own_examples = [*before, ClassifiedStatement(StatementKind.SET_UP, import_all)], ""
    elif own_examples and not all(is_installed(name.partition(".")[0]) for name in names.imports):
        code_examples = ""
    return _parse_examples(own_examples + doctests.format_options(tree) + code_examples, text, before, after)


def _has_call(statement: ClassifiedStatement) -> bool:
    nodes = walk_executed_nodes(statement.node)
    return not statement.in_function and any(
        isinstance(node, ast.Call) or getattr(node, "decorator_list", None) for node in nodes
    )


def _may_create_tests(names: NameUsage, statements: list[ClassifiedStatement]) -> bool:
    """Return whether an import, a factory or `type` may create test functions that exist only at run time."""
    is_imported = any(name.startswith(("test", "Test")) for name in names.origins if name != "TestCase")
    has_factory = bool({"globals", "type", "setattr"} & names.read) or any(
        isinstance(node, ast.Assign)
        and isinstance(node.value, ast.Lambda | ast.Call)
        and any(name.startswith("test_") for name in NameUsage.from_trees(node.targets).bound)
        for node in (statement.node for statement in statements)
    )
    return is_imported or has_factory


def _only_runs_doctests(node: ast.stmt) -> bool:
    if not isinstance(node, ast.Expr | ast.Raise):
        return False
    calls = [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]
    testmod_calls = [call for call in calls if get_called_name(call) == "testmod"]
    wrappers = {get_called_name(call) for call in calls if call not in testmod_calls}
    return (
        bool(testmod_calls)
        and all(map(doctests.is_plain_testmod_call, testmod_calls))
        and wrappers <= {*EXIT_NAMES, "print", "bool", "int"}
    )


def _parse_examples(
    text: str, set_up_text: str, before: list[ClassifiedStatement], after: list[ClassifiedStatement]
) -> Suite:
    """Parse the examples in `text`. `before` and `after` are the statements of `set_up_text` around `testmod`."""
    statements, lines = list(before), source.split_lines(set_up_text)
    titles = [_get_title(lines, statement.node) for statement in statements]
    examples: dict[int, tuple[int, Example]] = {}
    for docstring_index, example in doctests.read_examples(text) if text else []:
        if body := doctests.parse_example(example):
            node = body[0] if len(body) == 1 else ast.copy_location(ast.If(ast.Constant(1), body, []), body[0])
            is_test = example.want or any(isinstance(inner, ast.Assert) for inner in body)
            examples[len(statements)] = docstring_index, example
            kind = StatementKind.TEST if is_test else StatementKind.SET_UP
            statements.append(ClassifiedStatement(kind, ast.fix_missing_locations(node)))
            titles.append(_shorten_title(f">>> {example.source}"))
    if not any(statement.kind == StatementKind.TEST for statement in statements):
        raise NoTestsError("the tests hold no test: no assert, test function, TestCase or >>> example with output")
    statements += after
    titles += [_get_title(lines, statement.node) for statement in after]
    names = NameUsage.from_trees(statement.node for statement in statements)
    return _build_suite(text, f"{set_up_text}\n{text}", names, statements, titles, None, examples)


def _shorten_title(text: str) -> str:
    text = " ".join(text[: 4 * _MAX_TITLE_CHARS].split())
    return text if len(text) <= _MAX_TITLE_CHARS else text[: _MAX_TITLE_CHARS - 3] + "..."


def _get_title(lines: list[str], node: ast.stmt) -> str:
    rows = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno][:20]]  # column offsets count bytes
    if len(rows) == 1:
        rows[0] = rows[0][: node.end_col_offset]
    return _shorten_title(b"".join(rows)[node.col_offset :].decode(errors="ignore"))


def _build_suite(
    text: str,
    full_text: str,
    names: NameUsage,
    statements: list[ClassifiedStatement],
    titles: list[str],
    script: ClassifiedScript | None,
    examples: dict[int, tuple[int, Example]],
) -> Suite:
    """Compile `statements`. `examples` maps the index of each doctest statement to its docstring index and example."""
    framework, functions = (script.framework, tuple(script.function_names)) if script else ("", ())
    name_usages = [
        None if item.kind == StatementKind.TEST else NameUsage.from_trees([item.node]) for item in statements
    ]
    dependents = _find_dependent_tests(statements, name_usages, has_functions=bool(script and script.defines_tests))
    directives = read_directives(statement.node for statement in statements)
    plan = compile_plan(
        statements, name_usages, names, script, directives, {key: item[0] for key, item in examples.items()}
    )
    steps = tuple(
        StepInfo(
            title,
            statement.kind == StatementKind.TEST,
            dependents[index],
            examples[index][1] if index in examples else None,
        )
        for index, (statement, title) in enumerate(zip(statements, titles, strict=True))
    )
    return Suite(text, full_text, marshal.dumps(tuple(plan)), steps, names, framework, functions, directives.is_script)


def _find_dependent_tests(
    statements: list[ClassifiedStatement], name_usages: list[NameUsage | None], *, has_functions: bool
) -> list[tuple[int, ...]]:
    """Return, for each set-up statement, the tests that fail with it: the first to use its names, or the nearest."""
    dependents: list[tuple[int, ...]] = [()] * len(statements)
    tests = [index for index, statement in enumerate(statements) if statement.kind == StatementKind.TEST]
    if len(tests) == len(statements):
        return dependents
    first_reader_indexes: dict[str, int] = {}
    next_test_index: int | None = None
    function_tests: list[int] = []
    for index in reversed(range(len(statements))):
        statement, usage = statements[index], name_usages[index]
        if usage is None:
            next_test_index = index
            first_reader_indexes.update(dict.fromkeys(NameUsage.from_trees([statement.node]).read, index))
            function_tests += [index] * statement.in_function
            continue
        readers = [first_reader_indexes[name] for name in usage.bound or usage.read if name in first_reader_indexes]
        if statement.kind == StatementKind.INLINED_CALL and function_tests:
            dependents[index], function_tests = tuple(function_tests), []
        elif readers or next_test_index is not None:
            dependents[index] = (min(readers or [next_test_index or 0]),)
        elif not has_functions:
            dependents[index] = (tests[-1],)
    return dependents
