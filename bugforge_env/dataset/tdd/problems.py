"""Converts the records of HumanEval and MBPP, and correct programs, to test-first problems."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import BaseModel

from bugforge_env.dataset.definitions import unparse_statements
from bugforge_env.dataset.entry_points import find_entry_point
from bugforge_env.dataset.mbpp import MbppPlusRecord, MbppRecord
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.dataset.records import Code, FileRecord, Name, Tests
from bugforge_env.dataset.tdd.evalplus import EvalPlusSuite
from bugforge_env.dataset.tdd.stubs import find_docstring, make_program_stub, make_prompt_stub
from bugforge_env.dataset.tdd.suites import Statements, flatten_check_function, prepend_helpers
from bugforge_env.errors import InputError
from bugforge_env.source import parse_source


@dataclass(frozen=True, slots=True)
class TddProblem:
    name: str
    stub: str
    reference: str
    description: str
    tests: Statements
    """The tests that may be visible."""
    hidden_tests: str | None = None
    """If None, some of `tests` are held out as hidden tests."""
    hidden_screen: str | None = None

    def with_hidden_suite(self, suite: EvalPlusSuite, function: str) -> TddProblem:
        hidden_tests, screen = suite.format_hidden_tests(function)
        return replace(self, hidden_tests=hidden_tests, hidden_screen=screen)


class HumanEvalRecord(BaseModel):
    task_id: Name
    prompt: Code
    entry_point: Name
    canonical_solution: Code
    test: Tests

    @property
    def solution(self) -> str:
        return self.prompt + self.canonical_solution

    def parse_prompt(self) -> Statements:
        """Return the imports, helpers and function signature in `prompt`."""
        return parse_source(self.prompt, "prompt").body

    def parse_tests(self) -> Statements:
        return prepend_helpers(
            flatten_check_function(parse_source(self.test, "test"), self.entry_point),
            self.parse_prompt(),
            self.entry_point,
        )

    def to_problem(self, tests: Statements) -> TddProblem:
        prompt_statements = self.parse_prompt()
        functions = {node.name: node for node in prompt_statements if isinstance(node, ast.FunctionDef)}
        if self.entry_point not in functions:
            raise InputError(f"its prompt does not define its entry point, {self.entry_point}")
        stub = make_prompt_stub(prompt_statements, self.entry_point)
        description = find_docstring(functions[self.entry_point])
        return TddProblem(self.task_id, stub, self.solution, description, tests)


@contextmanager
def locate_errors(record: FileRecord) -> Iterator[None]:
    """Raise a SyntaxError or InputError from the block as an InputError that names the location of `record`."""
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"{record.location}: the record's code does not parse ({error.msg})") from None
    except InputError as error:
        raise InputError(f"{record.location}: {error}") from None


def make_program_problem(program: CorrectProgram) -> TddProblem:
    code, tests = parse_source(program.code, "code"), parse_source(program.tests, "tests")
    stub = make_program_stub(code, parse_source(f"{program.tests}\n{program.hidden_tests or ''}", "tests"))
    return TddProblem(program.name, stub, program.code, program.description, tests.body, program.hidden_tests)


def _make_humaneval_problem(record: HumanEvalRecord) -> TddProblem:
    if "def assertion(" in record.test:
        raise InputError("its tests are those of HumanEval+: load it as humaneval+")
    return record.to_problem(record.parse_tests())


def _make_humaneval_plus_problem(record: HumanEvalRecord) -> TddProblem:
    if suite := EvalPlusSuite.parse(record.test):
        visible_tests = parse_source(suite.format_visible_tests(record.entry_point), "test").body
        return record.to_problem(visible_tests).with_hidden_suite(suite, record.entry_point)
    if "inputs = " not in record.test:
        raise InputError("its tests have no list of inputs, as those of HumanEval+ do: load it as humaneval")
    return record.to_problem(record.parse_tests())


def _make_mbpp_program(record: MbppRecord) -> CorrectProgram:
    """Return the program of `record`, with its challenge tests after its other tests."""
    tests = [*record.test_list, *record.challenge_test_list]
    fields = record.model_dump(exclude={"challenge_test_list"}) | {"text": record.description, "test_list": tests}
    return MbppRecord.model_validate(fields).to_program("")


def _make_mbpp_problem(record: MbppRecord) -> TddProblem:
    return make_program_problem(_make_mbpp_program(record))


def _make_mbpp_plus_problem(record: MbppPlusRecord) -> TddProblem:
    problem = _make_mbpp_problem(record)
    entry_point = find_entry_point(
        parse_source(problem.reference, "code"), parse_source(unparse_statements(problem.tests), "tests")
    )
    suite = EvalPlusSuite.parse(record.test)
    if suite and entry_point:
        return problem.with_hidden_suite(suite, entry_point.name)
    return replace(problem, hidden_tests=record.test)


class RecordFormat(NamedTuple):
    model_type: type[BaseModel]
    make_problem: Callable[[Any], TddProblem]
    """Converts an instance of `model_type`."""


RECORD_FORMATS = {
    "humaneval": RecordFormat(HumanEvalRecord, _make_humaneval_problem),
    "humaneval+": RecordFormat(HumanEvalRecord, _make_humaneval_plus_problem),
    "mbpp": RecordFormat(MbppRecord, _make_mbpp_problem),
    "mbpp+": RecordFormat(MbppPlusRecord, _make_mbpp_plus_problem),
}
