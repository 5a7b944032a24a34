"""Separates embedded tests from a file's code, so that no patch can edit them, and restores them afterwards."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bugforge_env import source
from bugforge_env.analysis.diffs import restore_layout
from bugforge_env.analysis.doctests import extract_docstring_examples, split_docstrings
from bugforge_env.analysis.functions import get_first_line
from bugforge_env.analysis.script_classification import is_main_guard
from bugforge_env.errors import BugForgeError, InvalidSourceError, InvalidTestsError
from bugforge_env.harness.suite import NoTestsError, read_suite
from bugforge_env.userfiles.data_flow import get_line_range
from bugforge_env.userfiles.statement_queries import Definition, is_import, unwrap_main_guard
from bugforge_env.userfiles.statement_roles import StatementRoles
from bugforge_env.userfiles.tolerant_parsing import make_test_syntax_error, parse_tolerantly

_PLACEHOLDER_PREFIX = "# bugforge: test line "
_PLACEHOLDER_PATTERN = re.compile(rf"^{_PLACEHOLDER_PREFIX}(\d+)$", re.MULTILINE)
# The harness parses tests as either Python or doctests. These templates embed each format in the other.
_DOCTEST_FUNCTION_TEMPLATE = """
def test_docstring_examples():
    import doctest, sys
    report = []
    for text in {!r}:
        names = {{**vars(sys.modules["__main__"]), **globals()}}
        doctest.DocTestRunner(verbose=False, optionflags={}).run(
            doctest.DocTestParser().get_doctest(text, names, "docstrings", None, None), out=report.append
        )
    if report:
        raise AssertionError(" ".join(report[0].partition("Failed example:")[2].split()))
