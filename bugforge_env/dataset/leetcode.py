"""Converts LeetCodeDataset records to correct programs."""

import ast
from importlib import import_module

from pydantic import BaseModel

from bugforge_env.dataset.definitions import (
    collect_names,
    find_required_definitions,
    get_defined_name,
    unparse_statements,
)
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.dataset.records import Code, Name, Tests
from bugforge_env.source import parse_source

_MAX_VISIBLE_TESTS = 8
_INSPECTABLE_MODULES = "bisect collections functools heapq itertools math operator string typing".split()


def _is_required(statement: ast.stmt, used_names: set[str]) -> bool:
    """Return False if `statement` is an import of none of `used_names`, which would only slow every test run."""
    match statement:
        case ast.Import(aliases):
            return any((alias.asname or alias.name.partition(".")[0]) in used_names for alias in aliases)
        case ast.ImportFrom(str(module), [ast.alias("*")]) if module in _INSPECTABLE_MODULES:
            members = vars(import_module(module))
            return not used_names.isdisjoint(members.get("__all__", members))
    return True


class LeetCodeRecord(BaseModel):
    task_id: Name
    prompt: Code
    completion: Code
    entry_point: Name
    test: Tests
    problem_description: str = ""

    def to_program(self, category: str) -> CorrectProgram:
        """Return the program, with only the parts of `prompt` that it uses. All problems share the same `prompt`."""
        preamble = parse_source(self.prompt, self.task_id).body
        suite = parse_source(self.test, self.task_id)
        code_definitions = find_required_definitions(solution := parse_source(self.completion, self.task_id), preamble)
        test_definitions = [node for node in find_required_definitions(suite, preamble) if node not in code_definitions]
        used_names = set().union(*map(collect_names, [solution, suite, *code_definitions, *test_definitions]))
        code_preamble = [
            node
            for node in preamble
            if node in code_definitions or (not get_defined_name(node) and _is_required(node, used_names))
        ]
        code = f"{unparse_statements(code_preamble)}\n\n{self.completion}"

        def unparse_tests() -> str:
            return f"{unparse_statements([*test_definitions, *suite.body])}\ncheck({self.entry_point})\n"

        hidden_tests = None
        for node in suite.body:
            if isinstance(node, ast.FunctionDef) and node.name == "check" and len(node.body) > _MAX_VISIBLE_TESTS:
                hidden_tests = unparse_tests()
                del node.body[_MAX_VISIBLE_TESTS:]
        return CorrectProgram(
            f"leetcode/{self.task_id}", code, unparse_tests(), hidden_tests, self.problem_description, "leetcode"
        )
