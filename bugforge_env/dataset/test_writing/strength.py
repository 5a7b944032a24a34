"""Mutation testing of a written test: it must reject other wrong results besides the buggy program's."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, islice
from math import ceil
from pathlib import Path
from random import Random
from typing import Any

from bugforge_env.dataset.test_writing import call_probe
from bugforge_env.dataset.test_writing.result_mutants import MutationSite, RecordedCall, find_mutation_sites
from bugforge_env.harness import ExecutionMode, Harness, Limits, TestReport
from bugforge_env.harness.worker.protocol import RICH_COMPARISON_METHODS
from bugforge_env.source import parse_source, parse_unchecked
from bugforge_env.task import BugFixPair, Program

_PROBE_MODULE = "_bugforge_call_probe"
_PROBE_FILE = (f"{_PROBE_MODULE}.py", Path(call_probe.__file__).read_bytes())
_MAX_LOG_BYTES = 16 << 20
_MAX_SITE_GROUPS = 24


class StrengthChecker:
    """Each mutant is the reference with a wrong outcome for a call on which the buggy program differs from it."""

    def __init__(self, subject: BugFixPair, harness: Harness, limits: Limits, rng: Random, *, untrusted: bool) -> None:
        self._subject, self._harness, self._untrusted, self._rng = subject, harness, untrusted, rng
        self._limits = replace(limits, output_chars=_MAX_LOG_BYTES)
        self._marker = f"call-{rng.getrandbits(64):x}:"

    def find_weakness(self, test: str) -> str:
        """Return why `test`, which fails on the buggy code and passes on the reference, is too weak, or "".

        `test` must kill the mutants of at least one site. A bug that changes no outcome, such as aliasing, has no site.
        """
        fixed_report = self._run_instrumented(self._subject.fixed, test, {})
        if not fixed_report.all_passed:
            return "the test fails on the correct code when its calls are recorded"
        if len(fixed_report.output.encode(errors="replace")) > _MAX_LOG_BYTES // 2:
            return "the test makes too many calls, or prints too much, for its calls to be recorded"
        buggy_report = self._run_instrumented(self._subject.buggy.code, _suppress_failures(test), {})
        calls = self._parse_calls(fixed_report), self._parse_calls(buggy_report)
        attributes = {node.attr for node in ast.walk(parse_source(test, "the test")) if isinstance(node, ast.Attribute)}
        sites = find_mutation_sites(*calls, _find_procedures(self._subject.fixed), attributes, self._rng)
        groups = batched(sites, ceil(len(sites) / _MAX_SITE_GROUPS) or 1, strict=False)
        if not sites or any(self._kills_mutants(test, group) for group in groups):
            return ""
        return "the test also passes on programs that give other wrong results"

    def _kills_mutants(self, test: str, sites: Sequence[MutationSite]) -> bool:
        survivors = (
            edits
            for edits in _generate_mutants(sites)
            if self._run_instrumented(self._subject.fixed, test, edits).all_passed
        )
        return not any(islice(survivors, min(site.max_survivors for site in sites), None))

    def _run_instrumented(self, code: str, test: str, edits: dict[str, Any]) -> TestReport:
        buggy = self._subject.buggy
        arguments = f"{self._marker!r}, {sorted(RICH_COMPARISON_METHODS)!r}, {json.dumps(edits)!r}"
        hook = f"__import__({_PROBE_MODULE!r}).instrument(globals(), {arguments})"
        program = Program(f"{code}\n{hook}\n", buggy.path, (*buggy.files, _PROBE_FILE))
        return self._harness.run(
            program, test, limits=self._limits, untrusted=self._untrusted, mode=ExecutionMode.DIRECT, max_failures=0
        )

    def _parse_calls(self, report: TestReport) -> list[RecordedCall]:
        return [
            RecordedCall(**json.loads(line)) for line in re.findall(rf"(?m)^{self._marker}(.*\]\}})\n", report.output)
        ]


def _generate_mutants(sites: Sequence[MutationSite]) -> Iterator[dict[str, Any]]:
    """Yield the edits of each mutant by call id. Children precede their containers, whose edits change indexes."""
    ordered = sorted(sites, key=lambda site: -len(site.path))
    for index in range(max(len(site.mutants) for site in sites)):
        edits = defaultdict(list)
        for site in ordered:
            edits[site.call_id].append((site.path, *site.mutants[index % len(site.mutants)]))
        yield edits


def _find_procedures(code: str) -> set[str]:
    """Return the names of the functions in `code` that have no `return` with a value."""
    functions = (node for node in ast.walk(parse_source(code, "code")) if isinstance(node, ast.FunctionDef))
    return {
        function.name
        for function in functions
        if not any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    }


def _suppress_failures(test: str) -> str:
    """Return `test` rewritten to continue after a failure, so that it makes the same calls on both versions."""
    return f"{ast.unparse(_FailureSuppressor().visit(parse_source(test, 'the test')))}\nassert True\n"


class _FailureSuppressor(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        operands = node.test.values if isinstance(node.test, ast.BoolOp) else [node.test]
        return [self._wrap_statement(ast.Expr(operand)) for operand in operands]

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        return self._wrap_statement(node)

    def visit_With(self, node: ast.With) -> ast.stmt:
        return self._wrap_statement(node)

    def _wrap_statement(self, statement: ast.stmt) -> ast.stmt:
        wrapper: ast.Try = parse_unchecked("try: pass\nexcept Exception: pass").body[0]
        wrapper.body = [statement]
        return wrapper
