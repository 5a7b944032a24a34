"""Classifies the top-level statements of a test script.

Every statement runs, in order, and any statement that fails makes a test fail. The classification therefore decides
how tests are counted and named, and never whether they all pass.
"""

import ast
import pickle
import sys
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple, TypeGuard

from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.analysis.names import NameUsage, get_called_name, get_dotted_name
from bugforge_env.source import parse_unchecked

EXIT_NAMES = ("sys.exit", "exit", "quit", "SystemExit")
_TEST_RUNNERS = ("unittest.main", "pytest.main", "unittest.TextTestRunner")
_LITERAL_NODES = (ast.Constant, ast.List, ast.Tuple, ast.Dict)
_NEUTRAL_MAIN_OPTIONS = {"verbosity", "exit", "buffer", "warnings", "failfast", "argv"}
_BUILTIN_FIXTURES = frozenset(
    "cache capfd capfdbinary caplog capsys capsysbinary capteesys doctest_namespace monkeypatch pytestconfig "
    "record_property record_testsuite_property record_xml_attribute recwarn request subtests tmp_path "
    "tmp_path_factory tmpdir tmpdir_factory".split()
)
_PYTEST_HOOKS = frozenset(
    "pytestmark pytest_generate_tests __test__ setup_module teardown_module setup_function teardown_function "
    "setup_class teardown_class setup_method teardown_method".split()
)
_MODULE_FIXTURES = frozenset({"setUpModule", "tearDownModule"})


class StatementKind(IntEnum):
    SET_UP = 0
    TEST = 1
    INLINED_CALL = 2
    """A call of `check(f)` or `main()`, whose body is classified statement by statement."""
    RUNNER = 3
    """It runs test functions, which have outcomes of their own."""


class ClassifiedStatement(NamedTuple):
    kind: StatementKind
    node: ast.stmt
    in_function: bool = False
    """Whether it is in the body of the function that the preceding INLINED_CALL statement calls."""
    in_main_guard: bool = False
    function: ast.FunctionDef | None = None
    """For INLINED_CALL: a copy of the function, whose body holds the statements that follow."""


def walk_executed_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that execute with the statement `node`, without the bodies of its functions and classes."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, FunctionNode | ast.ClassDef):
            pending += node.decorator_list
        elif not isinstance(node, ast.Lambda):
            pending.extend(ast.iter_child_nodes(node))


def is_main_guard(node: ast.stmt) -> bool:
    """Return whether `node` is an `if __name__ == "__main__":` statement."""
    match node:
        case ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            return {ast.unparse(left), ast.unparse(right)} == {"__name__", "'__main__'"}
    return False