"""
_SCRIPT_DOCTEST_TEMPLATE = ">>> with __import__('contextlib').redirect_stdout(None): exec({!r})\n\n"


@dataclass(frozen=True, slots=True)
class SeparatedSource:
    """A file, split into the code to repair and its tests."""

    original: str
    code: str
    """Normalized text with a placeholder comment for each line of the tests, so that line numbers are preserved."""
    tests: str

    def restore(self, code: str) -> str:
        """Return the edited `code` with the tests, line endings and byte order mark of `original`.

        Raises:
            BugForgeError: If the placeholders in `code` were removed or reordered.
        """
        code, original = source.normalize_source(code), source.normalize_source(self.original)
        if self.code != original:
            if _PLACEHOLDER_PATTERN.findall(code) != _PLACEHOLDER_PATTERN.findall(self.code):
                raise BugForgeError("the patch was discarded, since it would move or remove tests")
            original_lines = original.split("\n")
            code = _PLACEHOLDER_PATTERN.sub(lambda match: original_lines[int(match[1]) - 1], code)
        return restore_layout(self.original, code)


def separate_tests(text: str, tests: str | None = None) -> SeparatedSource:
    """Split a file into code and tests. The code may have syntax errors, but the tests must parse.

    Args:
        text: The content of the file.
        tests: External tests, or None to use the embedded tests. Embedded tests are removed from the code either way.
            Those that run on import are prepended to `tests`, since their failure would prevent all other tests.

    Raises:
        InvalidTestsError: If there are no tests, or they do not parse.
        InvalidSourceError: If the tests cannot be separated from the code, or there is no code.
    """
    code = source.normalize_source(text)
    tree, errors_by_line = parse_tolerantly(code)
    lines = source.split_lines(code)
    roles = StatementRoles(tree, _find_referenced_names(tests) if tests else ())
    test_line_numbers = _get_line_numbers(roles.test_statements)
    if shared_line_numbers := test_line_numbers & _get_line_numbers(roles.code_statements):
        raise InvalidSourceError(
            "code", f"line {min(shared_line_numbers)} contains both code and a test; put them on separate lines"
        )
    if invalid_line_numbers := test_line_numbers & errors_by_line.keys():
        raise make_test_syntax_error(errors_by_line[min(invalid_line_numbers)])
    if tests is None:
        tests = _extract_embedded_tests(tree, lines, roles, next(iter(errors_by_line.values()), None))
    elif script := _build_test_script(tree, lines, roles, _find_import_time_tests(roles)):
        suite = read_suite(tests)
        has_doctests = any(step.example for step in suite.steps)
        tests = (_SCRIPT_DOCTEST_TEMPLATE.format(script) if has_doctests else script) + suite.text
    for line_number in test_line_numbers:
        lines[line_number - 1] = f"{_PLACEHOLDER_PREFIX}{line_number}" + "\n" * lines[line_number - 1].endswith("\n")
    return SeparatedSource(text, "".join(lines), tests)


def _find_referenced_names(tests: str) -> set[str]:
    """Return every free name, attribute name and imported name in `tests`."""
    try:
        usage = read_suite(tests).names
    except NoTestsError:
        return set()
    return usage.free | usage.attributes | {name for names in usage.imports.values() for name in names}


def find_tested_names(tests: str) -> set[str]:
    """Return the global names of the code that `tests` may use."""
    try:
        usage = read_suite(tests).names
    except NoTestsError:  # the tests are the code's docstring examples
        return set()
    return usage.free | {part for name in usage.library_names for part in name.split(".")[1:]}


def _extract_embedded_tests(
    tree: ast.Module, lines: list[str], roles: StatementRoles, syntax_error: SyntaxError | None
) -> str:
    doctests = extract_docstring_examples(tree)
    script = _build_test_script(tree, lines, roles, roles.test_statements)
    has_doctests = _has_test(doctests)
    if not _has_test(script):
        if has_doctests:
            return doctests
        if syntax_error:
            cause = f"{syntax_error.msg} (line {syntax_error.lineno})"
            raise InvalidTestsError(f"the code does not parse: {cause}, and no test was found to validate a patch")
        raise NoTestsError(
            "the code contains no test (an assert, test function or >>> example); pass a test file with --tests"
        )
    if not roles.code_statements:
        raise InvalidSourceError("code", "the file contains tests, but no function or class to repair")
    docstrings, option_flags = split_docstrings(doctests)
    return script + _DOCTEST_FUNCTION_TEMPLATE.format(docstrings, sum(option_flags)) * has_doctests


def _has_test(text: str) -> bool:
    try:
        read_suite(text)
    except NoTestsError:
        return False
    return True


def _find_import_time_tests(roles: StatementRoles) -> set[ast.stmt]:
    """Return the test statements that run on import, and the test definitions that they use."""
    statements = {node for node in roles.test_statements - roles.test_definitions if not is_main_guard(node)}
    if all(isinstance(node, Definition) or is_import(node) for node in statements):
        return set()
    read_names = roles.get_read_names(statements)
    return statements | {node for node in roles.test_definitions if roles.get_bound_names(node) & read_names}


def _build_test_script(tree: ast.Module, lines: list[str], roles: StatementRoles, statements: set[ast.stmt]) -> str:
    """Return the source of `statements`, preceded by the imports that the harness needs to resolve their names."""
    read_names = roles.get_read_names(statements) | {"annotations"}
    imports = [
        node
        for node in tree.body
        if is_import(node) and node not in statements and roles.get_bound_names(node) & read_names
    ]
    line_numbers: set[int] = set()
    for node in statements:
        children = unwrap_main_guard(node)
        # Statements after the last test under a main guard belong to the program. They may prompt for input.
        last_child = next((child for child in reversed(children) if roles.has_test(child)), children[-1])
        line_numbers.update(range(get_first_line(node), get_line_range(last_child).stop))
    body = "".join(lines[line_number - 1].removesuffix("\n") + "\n" for line_number in sorted(line_numbers))
    return "".join(ast.unparse(node) + "\n" for node in imports) + body if body else ""


def _get_line_numbers(nodes: Iterable[ast.stmt]) -> set[int]:
    return {line_number for node in nodes for line_number in range(get_first_line(node), get_line_range(node).stop)}
