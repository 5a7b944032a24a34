"""Classifies the top-level statements of a file that contains its own tests as tests, test setup or code."""

import ast
import re
from collections.abc import Iterable
from functools import cache

from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.analysis.names import NameUsage
from bugforge_env.analysis.script_classification import StatementKind, is_main_guard
from bugforge_env.userfiles.statement_queries import (
    Definition,
    classify_statements,
    has_assertion,
    has_return_value,
    is_code_definition,
    is_data_provider,
    is_import,
    is_no_op,
    unwrap_main_guard,
)
from bugforge_env.userfiles.top_level import TopLevelAnalysis

_CHECKER_NAME_PATTERN = re.compile(
    r"(?i)(?:^|_)(?:(?:self)?tests?|check|verify|expect|main)(?:_|\d|$)|^_*(?:test|assert)"
)
_TEST_SUPPORT_NAME_PATTERN = re.compile(
    r"(?:^|_)(?:reference|oracle|brute(?:force)?|naive)(?:_|$)|^_*(?:expected$|(?:Fake|Mock|Stub|Dummy)[A-Z])"
    r"|^(?:set[uU]p|tear[dD]own)(?:Module|_module|_function)$|^pytest_"
)
_USER_INPUT_PATTERN = re.compile(r"(?<![\w.'\"])(?:input\(|sys\.(?:argv|stdin)\b(?! =))|\.parse_args\(\)")
_MOCKED_INPUT_PATTERN = re.compile(r"\bsys\.(?:argv|stdin)(?:\[.*\])? =|\bbuiltins\b|\bpatch\b|^input =", re.MULTILINE)
_FILE_READ_PATTERN = re.compile(r"\bopen\((?![^\n]*'[wax][bt+]*')")


