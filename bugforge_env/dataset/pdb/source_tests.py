"""Reads the tests of PDB's source problems, which PDB's own records do not contain."""

from collections.abc import Collection
from typing import NamedTuple

from pydantic import BaseModel

from bugforge_env.dataset.pdb.livecodebench import LiveCodeBenchRecord
from bugforge_env.dataset.record_files import Paths, read_record_files
from bugforge_env.dataset.records import FileRecord, Name, OptionalTests, Tests
from bugforge_env.errors import InputError


class SourceTests(NamedTuple):
    visible: str
    hidden: str | None


class BigCodeBenchRecord(BaseModel):
    """A BigCodeBench problem. Generated sets store their tests in this format too, and only they set `hidden_test`."""

    task_id: Name
    test: Tests
    hidden_test: OptionalTests = None


def read_source_tests(paths: Paths, problems: Collection[str], *, hide_private: bool = False) -> dict[str, SourceTests]:
    """Return the tests in `paths` for each of `problems` that has any. The first record of a problem is used."""
    tests_by_problem = {}
    for record in read_record_files(paths):
        problem = _get_problem_id(record)
        if problem in problems and problem not in tests_by_problem:
            tests_by_problem[problem] = _parse_tests(record, hide_private=hide_private)
    return tests_by_problem


def _get_problem_id(record: FileRecord) -> str:
    for id_key, tests_key in (("question_id", "public_test_cases"), ("task_id", "test")):
        if id_key in record.fields and tests_key in record.fields:
            return str(record.fields[id_key])
    raise InputError(
        f"{record.location}: not a record of tests: BigCodeBench's have task_id and test, "
        "LiveCodeBench's have question_id and public_test_cases"
    )


def _parse_tests(record: FileRecord, *, hide_private: bool) -> SourceTests:
    if "public_test_cases" not in record.fields:
        tests = record.parse_as(BigCodeBenchRecord)
        return SourceTests(tests.test, tests.hidden_test)
    cases = record.parse_as(LiveCodeBenchRecord)
    try:
        return SourceTests(*cases.to_tests(hide_private=hide_private))
    except ValueError as error:
        raise InputError(f"{record.location}: in a functional case, {error}") from None
