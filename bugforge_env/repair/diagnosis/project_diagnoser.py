"""Finds the failing tests of a project that the sandbox, a limit or a missing input caused, rather than a bug."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from bugforge_env import source
from bugforge_env.analysis.functions import FunctionNode
from bugforge_env.errors import InputError
from bugforge_env.harness.projects import ProjectRunner, TestRunRequest
from bugforge_env.harness.projects.baseline import merge_lines
from bugforge_env.harness.projects.layout import select_source_files
from bugforge_env.harness.projects.results import SKIPPED, LinesByPath, SuiteResult, TestResult
from bugforge_env.harness.projects.runner import ChangedFiles
from bugforge_env.harness.report import ResourceAccess
from bugforge_env.harness.worker import obstacles
from bugforge_env.harness.worker.project_protocol import SECRET
from bugforge_env.repair.diagnosis.loop_probe import EndlessLoop
from bugforge_env.repair.diagnosis.loops import instrument_loops
from bugforge_env.repair.diagnosis.user_environment import UserEnvironment
from bugforge_env.task import Program
from bugforge_env.userfiles.data_flow import CodeUnit, find_dependents, get_line_range, split_code_units

_PROBE_CPU_SECONDS = 2.0
_DESCRIPTIONS = obstacles.ACCESS_DESCRIPTIONS | {SECRET: "it needs {}, which may hold secrets and is not copied"}
_TERMINAL_VARIABLE = re.compile(r"(COLOR)?TERM\w*|COLUMNS|LINES|LANG(UAGE)?|LC_\w+|SHELL|PWD|(NO|FORCE)_COLOR")
_DOTENV_KEY = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=", re.MULTILINE)


class ProjectDiagnoser:
    def __init__(self, runner: ProjectRunner, changes: ChangedFiles) -> None:
        self._runner, self._changes, self._root = runner, changes, Path(runner.project.root)
        self._units: dict[str, list[CodeUnit]] = {}

    def run_suite(self, request: TestRunRequest) -> SuiteResult:
        """Run the tests of `request`, and set `TestResult.obstacle` for each failure that is not evidence of a bug."""
        request = request._replace(records_accesses=True)
        run = self._runner.run_in_fresh_process(self._changes, request)
        if run.error_message:
            if access := next(filter(self._is_blocked_by_sandbox, run.load_accesses), None):
                run.error_message += f"; {_describe_access(access)}"
            return run
        run = self._diagnose_limits(run, request)
        earlier_accesses = dict.fromkeys(filter(self._is_blocked_by_sandbox, run.load_accesses))
        for name, result in run.results.items():
            if not (result.passed or result.status == SKIPPED or result.obstacle):
                own_accesses = (access for access in result.accesses if self._is_missing_input(access))
                inherited_accesses = (
                    access for access in earlier_accesses if self._depends_on_access(access, result, run.load_lines)
                )
                if access := next(own_accesses, None) or next(inherited_accesses, None):
                    run.results[name] = result._replace(obstacle=_describe_access(access))
            earlier_accesses |= dict.fromkeys(access for access in result.accesses if access.kind == SECRET)
        return run

    def _diagnose_limits(self, run: SuiteResult, request: TestRunRequest) -> SuiteResult:
        """Mark each test in `run` that exceeds a limit as having an obstacle, unless it is in an endless loop."""
        limited_tests = [
            name for name, result in run.get_included_results(request.excluded_tests).items() if result.limit
        ]
        if not limited_tests or self._has_endless_loop(run, limited_tests[0], request):
            return run
        slow_results = {limited_tests[0]: run.results[limited_tests[0]]} if limited_tests[0] in run.results else {}
        if len(limited_tests) > 1:  # the other tests had a shortened timeout, or did not run
            remaining_request = request._replace(
                excluded_tests=(*request.excluded_tests, *slow_results), keeps_full_timeout=True
            )
            run = self._runner.run_in_fresh_process(self._changes, remaining_request)
            for name, result in run.results.items():
                if result.limit and not self._has_endless_loop(run, name, request):
                    slow_results[name] = result
        run.results |= {
            name: result._replace(obstacle=self._describe_limit(result)) for name, result in slow_results.items()
        }
        return run

    def _has_endless_loop(self, run: SuiteResult, name: str, request: TestRunRequest) -> bool:
        files = dict(self._changes)
        paths = merge_lines([run.load_lines, run.results[name].lines if name in run.results else {}])
        for path in select_source_files(paths, run.test_files):
            tree = self._parse_file(path)
            if tree and any(isinstance(node, ast.While | ast.For | ast.comprehension) for node in ast.walk(tree)):
                with suppress(InputError):  # the instrumented file is too large
                    program = instrument_loops(Program("", path), tree, requires_proof=True)
                    files |= {path: source.encode_source(program.code), **dict(program.files)}
        if files == dict(self._changes):
            return False
        probe = TestRunRequest([name], cpu_seconds=_PROBE_CPU_SECONDS, max_failures=0, deadline=request.deadline)
        result = self._runner.run_in_fresh_process(tuple(files.items()), probe).results.get(name)
        return bool(result and result.error_type == EndlessLoop.__name__)

    def _describe_limit(self, result: TestResult) -> str:
        project = self._runner.project
        if result.limit == "time":
            limit = f"the timeout of {project.test_seconds:g} s, which --timeout raises"
        elif result.limit == "memory":
            limit = f"the limit of {project.memory_mb} MB of memory, which --memory-mb raises"
        else:
            limit = f"the sandbox's limit on {result.limit}"
        return f"it exceeds {limit}"

    def _is_missing_input(self, access: ResourceAccess) -> bool:
        return (access.is_unhandled and access.kind != obstacles.MEMORY) or self._is_blocked_by_sandbox(access)

    def _is_blocked_by_sandbox(self, access: ResourceAccess) -> bool:
        """Return whether `access` would have succeeded outside the sandbox."""
        if access.kind == obstacles.VARIABLE and _TERMINAL_VARIABLE.fullmatch(access.resource):
            return False
        if access.kind in (obstacles.VARIABLE, obstacles.FILE, obstacles.PROGRAM):
            return UserEnvironment((self._root,), os.environ).has_resource(access)
        return access.kind in (SECRET, obstacles.NETWORK, obstacles.REFUSED)

    def _depends_on_access(self, access: ResourceAccess, result: TestResult, load_lines: LinesByPath) -> bool:
        """Return whether the test of `result` ran code that depends on `access`, made on import or by an earlier test.

        Data flow is followed by name, from the statements that mention the resource or one of its variables.
        """
        words = self._list_resource_words(access)
        executed = merge_lines([load_lines, result.lines])
        units = {
            unit.node: (
                path,
                unit._replace(written_names=unit.written_names | {f".{name}" for name in unit.written_names}),
            )
            for path, lines in executed.items()
            for unit in self._list_units(path)
            if not (result.is_fully_traced and lines.isdisjoint(_get_body_lines(unit)))
        }
        candidates = [unit for _, unit in units.values()]
        seeds = [unit for unit in candidates if not words.isdisjoint(_list_words(unit.node))]
        return any(
            not result.lines.get(units[unit.node][0], frozenset()).isdisjoint(_get_body_lines(unit))
            for unit in find_dependents(seeds, candidates)
        )

    def _list_resource_words(self, access: ResourceAccess) -> set[str]:
        """Return the name of the resource and, for a secret file, its variables' names. No value is kept."""
        words = [access.resource.rpartition("/")[2]]
        if access.kind == SECRET:
            with suppress(OSError):
                words += _DOTENV_KEY.findall((self._root / access.resource).read_text(errors="replace"))
        return {word.lower() for word in words if word}

    def _list_units(self, path: str) -> list[CodeUnit]:
        if path not in self._units:
            tree = self._parse_file(path)
            self._units[path] = list(split_code_units(tree)) if tree else []
        return self._units[path]

    def _parse_file(self, path: str) -> ast.Module | None:
        with suppress(InputError, OSError, SyntaxError, UnicodeError):
            return source.parse_source(
                decode_source(dict(self._changes).get(path) or (self._root / path).read_bytes()), path
            )
        return None


def _describe_access(access: ResourceAccess) -> str:
    return _DESCRIPTIONS[access.kind].format(access.resource)


def _get_body_lines(unit: CodeUnit) -> Iterable[int]:
    """Return the lines of `unit` without a function's header, which runs on import even without a call."""
    lines = get_line_range(unit.node)
    return range(unit.node.body[0].lineno, lines.stop) if isinstance(unit.node, FunctionNode) else lines


def _list_words(statement: ast.stmt) -> Iterator[str]:
    """Yield the attribute names and the file names or keys in string literals, in lower case."""
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(_, word) | ast.Constant(str(word)):
                yield word.rpartition("/")[2].lower()
