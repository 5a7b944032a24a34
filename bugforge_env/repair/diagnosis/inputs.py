"""Determines which of a run's failed accesses explain its failing tests.

There are three cases. An access that the tests intend to fail is not an obstacle. An access that blocks a test forbids
all edits. An access whose failure the code handles, as it would outside the sandbox, protects only the dependent code.
"""

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath

from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.harness.report import ResourceAccess
from bugforge_env.harness.worker.obstacles import (
    ACCESS_DESCRIPTIONS,
    ARGUMENTS,
    FILE,
    GLOB,
    MODULE,
    NETWORK,
    PROGRAM,
    REFUSED,
    STDIN,
    VARIABLE,
)
from bugforge_env.repair.diagnosis.intended_absence import is_absence_intended
from bugforge_env.repair.diagnosis.obstacle import Obstacle, describe_failing_test
from bugforge_env.repair.diagnosis.silent_accesses import PROCESS_INPUT, find_lookups, find_unsupplied_inputs
from bugforge_env.repair.diagnosis.user_environment import UserEnvironment
from bugforge_env.task import Program
from bugforge_env.userfiles.data_flow import CodeUnit, find_dependents, get_line_range, split_code_units

_REMEDIES = {
    NETWORK: "The sandbox has none: mock the connection in the test.",
    REFUSED: "Mock that call in the test.",
    STDIN: "Tests get none: patch `input` or `sys.stdin` in the test.",
    ARGUMENTS: "Tests get none: set `sys.argv` in the test.",
    FILE: "Create it in the test, or pass it to `bugforge fix` with --include.",
    GLOB: "Create them in the test, or pass them to `bugforge fix` with --include.",
    VARIABLE: "The sandbox gets none of yours: set it in the test.",
    PROGRAM: "The sandbox does not have it: mock the call in the test.",
    MODULE: "Install it in BugForge's environment.",
}
_SETUP_LINE = re.compile(r"(?m)^(?!(?:assert|def|class|from|import)\b)\w.*")
_GUESSABLE_VALUE = re.compile(r"None|True|False|-?[0-2](?:\.0)?|\W*")


