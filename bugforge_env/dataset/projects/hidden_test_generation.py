"""Generates hidden tests for a bug in a project: held-out failing tests, and tests with mutated inputs."""

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from importlib.resources import files
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.dataset.projects.test_variants import TestFunction, TestVariant, is_literal, make_test_variants
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness
from bugforge_env.harness.projects import TestRunRequest, get_changed_files
from bugforge_env.harness.projects.hidden_tests import HiddenTests
from bugforge_env.harness.projects.results import TestResult
from bugforge_env.task import Program, Project

_OBSERVATION_SOURCE = files(__package__).joinpath("observation_template.py").read_text().partition("\n")[2]
_EXCEPTION_MARKER = "!"
"""The last observation of a test that raised an exception."""
_MAX_MUTATED_FUNCTIONS = 3
_MAX_CASES_PER_FUNCTION = 40
_MAX_MUTATED_TESTS = 12


class _FunctionId(NamedTuple):
    path: str
    classes: tuple[str, ...]
    name: str

    @classmethod
    def parse(cls, test_id: str) -> _FunctionId:
        path, *names = test_id.partition("[")[0].split("::")
        return cls(path, tuple(names[:-1]), names[-1] if names else "")


class _VariantCase(NamedTuple):
    """One test of a variant. A parametrized variant has several."""

    function_id: _FunctionId
    variant: TestVariant
    expected: list[str]
    original_observations: frozenset[str]


