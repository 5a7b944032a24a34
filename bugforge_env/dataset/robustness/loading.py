"""Loads one task for each problem and each variant of its description."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from bugforge_env.dataset.definitions import collect_names, get_defined_name, unparse_statements
from bugforge_env.dataset.entry_points import ENTRY_POINT_ALIAS, find_entry_point
from bugforge_env.dataset.hub import download_files
from bugforge_env.dataset.mbpp import MbppRecord
from bugforge_env.dataset.record_files import Paths, read_record_files
from bugforge_env.dataset.records import FileRecord, Name, OptionalCode, Tests, check_unique
from bugforge_env.dataset.robustness.names import ORIGINAL_VARIANT
from bugforge_env.dataset.tdd.loading import HUB_FILES
from bugforge_env.dataset.tdd.problems import HumanEvalRecord, locate_errors
from bugforge_env.dataset.tdd.suites import Statements, prepend_helpers, rename_variable
from bugforge_env.errors import InputError
from bugforge_env.source import parse_source
from bugforge_env.task import Goal, Program, Task

_FUNCTION_DEFINITION = re.compile(r"\bdef +(\w+)")
# Maps each field to the name that the same variant has in LLMEval.
_HUMANEVALCOMM_VARIANTS = {
    "prompt1p": "paper_3.incomplete",
    "prompt1a": "paper_3.ambiguous",
    "prompt1c": "paper_3.contradictory",
    "prompt2ac": "paper_3.ambiguous_and_contradictory",
    "prompt2ap": "paper_3.ambiguous_and_incomplete",
    "prompt2cp": "paper_3.contradictory_and_incomplete",
    "prompt3acp": "paper_3.ambiguous_contradictory_and_incomplete",
}
_VariantDescriptions = dict[str, str | None]


@dataclass(frozen=True, slots=True)
class RobustnessProblem:
    name: str
    location: str
    descriptions: _VariantDescriptions
    entry_point: str
    tests: Statements
    prelude_statements: Statements
    """The imports and helpers in the original description, which an answer need not repeat."""
    reference: str | None


class _LlmEvalRecord(BaseModel):
    task_id: Name
    original: Name
    entry_point: str | None = None
    canonical_solution: OptionalCode = None
    test_cases: Tests
    paper_1: _VariantDescriptions | None = None
    paper_2: _VariantDescriptions | None = None
    paper_3: _VariantDescriptions | None = None

    def get_descriptions(self) -> _VariantDescriptions:
        papers = {"paper_1": self.paper_1, "paper_2": self.paper_2, "paper_3": self.paper_3}
        variants = {f"{paper}.{name}": text for paper, texts in papers.items() for name, text in (texts or {}).items()}
        return {ORIGINAL_VARIANT: self.original, **variants}


class _HumanEvalCommRecord(BaseModel):
    name: Name
    prompt: Name
    prompt1a: str | None
    prompt1c: str | None = None
    prompt1p: str | None = None
    prompt2ac: str | None = None
    prompt2ap: str | None = None
    prompt2cp: str | None = None
    prompt3acp: str | None = None


def read_llmeval(path: Paths, solutions: Paths | None) -> Iterator[RobustnessProblem]:
    mbpp_records = {
        mbpp.task_id: mbpp for mbpp in (record.parse_as(MbppRecord) for record in read_record_files(solutions or ()))
    }
    for record in read_record_files(path):
        llmeval, humaneval = record.parse_as(_LlmEvalRecord), None
        if llmeval.entry_point and llmeval.canonical_solution:
            fields = llmeval.model_dump() | {"prompt": llmeval.original, "test": llmeval.test_cases}
            humaneval = FileRecord(record.location, fields).parse_as(HumanEvalRecord)
        with locate_errors(record):
            if humaneval:
                problem = _make_humaneval_problem(humaneval, llmeval.get_descriptions(), record)
            else:
                problem = _make_mbpp_problem(llmeval, mbpp_records.get(llmeval.task_id), record)
        yield problem


def read_humanevalcomm(path: Paths, tests: Paths | None) -> Iterator[RobustnessProblem]:
    records = [(record, record.parse_as(_HumanEvalCommRecord)) for record in read_record_files(path)]
    files = download_files(*HUB_FILES["humaneval"]) if tests is None else tests
    sources = {
        source.task_id: source for source in (record.parse_as(HumanEvalRecord) for record in read_record_files(files))
    }
    for record, model in records:
        with locate_errors(record):
            if model.name not in sources:
                raise InputError(f"the test files contain no tests for {model.name}")
            variants = {variant: getattr(model, field) for field, variant in _HUMANEVALCOMM_VARIANTS.items()}
            problem = _make_humaneval_problem(sources[model.name], {ORIGINAL_VARIANT: model.prompt, **variants}, record)
        yield problem


def _make_humaneval_problem(
    source: HumanEvalRecord, descriptions: _VariantDescriptions, record: FileRecord
) -> RobustnessProblem:
    prelude_statements = [node for node in source.parse_prompt() if get_defined_name(node) != source.entry_point]
    return RobustnessProblem(
        source.task_id,
        record.location,
        descriptions,
        source.entry_point,
        source.parse_tests(),
        prelude_statements,
        source.solution,
    )


def _make_mbpp_problem(llmeval: _LlmEvalRecord, source: MbppRecord | None, record: FileRecord) -> RobustnessProblem:
    tests = parse_source(llmeval.test_cases, "test_cases")
    entry_point, statements = llmeval.entry_point or _find_tested_function(tests), tests.body
    if source:
        code = parse_source(source.code, "code")
        entry_point = found_entry_point.name if (found_entry_point := find_entry_point(code, tests)) else entry_point
        setup_statements = parse_source(
            "\n".join([*source.test_imports, source.test_setup_code]), "test_setup_code"
        ).body
        statements = prepend_helpers([*setup_statements, *statements], code.body, entry_point)
    modules = sorted(collect_names(tests) & {"math", "sys"})  # MBPP's tests rely on the code to import these
    statements = [*(ast.Import([ast.alias(module)]) for module in modules), *statements]
    name = f"mbpp/{llmeval.task_id}" if llmeval.task_id.isdigit() else llmeval.task_id
    return RobustnessProblem(
        name, record.location, llmeval.get_descriptions(), entry_point, statements, [], source.code if source else None
    )


def _find_tested_function(tests: ast.Module) -> str:
    """Return the name of the outermost function that an assert calls, preferring one that is not a builtin."""
    asserts = [node.test for node in ast.walk(tests) if isinstance(node, ast.Assert)]
    calls = (node.func for test in asserts for node in ast.walk(test) if isinstance(node, ast.Call))
    if names := [function.id for function in calls if isinstance(function, ast.Name)]:
        return min(names, key=lambda name: hasattr(builtins, name))
    raise InputError("its tests call no function")


def make_tasks(problem_stream: Iterator[RobustnessProblem], variants: str | Sequence[str] | None) -> list[Task]:
    """Return the tasks for the requested `variants` of `problem_stream`."""
    problems = list(problem_stream)
    check_unique("task_id", ((problem.name, problem.location) for problem in problems))
    selected_variants = _select_variants(
        list(dict.fromkeys(name for problem in problems for name in problem.descriptions)), variants
    )
    return [task for problem in problems for task in _make_problem_tasks(problem, selected_variants)]


def _select_variants(available: list[str], variants: str | Sequence[str] | None) -> list[str]:
    """Return the `available` variants that `variants` names. A paper's name selects all its variants.

    The original is always included, since it is the baseline for the others.
    """
    if variants is None or variants == "all":
        return available
    requested = variants if isinstance(variants, list | tuple) else str(variants).replace(",", " ").split()
    for name in requested:
        if not any(name in (variant, variant.partition(".")[0]) for variant in available):
            raise InputError(f"unknown variant {name!r}: choose from {', '.join(available)}")
    return [
        name
        for name in available
        if name == ORIGINAL_VARIANT or name in requested or name.partition(".")[0] in requested
    ]


def _make_problem_tasks(problem: RobustnessProblem, variants: list[str]) -> Iterator[Task]:
    prelude = (
        f"__prelude__ = {unparse_statements(problem.prelude_statements)!r}\n" if problem.prelude_statements else ""
    )
    tests = prelude + unparse_statements(rename_variable(problem.tests, problem.entry_point, ENTRY_POINT_ALIAS))
    helpers = set(map(get_defined_name, problem.prelude_statements))
    for variant in variants:
        if description := (problem.descriptions.get(variant) or "").strip():
            described_names = [
                name for name in reversed(_FUNCTION_DEFINITION.findall(description)) if name not in helpers
            ]
            yield Task(
                id=f"{problem.name}/{variant}",
                program=Program(""),
                tests=tests,
                reference=problem.reference,
                description=description,
                problem=problem.name,
                goal=Goal.ANSWER,
                variant=variant,
                entry_points=tuple(dict.fromkeys([*described_names, problem.entry_point])),
            )