class StatementRoles:
    """The role of each top-level statement of a module.

    Args:
        tree: The module.
        externally_used_names: The names that tests in another file use from this module.
    """

    def __init__(self, tree: ast.Module, externally_used_names: Iterable[str] = ()) -> None:
        self._tree = tree
        self._get_name_usage = cache(lambda node: NameUsage.from_trees([node]))
        definitions = [node for node in tree.body if isinstance(node, Definition)]
        self._defined_names = {node.name for node in definitions}
        self._externally_used_names = set(externally_used_names)
        self.test_definitions = self._find_test_definitions(definitions)
        """The definitions that a test runner would collect or call. Importing the file does not run them."""
        helpers = self._find_test_helpers([node for node in definitions if node not in self.test_definitions])
        tests_and_helpers = self.test_definitions | helpers
        self.code_statements = {node for node in tree.body if is_code_definition(node)} - tests_and_helpers
        """The statements of the program under repair."""
        self._code_dependencies = self._externally_used_names | self.get_read_names(self.code_statements)
        self._checks = self._find_checks() - self._find_input_validation()
        self._add_code_dependencies(tests_and_helpers)
        tests = self.test_definitions | {node for node in tree.body if self.has_test(node)} - self.code_statements
        self.test_statements = tests | helpers | self._find_test_setup(tests | helpers) if tests else set()
        """The tests, their helpers and their setup."""

    def get_read_names(self, nodes: Iterable[ast.stmt]) -> set[str]:
        """Return the global names that `nodes` read."""
        names: set[str] = set()
        for node in nodes:
            usage = self._get_name_usage(node)
            names |= usage.free if is_code_definition(node) else usage.read
        return names

    def get_bound_names(self, node: ast.stmt) -> set[str]:
        """Return the global names that `node` binds."""
        if isinstance(node, Definition):
            return {node.name}
        if isinstance(node, ast.ImportFrom):
            return {alias.asname or alias.name for alias in node.names}
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            return NameUsage.from_trees(node.targets if isinstance(node, ast.Assign) else [node.target]).bound
        return set() if isinstance(node, ast.Expr | ast.Assert) else self._get_name_usage(node).bound

    def has_test(self, node: ast.stmt) -> bool:
        """Return whether `node`, or a statement under it if it is a main guard, is a test or runs tests."""
        return any(statement in self._checks for statement in unwrap_main_guard(node))

    def _find_test_definitions(self, definitions: list[Definition]) -> set[ast.stmt]:
        collected_names = {name.partition(".")[0] for name in classify_statements(self._tree.body).function_names}
        tests = {
            node
            for node in definitions
            if node.name in collected_names and (isinstance(node, ast.ClassDef) or self._is_test_function(node))
        }
        tests |= set(filter(_is_candidate_checker, definitions))
        # A definition that uses a test, such as a `main` that runs them all, is not part of the program either.
        test_names = {node.name for node in tests}
        callers = (node for node in definitions if self._get_name_usage(node).free & test_names)
        return {*tests, *(node for node in callers if not has_return_value(node))}

    def _is_test_function(self, function: FunctionNode) -> bool:
        """Return False for a `function` that is named like a test but computes a value, such as `test_prime(n)`."""
        if function.name in self._externally_used_names:
            return False
        if has_return_value(function):
            return has_assertion(function) and not function.args.args
        return has_assertion(function) or function.name.startswith("test_")

    def _find_test_helpers(self, definitions: list[Definition]) -> set[ast.stmt]:
        """Return the `definitions` that resemble test helpers and that no other definition uses."""
        helpers = [
            node for node in definitions if self._is_helper_like(node) and node.name not in self._externally_used_names
        ]
        while True:
            used_names = self.get_read_names(node for node in definitions if node not in helpers)
            unused_helpers = [node for node in helpers if node.name not in used_names]
            if len(unused_helpers) == len(helpers):
                break
            helpers = unused_helpers
        if len(helpers) == len(definitions):  # no definition would be left to repair
            helpers = [node for node in helpers if has_assertion(node) and not has_return_value(node)]
        return set(helpers)

    def _is_helper_like(self, node: Definition) -> bool:
        is_fixture = any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
        if is_fixture or _TEST_SUPPORT_NAME_PATTERN.search(node.name):
            return True
        if isinstance(node, ast.ClassDef) or _has_user_input(node):
            return False
        if is_data_provider(node):
            return True
        if has_return_value(node) or not has_assertion(node):
            return False
        uses_program = bool(self._get_name_usage(node).free & self._defined_names - {node.name})
        if _CHECKER_NAME_PATTERN.search(node.name):
            return uses_program or len(node.args.args) != 1 or "assert" in node.name  # excludes `check_age(age)`
        return uses_program and not node.args.args and isinstance(node.body[-1], ast.Assert)

    def _find_checks(self) -> set[ast.stmt]:
        """Return the statements that are tests or run tests.

        `code_statements` are not classified, because their assertions belong to the program.
        """
        nodes = [node for node in self._tree.body if node not in self.code_statements]
        classified_statements = classify_statements(nodes).statements
        setup = {statement.node for statement in classified_statements if statement.kind == StatementKind.SET_UP}
        checks = set()
        for node in nodes:
            is_guarded = is_main_guard(node)
            for statement in unwrap_main_guard(node):
                is_check = (is_guarded and _is_collected(statement)) or not (statement in setup or is_no_op(statement))
                if is_check and not (is_guarded and _has_user_input(statement)):
                    checks.add(statement)
        return checks

    def _find_input_validation(self) -> set[ast.stmt]:
        """Return the top-level statements that validate user input. They are not tests."""
        readers = self._find_input_readers()
        input_names = {name for node in readers for name in self.get_bound_names(node)}
        input_loops = {node for node in readers if isinstance(node, ast.While)}
        return input_loops | {node for node in self._tree.body if self._get_name_usage(node).free & input_names}

    def _find_input_readers(self) -> set[ast.stmt]:
        """Return the statements outside a main guard that read user input, unless the file mocks that input."""
        if not _has_user_input(self._tree):
            return set()
        top_level = TopLevelAnalysis(self._tree)
        if any(_MOCKED_INPUT_PATTERN.search(ast.unparse(node)) for node in top_level.statements):
            return set()
        return {node for node in top_level.statements if not is_main_guard(node) and top_level.has_user_input(node)}

    def _add_code_dependencies(self, excluded_nodes: set[ast.stmt]) -> None:
        """Add to `code_statements`, transitively, the first statement that binds each name that they read."""
        first_bindings: dict[str, ast.stmt] = {}
        for node in self._tree.body:
            if node not in excluded_nodes and not is_main_guard(node):
                for name in self.get_bound_names(node):
                    first_bindings.setdefault(name, node)
        while True:
            bound_dependencies = self._code_dependencies & first_bindings.keys()
            new_statements = {first_bindings[name] for name in bound_dependencies} - self.code_statements
            if not new_statements:
                return
            local_names = {name for node in new_statements for name in self._get_local_names(node)}
            self.code_statements |= new_statements
            self._code_dependencies |= self.get_read_names(new_statements) - local_names

    def _get_local_names(self, node: ast.stmt) -> set[str]:
        return self._get_name_usage(node).bound - self.get_bound_names(node)

    def _find_interactive_statements(self, tests: set[ast.stmt]) -> set[ast.stmt]:
        """Return the statements that depend on user input or files and that `tests` do not need, and their bindings."""
        file_readers = {node for node in self._tree.body if _FILE_READ_PATTERN.search(ast.unparse(node))}
        seeds, tested_names = self._find_input_readers() | file_readers, self.get_read_names(tests)
        statements = (
            TopLevelAnalysis(self._tree).find_interactive_statements(seeds - tests, tested_names) if seeds else set()
        )
        used_names = self.get_read_names(statements)
        return statements | {
            node
            for node in self._tree.body
            if self.get_bound_names(node) & (used_names if is_import(node) else used_names - tested_names)
        }

    def _find_test_setup(self, tests: set[ast.stmt]) -> set[ast.stmt]:
        """Return the statements after the last line of code, and earlier ones that create or mutate data of `tests`.

        Interactive statements remain in the code.
        """
        excluded_nodes = self.code_statements | tests | self._find_interactive_statements(tests)
        candidates = [
            node
            for node in self._tree.body
            if node not in excluded_nodes and not is_main_guard(node) and not _is_immovable(node)
        ]
        variable_names = {name for node in candidates if not is_import(node) for name in self.get_bound_names(node)}
        code_names = self._code_dependencies | self._defined_names
        last_code_line = max((node.lineno for node in self.code_statements), default=0)
        setup = {node for node in candidates if node.lineno > last_code_line}
        while True:
            required_names = (self.get_read_names(tests | setup) | {"pytestmark"}) - code_names
            providers = {
                node
                for node in candidates
                if (self.get_bound_names(node) | self.get_read_names([node]) & variable_names) & required_names
                and not self.get_bound_names(node) & code_names
            }
            if providers <= setup:
                return setup
            setup |= providers


def _is_candidate_checker(node: Definition) -> bool:
    """Return whether `node` has the form `check(candidate)`: it calls its only parameter and asserts."""
    if node.name != "check" or isinstance(node, ast.ClassDef) or len(node.args.args) != 1 or not has_assertion(node):
        return False
    callee_names = {ast.unparse(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}
    return node.args.args[0].arg in callee_names and not has_return_value(node)


def _is_collected(node: ast.stmt) -> bool:
    """Return whether `node` is a function or class that a test runner collects."""
    return isinstance(node, Definition) and bool(classify_statements([node]).function_names)


def _has_user_input(node: ast.AST) -> bool:
    """Return whether `node` reads standard input or the command line. Its assertions then validate that input."""
    return _USER_INPUT_PATTERN.search(ast.unparse(node)) is not None


def _is_immovable(node: ast.stmt) -> bool:
    """Return whether `node` is a docstring, or an import whose effect on the code does not show in its names."""
    if isinstance(node, ast.ImportFrom):
        return node.module == "__future__" or node.names[0].name == "*"
    return is_no_op(node)
