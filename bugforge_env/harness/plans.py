"""Compiles the classified statements of a test script to a `Plan` for the worker."""

import __future__

import ast
import builtins
import re

from bugforge_env.analysis.names import NameUsage
from bugforge_env.analysis.script_classification import (
    EXIT_NAMES,
    ClassifiedScript,
    ClassifiedStatement,
    StatementKind,
    find_inlined_call,
    walk_executed_nodes,
)
from bugforge_env.harness.directives import Directives
from bugforge_env.harness.instrumentation import Instrumenter, call_hook
from bugforge_env.harness.worker.protocol import EXAMPLE, INLINED_CALL, RUNNER, SET_UP, TEST, TESTS_FILE, Plan, PlanStep

_STEP_KINDS = {
    StatementKind.SET_UP: SET_UP,
    StatementKind.TEST: TEST,
    StatementKind.INLINED_CALL: INLINED_CALL,
    StatementKind.RUNNER: RUNNER,
}
_SKIP_NAME = re.compile(r"(?i)skip|xfail|expectedFailure")
_REPLACEABLE_BUILTINS = {"print", "input", "open"}
_BUILTINS_OF_FRAMEWORKS = {"abs", "all", "any", "isinstance", "len", "round", "type", "AssertionError"}


def compile_plan(
    statements: list[ClassifiedStatement],
    name_usages: list[NameUsage | None],
    names: NameUsage,
    script: ClassifiedScript | None,
    directives: Directives,
    docstring_indexes: dict[int, int],
) -> Plan:
    """Return the plan that runs `statements`, which are instrumented in place.

    Args:
        statements: The statements to run, in order.
        name_usages: For each statement, its name usage, or None if it is a test.
        names: The name usage of all statements.
        script: The classified script, or None for doctests.
        directives: How the code is loaded.
        docstring_indexes: The docstring index of each doctest example, by its index in `statements`.
    """
    framework, functions = (script.framework, tuple(script.function_names)) if script else ("", ())
    identifiers = names.read | names.attributes
    first_test_index = next(
        (index for index, item in enumerate(statements) if _defines_test(item, functions)), len(statements)
    )
    plan = Plan(
        steps=(),
        framework=framework,
        helpers=tuple(script.helpers) if script else (),
        decorated_tests=script.decorated_tests if script else (),
        library_names=_list_library_names(names, framework),
        may_skip=any(map(_SKIP_NAME.search, identifiers)),
        may_exit=any(
            name.rpartition(".")[2] in identifiers or name in names.library_names for name in (*EXIT_NAMES, "main")
        ),
        may_run_tests=bool(framework) and any(map(_may_run_tests, statements[first_test_index:])),
        sorts_classes=bool(script and script.ends_in_unittest_main),
        **directives._asdict(),
    )
    # The steps are compiled last, because that rewrites the statements in place.
    return plan._replace(steps=_compile_steps(statements, name_usages, names, docstring_indexes))


def _defines_test(statement: ClassifiedStatement, functions: tuple[str, ...]) -> bool:
    return not functions or any(
        isinstance(node, ast.ClassDef) or getattr(node, "name", "").startswith("test")
        for node in walk_executed_nodes(statement.node)
        if isinstance(node, ast.stmt)
    )


def _may_run_tests(statement: ClassifiedStatement) -> bool:
    node = statement.node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return any(
            not ast.unparse(getattr(decorator, "func", decorator)).startswith(
                ("pytest.", "unittest.", "mock.", "patch")
            )
            for decorator in node.decorator_list
        )
    return any(isinstance(inner, ast.Call) for inner in walk_executed_nodes(node))


def _list_library_names(names: NameUsage, framework: str) -> tuple[str, ...]:
    used_builtins = (names.read - names.bound - _REPLACEABLE_BUILTINS) & vars(builtins).keys()
    used_builtins |= _BUILTINS_OF_FRAMEWORKS if framework or names.imports else set()
    assigned = set(map(names.resolve_name, names.assigned_dotted))
    return tuple(sorted((names.library_names | {f"builtins.{name}" for name in used_builtins}) - assigned))


def _compile_steps(
    statements: list[ClassifiedStatement],
    name_usages: list[NameUsage | None],
    names: NameUsage,
    docstring_indexes: dict[int, int],
) -> tuple[PlanStep, ...]:
    """Return each step as a plain tuple, since `marshal` cannot write a named tuple."""
    instrumenter, steps = Instrumenter(names), []
    flags = __future__.annotations.compiler_flag * ("annotations" in names.imports.get("__future__", ()))
    indexes = {statement.node: index for index, statement in enumerate(statements) if statement.in_function}
    for index, (statement, usage) in enumerate(zip(statements, name_usages, strict=True)):
        code, bound_names = None, _list_bound_names(statement.node, usage)
        if index in docstring_indexes:
            interactive = ast.Interactive([instrumenter.visit(statement.node)])
            code = compile(interactive, TESTS_FILE, "single", flags, dont_inherit=True, optimize=0)
        elif not statement.in_function:
            body = [_instrument_function(statement.function, indexes, instrumenter)] if statement.function else []
            if body and (call := find_inlined_call(statement.node)):
                call.func = ast.copy_location(ast.Name(body[0].name, ast.Load()), call.func)
            module = ast.Module([*body, instrumenter.visit(statement.node)], [])
            code = compile(module, TESTS_FILE, "exec", flags, dont_inherit=True, optimize=0)
        kind = EXAMPLE if index in docstring_indexes else _STEP_KINDS[statement.kind]
        steps.append(tuple(PlanStep(kind, code, bound_names, docstring_indexes.get(index, 0), statement.in_main_guard)))
    return tuple(steps)  # type: ignore[arg-type]


def _instrument_function(
    function: ast.FunctionDef, indexes: dict[ast.stmt, int], instrumenter: Instrumenter
) -> ast.FunctionDef:
    """Rewrite each statement of `function` in `indexes` as `if begin(index): try: ... except: fail()`."""
    for body_index, node in enumerate(function.body):
        if node in indexes:
            handler = ast.ExceptHandler(None, None, [ast.copy_location(ast.Expr(call_hook("fail", node)), node)])
            try_statement = ast.Try([instrumenter.visit(node)], [ast.copy_location(handler, node)], [], [])
            step = ast.If(call_hook("begin", node, indexes[node]), [ast.copy_location(try_statement, node)], [])
            function.body[body_index] = ast.copy_location(step, node)
    function.name = "@function"
    return function


def _list_bound_names(node: ast.stmt, usage: NameUsage | None) -> tuple[str, ...]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return (node.name,)
    if usage and isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return tuple(sorted(NameUsage.from_trees(targets).bound))
    definitions = (inner for inner in walk_executed_nodes(node) if isinstance(inner, ast.FunctionDef | ast.ClassDef))
    return tuple(definition.name for definition in definitions) if usage else ()