class ClassifiedScript:
    """The statements, test functions and test framework of the module `tree`, whose name usage is `names`."""

    def __init__(self, tree: ast.Module, names: NameUsage) -> None:
        self._names = names
        body = [
            (inner, in_main_guard)
            for node in tree.body
            for in_main_guard in [is_main_guard(node)]
            for inner in (node.body if in_main_guard else [node])  # type: ignore[attr-defined]
        ]
        compound = (node for node, _ in body if not isinstance(node, ast.Assert | ast.Expr | ast.Assign))
        definitions = [inner for node in compound for inner in walk_executed_nodes(node)]
        functions = {node.name: node for node in definitions if isinstance(node, FunctionNode)}
        self.classes = sorted((node for node in definitions if isinstance(node, ast.ClassDef)), key=_get_line)
        self._test_cases = _find_test_cases(self.classes)
        self.helpers = self._find_helpers(functions) | _find_test_variables(body, definitions) - functions.keys()
        """The names that start with `test` but are not tests."""
        self.helpers |= {
            name
            for name, origin in names.origins.items()
            if name.startswith("test") and origin.partition(".")[0] in sys.stdlib_module_names
        } - functions.keys()
        tests = [node for name, node in functions.items() if name.startswith("test") and name not in self.helpers]
        test_classes = [node for node in self.classes if node in self._test_cases or _has_test_class_shape(node)]
        self.decorated_tests = tuple(node.name for node in tests if node.decorator_list)
        self.function_names = [node.name for node in tests] + [
            f"{owner.name}.{node.name}" for owner in test_classes for node in owner.body if _is_test_method(node)
        ]
        self.defines_tests = bool(tests or test_classes)
        self.framework = self._choose_framework(tests, test_classes)
        self.ends_in_unittest_main = bool(body) and self._is_plain_call(body[-1][0], "unittest.main")
        if self.defines_tests and (self.ends_in_unittest_main or self._is_plain_call(body[-1][0], "pytest.main")):
            body.pop()  # the harness collects and runs the same tests, one at a time
        methods = [node for owner in self.classes for node in owner.body if isinstance(node, FunctionNode)]
        others = [node for name, node in functions.items() if not name.startswith("test") or name in self.helpers]
        self._asserting_names: set[str] = set()
        self._collect_asserting_names([*others, *(node for node in methods if not _is_test_method(node))])
        self._test_running_names = {node.name for node in tests}
        self._test_running_names |= {node.name for node in others if any(map(self._runs_tests, node.body))}
        self._defined_functions: dict[str, ast.stmt] = {}
        self.statements = [
            statement for node, in_main_guard in body for statement in self._classify_statement(node, in_main_guard)
        ]
        self._append_check_call()

    def _find_helpers(self, functions: dict[str, FunctionNode]) -> set[str]:
        """Return the fixtures named like tests, and the `functions` whose parameters pytest could not supply.

        If the script calls none of the latter, they count as tests with a missing fixture, and fail.
        """
        fixtures = {name for name, node in functions.items() if _is_fixture(node)}
        available = fixtures | _BUILTIN_FIXTURES
        uncollectable = {
            name
            for name, node in functions.items()
            if name.startswith("test")
            and not node.decorator_list
            and not _list_required_parameters(node.args) <= available
        }
        are_helpers = uncollectable & self._names.read and "pytest_generate_tests" not in self._names.bound
        return {name for name in fixtures if name.startswith("test")} | (uncollectable if are_helpers else set())

    def _choose_framework(self, tests: list[FunctionNode], test_classes: list[ast.ClassDef]) -> str:
        """Return "pytest", "plain" where the plain collector agrees with pytest, or "" if nothing is collected."""
        names = self._names
        may_create_tests = "globals" in names.read or "load_tests" in names.bound or "unittest" in names.imports
        may_create_tests |= any(name.startswith(("test", "Test")) for name in names.bound - self.helpers)
        if not (self.defines_tests or may_create_tests):
            return ""
        needs_pytest = (
            any(node.decorator_list or len(node.args.args) > len(node.args.defaults) for node in tests)
            or any(node.args.kwonlyargs for node in tests)
            or any(node not in self._test_cases for node in test_classes if node.name.startswith("Test"))
            or any(name.startswith(("pytest.mark", "pytest.fixture")) for name in names.library_names)
            or not _PYTEST_HOOKS.isdisjoint(names.bound | names.assigned_attributes)
            or (tests and not _MODULE_FIXTURES.isdisjoint(names.bound))
        )
        return "pytest" if needs_pytest and "load_tests" not in names.bound else "plain"

    def _is_plain_call(self, statement: ast.stmt, name: str) -> bool:
        """Return whether `statement` only calls the runner `name` on all tests of this file, and optionally exits."""
        call = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
        if isinstance(call, ast.Call) and self._is_exit(call) and len(call.args) == 1:
            call = call.args[0]
        if not (isinstance(statement, ast.Expr | ast.Raise) and isinstance(call, ast.Call)):
            return False
        if self._names.resolve_expression(call.func) != name:
            return False
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        selects_tests = len(getattr(options.get("argv"), "elts", ())) > 1
        selects_tests |= "argv" not in options and "argv" in self._names.attributes | self._names.assigned_attributes
        return name == "pytest.main" or (
            not call.args and options.keys() <= _NEUTRAL_MAIN_OPTIONS and not selects_tests
        )

    def _is_exit(self, node: ast.expr) -> bool:
        return self._names.resolve_expression(node.func if isinstance(node, ast.Call) else node) in EXIT_NAMES

    def _collect_asserting_names(self, functions: list[FunctionNode]) -> None:
        """Add the `functions` that assert, directly or through each other, to `_asserting_names`."""
        while new_names := {
            node.name
            for node in functions
            if node.name not in self._asserting_names and self._can_fail(ast.walk(node), counts_any_raise=False)
        }:
            self._asserting_names |= new_names

    def _can_fail(self, nodes: Iterable[ast.AST], *, counts_any_raise: bool) -> bool:
        """Return whether `nodes` assert, exit with a status that may not be 0, or call a function that does."""
        for node in nodes:
            if isinstance(node, ast.Assert):
                return True
            if isinstance(node, ast.Raise) and node.exc and not self._is_exit(node.exc):
                if counts_any_raise or "AssertionError" in ast.unparse(node.exc):
                    return True
            elif isinstance(node, ast.Call) and self._is_exit(node):
                status = node.args[0] if node.args else ast.Constant(0)
                is_runner = (
                    isinstance(status, ast.Call) and self._names.resolve_expression(status.func) in _TEST_RUNNERS
                )
                if not is_runner and not (isinstance(status, ast.Constant) and not status.value):
                    return True
            elif isinstance(node, ast.Call):
                name = get_called_name(node)
                if name in self._asserting_names or name in ("raises", "fail", "testmod") or name.startswith("assert"):
                    return True
        return False

    def _runs_tests(self, statement: ast.stmt) -> bool:
        for node in walk_executed_nodes(statement):
            if isinstance(node, ast.Call) and self._names.resolve_expression(node.func) in _TEST_RUNNERS:
                return True
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in self._test_running_names:
                return True
        return False

    def _classify_statement(self, node: ast.stmt, in_main_guard: bool) -> Iterator[ClassifiedStatement]:
        if isinstance(node, FunctionNode):
            self._defined_functions[node.name] = node
        if function := self._find_inlined_function(node):
            yield ClassifiedStatement(StatementKind.INLINED_CALL, node, in_main_guard=in_main_guard, function=function)
            for inner in function.body:
                if not _is_no_op(inner) and not _is_constant_return(inner):
                    yield ClassifiedStatement(
                        self._get_kind(inner), inner, in_function=True, in_main_guard=in_main_guard
                    )
        elif not _is_no_op(node):
            yield ClassifiedStatement(self._get_kind(node), node, in_main_guard=in_main_guard)

    def _get_kind(self, node: ast.stmt) -> StatementKind:
        if isinstance(node, ast.Assert):
            return StatementKind.TEST
        if isinstance(node, FunctionNode) and not node.name.startswith("test"):
            # A decorator that the script defines may call the function immediately, as `@it("adds")` does.
            has_local_decorator = NameUsage.from_trees(node.decorator_list).read & self._defined_functions.keys()
            is_test = has_local_decorator and node.name in self._asserting_names - self._names.read
            return StatementKind.TEST if is_test else StatementKind.SET_UP
        if isinstance(node, FunctionNode | ast.ClassDef | ast.Import | ast.ImportFrom):
            return StatementKind.SET_UP
        is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
        if not is_assignment and self._can_fail(walk_executed_nodes(node), counts_any_raise=True):
            return StatementKind.TEST
        if self._runs_tests(node):
            self._test_running_names |= NameUsage.from_trees([node]).bound
            return StatementKind.RUNNER
        return StatementKind.SET_UP

    def _find_inlined_function(self, node: ast.stmt) -> ast.FunctionDef | None:
        """Return a copy of the `check(f)` or `main()` that `node` calls, if each of its statements can be a step."""
        if not (call := find_inlined_call(node)):
            return None
        name, arguments = get_called_name(call), [*call.args, *(keyword.value for keyword in call.keywords)]
        if arguments and (name != "check" or len(arguments) > 1 or isinstance(arguments[0], _LITERAL_NODES)):
            return None
        function = self._defined_functions.get(name)
        if not isinstance(function, ast.FunctionDef) or function.decorator_list or name not in self._asserting_names:
            return None
        if not all(
            isinstance(value, ast.Constant | None) for value in (*function.args.defaults, *function.args.kw_defaults)
        ):
            return None
        body = function.body[:-1] if isinstance(function.body[-1], ast.Return) else function.body
        others = [statement for statement in body if not isinstance(statement, ast.Assert)]
        exits = (ast.Return, ast.Yield, ast.YieldFrom)
        if any(isinstance(inner, exits) for statement in others for inner in walk_executed_nodes(statement)):
            return None
        function_copy: ast.FunctionDef = pickle.loads(pickle.dumps(function))  # `deepcopy` takes four times as long
        return function_copy

    def _append_check_call(self) -> None:
        """Append a call of an unused `check(candidate)`. HumanEval's tests leave that call to the harness."""
        check = self._defined_functions.get("check")
        is_unused = (
            isinstance(check, FunctionNode) and "check" not in self._names.read and "check" in self._asserting_names
        )
        if is_unused and isinstance(check, FunctionNode) and len(check.args.args) == 1:
            [call] = parse_unchecked(f"check(entry({check.args.args[0].arg!r}))").body
            for node in ast.walk(call):
                ast.copy_location(node, check.args.args[0])
                if isinstance(node, ast.Name) and node.id == "entry":
                    node.id = "@entry"
            self.statements += self._classify_statement(call, in_main_guard=False)

    def has_reachable_check(self, tree: ast.Module) -> bool:
        """Return whether `tree` can fail indirectly, for example by calling the functions in a list."""
        used_names = self._names.read | self._names.attributes
        for node in ast.walk(tree):
            if not isinstance(node, FunctionNode):
                continue
            is_used = node.name in used_names or node.decorator_list or "globals" in self._names.read
            if is_used and self._can_fail(ast.walk(node), counts_any_raise=True):
                return True
        return any(
            self._can_fail(walk_executed_nodes(statement.node), counts_any_raise=True) for statement in self.statements
        )


