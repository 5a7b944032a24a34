"""Decontamination: removes the training programs that duplicate a problem of a benchmark."""

import ast
import builtins
from collections.abc import Iterable
from dataclasses import dataclass

from bugforge_env.dataset.definitions import collect_names, unparse_statements
from bugforge_env.dataset.entry_points import ENTRY_POINT_ALIAS, find_entry_point, make_tests_portable
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import Harness, Limits, ProcessReuse
from bugforge_env.patches.programs import try_parse_module
from bugforge_env.task import Program, Task

# Most pairs of a program and a problem call the function outside its domain, where it may not terminate.
_PROBE_LIMITS = Limits(seconds=0.25, work=10_000)
_SUITE_LIMITS = Limits(seconds=1.0, work=1_000_000)
_MIN_DISTINCT_EXPECTED_VALUES = 4
"""An unrelated function can pass by chance a suite that expects fewer distinct values."""
_PROBE_NAMES = {ENTRY_POINT_ALIAS, *vars(builtins)}
_COMMON_EXPECTED_VALUES = ("", "0", "False", "None", "[]", "''", "-1")


@dataclass(frozen=True, slots=True)
class _BenchmarkProblem:
    suites: tuple[str, ...]
    arity: int
    probe: str | None
    """One assert built from the suites. A single test run screens a program against the probes of all problems."""
    reference: Program | None
    """Set if the suites can be passed by chance. The tests of a duplicate must then also accept this program."""


def without_duplicates(
    programs: Iterable[CorrectProgram], tasks: Iterable[Task], harness: Harness
) -> list[CorrectProgram]:
    """Return the `programs` that duplicate none of `tasks`.

    A program is a duplicate if it has the syntax tree of a task's reference, up to renaming, or passes its tests.

    Args:
        programs: The training programs.
        tasks: The benchmark.
        harness: Runs `programs` against the tests of `tasks`.
    """
    normalized_references, problems = set(), {}
    for task in tasks:
        if code_tree := try_parse_module(task.reference or task.program.code):
            if (task.tests, task.hidden_tests) not in problems:
                problems[task.tests, task.hidden_tests] = _build_problem(task, code_tree)
            normalized_references.add(_normalize_tree(code_tree))
    runnable_problems = [problem for problem in problems.values() if problem]

    def is_duplicate(program: CorrectProgram) -> bool:
        code_tree = try_parse_module(program.code)
        return code_tree is not None and (
            _normalize_tree(code_tree) in normalized_references
            or _solves_any_problem(program, code_tree, runnable_problems, harness)
        )

    return [program for program in programs if not is_duplicate(program)]


def _normalize_tree(code_tree: ast.Module) -> object:
    """Return `code_tree` as nested tuples, without imports, docstrings and annotations. Bound names are numbered."""
    bound_names = {
        node.id for node in ast.walk(code_tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    bound_names |= {node.arg for node in ast.walk(code_tree) if isinstance(node, ast.arg)}
    bound_names |= {node.name for node in ast.walk(code_tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    name_ids: dict[str, int] = {}

    def normalize_value(value: object) -> object:
        match value:
            case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                return None
            case ast.Constant(constant):
                return repr(constant)
            case ast.AST():
                children = [child for name, child in ast.iter_fields(value) if name not in ("annotation", "returns")]
                return type(value).__name__, normalize_value(children)
            case list():
                return tuple(part for part in map(normalize_value, value) if part is not None)
            case str() if value in bound_names:
                return name_ids.setdefault(value, len(name_ids))
        return value

    return normalize_value(code_tree)


def _build_problem(task: Task, code_tree: ast.Module) -> _BenchmarkProblem | None:
    visible, hidden = try_parse_module(task.tests), try_parse_module(task.hidden_tests) if task.hidden_tests else None
    if visible is None or (entry_point := find_entry_point(code_tree, visible)) is None:
        return None
    suites = [make_tests_portable(suite, code_tree, entry_point) for suite in (visible, hidden) if suite]
    asserts = [
        node
        for node in ast.walk(visible)
        if isinstance(node, ast.Assert) and {ENTRY_POINT_ALIAS} <= collect_names(node) <= _PROBE_NAMES
    ]
    asserts_by_value = {
        _get_expected_value(assertion): assertion for assertion in sorted(asserts, key=_rank_probe, reverse=True)
    }
    best_asserts = sorted(asserts_by_value.values(), key=_rank_probe)[:2]
    condition = " and ".join(f"({ast.unparse(assertion.test)})" for assertion in best_asserts)
    probe = f"assert {condition}" if condition else None
    # Two solutions of one problem may differ in corner cases, so use only the visible tests if they are sufficient.
    reference = None
    if len(asserts_by_value) >= _MIN_DISTINCT_EXPECTED_VALUES:
        del suites[1:]
    elif hidden is None and task.reference is not None:
        reference = Program(entry_point.append_alias(task.reference))
    calls = [
        node
        for node in ast.walk(visible)
        if isinstance(node, ast.Call) and collect_names(node.func) == {ENTRY_POINT_ALIAS}
    ]
    argument_counts = [
        len(call.args) for call in calls if not any(isinstance(argument, ast.Starred) for argument in call.args)
    ]
    arity = max(argument_counts, default=len(entry_point.parameters))
    return _BenchmarkProblem(tuple(unparse_statements(suite.body) for suite in suites), arity, probe, reference)


def _get_expected_value(assertion: ast.Assert) -> str:
    return ast.unparse(assertion.test.comparators[-1]) if isinstance(assertion.test, ast.Compare) else ""


def _rank_probe(assertion: ast.Assert) -> tuple[bool, int]:
    """Return a sort key that prefers an expected value that unrelated functions rarely return, then short text."""
    return _get_expected_value(assertion) in _COMMON_EXPECTED_VALUES, len(ast.unparse(assertion))


def _solves_any_problem(
    program: CorrectProgram, code_tree: ast.Module, problems: list[_BenchmarkProblem], harness: Harness
) -> bool:
    tests = try_parse_module(program.tests)
    if tests is None or (entry_point := find_entry_point(code_tree, tests)) is None:
        return False
    candidate = Program(entry_point.append_alias(program.code))
    same_arity = [problem for problem in problems if problem.arity in entry_point.arities]
    screened = [problem for problem in same_arity if problem.probe is None]
    if probes := {problem: problem.probe for problem in same_arity if problem.probe}:
        report = harness.run(candidate, "\n".join(probes.values()), limits=_PROBE_LIMITS, reuse=ProcessReuse.SAME_TASK)
        screened += [
            problem for problem, outcome in zip(probes, report.outcomes, strict=True) if outcome.status == "passed"
        ]
    solved = [
        problem for problem in screened if all(_passes_suite(candidate, suite, harness) for suite in problem.suites)
    ]
    own_tests = unparse_statements(make_tests_portable(tests, code_tree, entry_point).body) if solved else ""
    return any(problem.reference is None or _passes_suite(problem.reference, own_tests, harness) for problem in solved)


def _passes_suite(candidate: Program, suite: str, harness: Harness) -> bool:
    try:
        return harness.run(
            candidate, suite, limits=_SUITE_LIMITS, reuse=ProcessReuse.SAME_TASK, max_failures=0
        ).all_passed
    except InvalidTestsError:
        return False