class MissingInputAnalysis:
    def __init__(
        self,
        program: Program,
        tree: ast.Module,
        tests: str,
        environment: UserEnvironment,
        is_misspelled: Callable[[str], bool],
    ) -> None:
        self._program, self._tree, self._tests = program, tree, tests
        self._environment, self._is_misspelled = environment, is_misspelled

    def find_obstacles(self, report: TestReport) -> Iterator[Obstacle]:
        """Yield an obstacle for each failed access that affects a failing test. `report` must have coverage."""
        failures = [outcome for outcome in report.outcomes if outcome.status != "passed"]
        outcomes_by_access: dict[ResourceAccess, list[Outcome]] = {}
        silent_accesses = [
            *find_unsupplied_inputs(self._program.code, self._tree, self._tests),
            *find_lookups(self._program, self._tree, self._tests, self._environment),
        ]
        for outcome in failures:
            executed = [access for access in silent_accesses if access.line in outcome.lines | report.load_lines]
            executed = [access._replace(is_unhandled=access.line == outcome.line) for access in executed]
            for access in (*executed, *outcome.accesses):
                outcomes_by_access.setdefault(access, []).append(outcome)
        units = list(split_code_units(self._tree)) if outcomes_by_access else []
        for access, outcomes in outcomes_by_access.items():
            if access.kind not in _REMEDIES:
                continue
            dependents = find_dependents([unit for unit in units if access.line in get_line_range(unit.node)], units)
            affected = [
                outcome
                for outcome in outcomes
                if self._affects_outcome(access, dependents, outcome, is_loaded=report.loaded)
            ]
            if affected and not self._is_intended(access, dependents):
                yield self._make_obstacle(access, dependents, affected, report)

    def _affects_outcome(
        self, access: ResourceAccess, dependents: list[CodeUnit], outcome: Outcome, *, is_loaded: bool
    ) -> bool:
        """Return whether the test of `outcome` may depend on `access`, through the units in `dependents`."""
        if access.is_unhandled or not access.line or "run_script" in self._tests:
            return True
        if not is_loaded:
            return not outcome.line or any(outcome.line in get_line_range(unit.node) for unit in dependents)
        setup_code = "\n".join(_SETUP_LINE.findall(self._tests))
        for node, written, _ in dependents:
            body = range(node.body[0].lineno, get_line_range(node).stop) if isinstance(node, FunctionNode) else ()
            if not outcome.lines.isdisjoint(body):
                return True
            words = re.findall(r"\w+", setup_code if body else self._tests)
            if any(name.removeprefix(".") in words for name in written):
                return True
        return False

    def _is_intended(self, access: ResourceAccess, dependents: list[CodeUnit]) -> bool:
        if access.kind == MODULE and access.is_unhandled:
            return self._is_misspelled(access.resource)
        function = ast.unparse(dependents[0].node) if dependents else ""
        is_available_to_user = self._environment.has_resource(access)
        return is_absence_intended(
            access, self._program, self._tests, function, is_available_to_user=is_available_to_user
        )

    def _make_obstacle(
        self, access: ResourceAccess, dependents: list[CodeUnit], affected: list[Outcome], report: TestReport
    ) -> Obstacle:
        kind = access.kind
        is_test_input = kind == FILE and PurePath(access.resource).name in self._tests
        is_definite = kind in (NETWORK, REFUSED) or (kind in (STDIN, ARGUMENTS) and access.resource != PROCESS_INPUT)
        is_blocking = access.is_unhandled or is_definite or is_test_input or self._environment.has_resource(access)
        subject = f"{describe_failing_test(report, affected[0])} fails"
        location = f" (line {access.line})" if access.line else ""
        description = ACCESS_DESCRIPTIONS[kind].format(access.resource)
        cause = f"{subject}{'' if is_blocking else ', perhaps'} because {description}{location}. {_REMEDIES[kind]}"
        if is_blocking:
            return Obstacle(cause)
        values = tuple(outcome.expected for outcome in affected if outcome.expected and _is_specific(outcome.expected))
        if not dependents:  # another file made the access, so any code in this file may depend on it
            return Obstacle(cause, () if values or kind in (MODULE, VARIABLE) else None, values)
        default = _find_default(dependents[0].node, access)
        nodes: list[ast.AST] = [default or _find_handling_statement(dependents[0].node, access.line)]
        if not (default or values):  # an edit can pass a test for True or 0 by chance
            nodes += [unit.node for unit in dependents]
        return Obstacle(cause, tuple(map(ast.dump, nodes)), values)


def _is_specific(expected: str) -> bool:
    """Return whether `expected` is a literal that an edit is unlikely to produce by chance."""
    try:
        ast.literal_eval(expected)
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return False
    return not _GUESSABLE_VALUE.fullmatch(expected)


def _find_default(unit: ast.stmt, access: ResourceAccess) -> ast.AST | None:
    """Return the node that makes `access` optional, by giving a default or a replacement module."""
    for node in ast.walk(unit):
        if isinstance(node, ast.Call | ast.Try) and access.line in get_line_range(node):
            match node:
                case ast.Call(ast.Attribute(attr="get" | "getenv") | ast.Name("getenv"), [_, default]):
                    if access.kind == VARIABLE and not _GUESSABLE_VALUE.fullmatch(ast.unparse(default)):
                        return node
                case ast.Try(
                    handlers=[ast.ExceptHandler(body=[ast.Import() | ast.ImportFrom() | ast.FunctionDef(), *_])]
                ):
                    return node
    return None


def _find_handling_statement(unit: ast.stmt, line: int) -> ast.AST:
    """Return the innermost `try` statement around `line`, or else the statement or lookup on it."""
    enclosing_statements = [
        node for node in ast.walk(unit) if isinstance(node, ast.stmt) and line in get_line_range(node)
    ]
    for node in ast.walk(enclosing_statements[-1]):
        match node:
            case ast.Call(ast.Attribute(attr="get" | "getenv"), [_, _]) if line in get_line_range(node):
                return node
    return next(
        (node for node in reversed(enclosing_statements) if isinstance(node, ast.Try)), enclosing_statements[-1]
    )