def find_inlined_call(node: ast.stmt) -> ast.Call | None:
    """Return the inner call if `node` is the statement `f(...)` or `print(check(...))`."""
    match node:
        case ast.Expr(ast.Call(ast.Name("print"), [ast.Call(ast.Name("check")) as call])):
            return call
        case ast.Expr(ast.Call(ast.Name()) as call):
            return call
    return None


def _get_line(node: ast.stmt) -> int:
    return node.lineno


def _find_test_variables(body: list[tuple[ast.stmt, bool]], nested: list[ast.AST]) -> set[str]:
    """Return the variables named like tests that a loop binds, or that hold a lambda with required parameters."""
    targets = [node.target for node in nested if isinstance(node, ast.For)]
    for node in (*nested, *(statement for statement, _ in body)):
        if (
            isinstance(node, ast.Assign)
            and isinstance(node.value, ast.Lambda)
            and _list_required_parameters(node.value.args)
        ):
            targets += node.targets
    return {name for name in NameUsage.from_trees(targets).bound if name.startswith("test")}


def _list_required_parameters(parameters: ast.arguments) -> set[str]:
    positional = [*parameters.posonlyargs, *parameters.args]
    return {parameter.arg for parameter in positional[: len(positional) - len(parameters.defaults)]}


def _is_no_op(node: ast.stmt) -> bool:
    """Return whether executing `node` has no effect."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass | ast.Global)


def _is_constant_return(node: ast.stmt) -> bool:
    return isinstance(node, ast.Return) and isinstance(node.value, ast.Constant | None)


def _is_fixture(function: FunctionNode) -> bool:
    return any("fixture" in ast.unparse(decorator) for decorator in function.decorator_list)


def _is_test_method(node: ast.stmt) -> TypeGuard[FunctionNode]:
    return isinstance(node, FunctionNode) and (node.name.startswith("test") or node.name == "runTest")


def _find_test_cases(classes: list[ast.ClassDef]) -> set[ast.ClassDef]:
    """Return the subclasses of a `TestCase` among `classes`, which are in source order."""
    cases, case_names = set(), set[str]()
    for node in classes:
        bases = (get_dotted_name(base) or "" for base in node.bases)
        if any(base.endswith("TestCase") or base in case_names for base in bases):
            cases.add(node)
            case_names.add(node.name)
    return cases


def _has_test_class_shape(node: ast.ClassDef) -> bool:
    has_tests = any(map(_is_test_method, node.body))
    # Any two of these suffice: a base class may be imported under any name, and may provide the tests.
    return node.name.startswith("Test") + has_tests + bool(node.bases) >= 2