class HiddenTestGenerator:
    """Generates hidden tests deterministically, and memoizes the recorded variants of each test function."""

    def __init__(self, project: Project, harness: Harness, cpu_seconds: float) -> None:
        """`cpu_seconds` is the limit for each test."""
        self._project, self._harness, self._cpu_seconds = project, harness, cpu_seconds
        self._cases: dict[_FunctionId, dict[str, _VariantCase]] = {}
        self._modules: dict[str, ast.Module] = {}

    def generate_hidden_tests(
        self, buggy: Program, failing: Sequence[str], required: Collection[str], all_tests: Iterable[str]
    ) -> tuple[Program, str] | None:
        """Return `buggy` without its held-out tests, and the value for `Task.hidden_tests`.

        Return None if no hidden test fails on `buggy` with an input that the visible tests lack.

        Args:
            buggy: The file with the bug.
            failing: The ids of tests that fail on `buggy`. Every second one is held out.
            required: The ids of tests that must remain visible.
            all_tests: The ids of all the project's tests.
        """
        held_out = [name for name in failing[1::2] if name not in required]
        if not self._can_hold_out(held_out, all_tests):
            held_out = []
        function_ids = list(dict.fromkeys(map(_FunctionId.parse, failing)))[:_MAX_MUTATED_FUNCTIONS]
        path = next((function_id.path for function_id in function_ids if self._get_cases(function_id)), "")
        cases = {
            name: case
            for function_id in function_ids
            if function_id.path == path
            for name, case in self._get_cases(function_id).items()
        }
        if not (cases or held_out):
            return None
        results = self._run_tests(buggy, self._make_tests(cases, held_out))
        detecting_tests = [name for name in held_out if name in results and not results[name].passed]
        detecting_tests += [
            name for name, case in cases.items() if name in results and _is_new_failure(case, results[name])
        ]
        if not detecting_tests:
            return None
        selected = [name for name in detecting_tests if name in cases][: _MAX_MUTATED_TESTS // 2]
        selected += [name for name in cases if name not in selected][: _MAX_MUTATED_TESTS - len(selected)]
        hidden_tests = self._make_tests({name: cases[name] for name in selected}, held_out)
        if len(hidden_tests.to_text()) > source.MAX_TESTS_CHARS:
            return None
        results = self._run_tests(None, hidden_tests)
        if not all(name in results and results[name].passed for name in hidden_tests.test_ids):
            return None
        project = self._project._replace(
            set_aside=(*self._project.set_aside, *held_out), min_test_count=self._project.min_test_count - len(held_out)
        )
        return Program(buggy.code, buggy.path, buggy.files, project), hidden_tests.to_text()

    def _can_hold_out(self, held_out: list[str], all_tests: Iterable[str]) -> bool:
        """Return whether the tests in `held_out`, and the remaining tests in their files, pass without each other."""
        paths = {_FunctionId.parse(name).path for name in held_out}
        remaining = [name for name in all_tests if name.partition("::")[0] in paths and name not in held_out]
        runner = self._harness.get_project_runner(self._project)
        for names in filter(None, (held_out, remaining)):
            results = runner.run_in_warm_process((), TestRunRequest(names, max_failures=0)).results
            if sum(result.passed for result in results.values()) < len(names):
                return False
        return True

    def _get_cases(self, function_id: _FunctionId) -> dict[str, _VariantCase]:
        if function_id not in self._cases:
            self._cases[function_id] = {}
            with suppress(InputError, OSError, SyntaxError, UnicodeError):  # not a Python test, or too large
                self._cases[function_id] = self._record_cases(function_id)
        return self._cases[function_id]

    def _record_cases(self, function_id: _FunctionId) -> dict[str, _VariantCase]:
        """Run the variants of `function_id` on the correct code. Return the deterministic cases that do not raise."""
        module = self._parse_module(function_id.path)
        if not (function := _find_function(module, function_id)):
            return {}
        variants = {variant.function.name: variant for variant in make_test_variants(function, _find_tables(module))}
        if len(variants) == 1:
            return {}
        code = _format_module(module, [(function_id, variant) for variant in variants.values()], {})
        cases, original_observations = {}, set[str]()
        for name, result in self._run_tests(None, HiddenTests(code, _get_hidden_path(function_id.path))).items():
            variant, observed = variants.get(_FunctionId.parse(name).name), _parse_observations(result)
            if variant is next(iter(variants.values())):
                original_observations.update(observed or ())
            elif variant and observed is not None and observed[-1:] != [_EXCEPTION_MARKER]:
                cases[name] = _VariantCase(function_id, variant, observed, frozenset(original_observations))
        cases = dict(list(cases.items())[:: len(cases) // _MAX_CASES_PER_FUNCTION + 1])
        results = self._run_tests(None, self._make_tests(cases, [])) if cases else {}
        return {name: case for name, case in cases.items() if name in results and results[name].passed}

    def _parse_module(self, path: str) -> ast.Module:
        if path not in self._modules:
            self._modules[path] = source.parse_source(decode_source(Path(self._project.root, path).read_bytes()), path)
        return self._modules[path]

    def _make_tests(self, cases: Mapping[str, _VariantCase], held_out: list[str]) -> HiddenTests:
        if not cases:
            return HiddenTests("", test_ids=tuple(held_out))
        path = next(iter(cases.values())).function_id.path
        variants = {id(case.variant): (case.function_id, case.variant) for case in cases.values()}
        expected = {name.partition("::")[2]: case.expected for name, case in cases.items()}
        code = _format_module(self._parse_module(path), list(variants.values()), expected)
        return HiddenTests(code, _get_hidden_path(path), (*held_out, *cases))

    def _run_tests(self, program: Program | None, tests: HiddenTests) -> dict[str, TestResult]:
        """Run `tests` on `program`, or on the correct code if `program` is None."""
        request = tests.make_request()._replace(cpu_seconds=self._cpu_seconds)
        changes = (*(get_changed_files(program) if program else ()), *tests.list_files())
        return self._harness.get_project_runner(self._project).run_in_fresh_process(changes, request).results


def _is_new_failure(case: _VariantCase, result: TestResult) -> bool:
    """Return whether `result` is a failure that a lookup table of the visible test's results would not fix."""
    if result.passed or result.obstacle:
        return False
    pairs = zip(case.expected, _parse_observations(result) or (), strict=False)
    mismatched = [expected for expected, observed in pairs if expected != observed]
    return case.variant.is_fully_mutated or not case.original_observations.issuperset(mismatched)


def _parse_observations(result: TestResult) -> list[str] | None:
    """Return the observations in `result`: the left operand of the assertion in `_BugforgeObservations.__exit__`."""
    with suppress(SyntaxError, ValueError):
        observed = ast.literal_eval(source.parse_expression(result.actual))
        if isinstance(observed, list) and all(isinstance(text, str) for text in observed):
            return observed
    return None


def _get_hidden_path(path: str) -> str:
    """Return a path in the directory of `path`, where the same fixtures and relative imports apply."""
    return f"{path.removesuffix('.py')}_variants.py"


def _find_function(module: ast.Module, function_id: _FunctionId) -> TestFunction | None:
    body = module.body
    for name in function_id.classes:
        body = next((node.body for node in body if isinstance(node, ast.ClassDef) and node.name == name), [])
    functions = [node for node in body if isinstance(node, TestFunction) and node.name == function_id.name]
    return functions[-1] if functions else None


def _find_tables(module: ast.Module) -> dict[str, ast.expr]:
    tables: dict[str, ast.expr] = {}
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if is_literal(value) and isinstance(value, ast.List | ast.Tuple | ast.Dict) and name.isupper():
                    tables[name] = value
    return tables


def _format_module(
    module: ast.Module, variants: list[tuple[_FunctionId, TestVariant]], expected: dict[str, list[str]]
) -> str:
    """Return the text of `module` with `variants` in place of its test functions."""

    def replace_tests[Owner: (ast.Module, ast.ClassDef)](owner: Owner, classes: tuple[str, ...]) -> Owner:
        result, body = copy(owner), list[ast.stmt]()
        for node in owner.body:
            if isinstance(node, ast.ClassDef):
                body.append(replace_tests(node, (*classes, node.name)))
            elif not (isinstance(node, TestFunction) and _is_plain_test(node)):
                body.append(node)
        body += [variant.function for function_id, variant in variants if function_id.classes == classes]
        result.body = body or [ast.Pass()]
        return result

    code = ast.unparse(ast.fix_missing_locations(replace_tests(module, ())))
    return f"{code}\n\n{_OBSERVATION_SOURCE}\n\n_BUGFORGE_EXPECTED.update({expected!r})\n"


def _is_plain_test(function: TestFunction) -> bool:
    return function.name.startswith("test") and not any("fixture" in ast.dump(node) for node in function.decorator_list)
