"""Reads correct programs from TOML, JSON and Python files."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from tokenize import open as open_python

from pydantic import AliasChoices, BaseModel, Field

from bugforge_env.dataset.leetcode import LeetCodeRecord
from bugforge_env.dataset.mbpp import MbppPlusRecord, MbppRecord
from bugforge_env.dataset.programs import CorrectProgram
from bugforge_env.dataset.records import (
    JSON_SUFFIXES,
    Code,
    FileRecord,
    Name,
    OptionalTests,
    Tests,
    check_unique,
    get_stem,
    list_data_files,
    read_records,
    read_text,
)
from bugforge_env.errors import InputError


class _ProgramRecord(BaseModel):
    name: Name = Field(validation_alias=AliasChoices("name", "problem", "function_name", "id"))
    code: Code = Field(validation_alias=AliasChoices("correct_code", "code"))
    tests: Tests = Field(validation_alias=AliasChoices("test_code", "tests"))
    hidden_tests: OptionalTests = Field(None, validation_alias=AliasChoices("hidden_test_code", "hidden_tests"))
    description: str | None = None
    category: str | None = None

    def to_program(self, category: str) -> CorrectProgram:
        description = (self.description or "").strip()
        return CorrectProgram(
            self.name, self.code, self.tests, self.hidden_tests, description, self.category or category
        )


def read_programs(path: Path) -> list[CorrectProgram]:
    """Return the programs in the file or directory `path`, without running them.

    An MBPP+ record replaces the MBPP record of the same problem.

    Raises:
        InputError: If `path` holds no program, an invalid record, or two different programs with the same name.
    """
    locations: dict[CorrectProgram, str] = {}  # a task file repeats its program for every bug
    mbpp_plus_programs: dict[str, CorrectProgram] = {}
    for file in list_data_files(path, (*JSON_SUFFIXES, ".toml", ".py")):
        for record in _read_program_records(file, is_explicit=file == path):
            model = _select_model(record)
            try:
                program = record.parse_as(model).to_program(get_stem(file))
            except SyntaxError as error:
                raise InputError(f"{record.location}: the record's Python does not parse ({error.msg})") from None
            if model is MbppPlusRecord:
                mbpp_plus_programs[program.name] = program
            else:
                locations.setdefault(program, record.location)
    check_unique("name", ((program.name, location) for program, location in locations.items()))
    programs = {program.name: program for program in locations} | mbpp_plus_programs
    if not programs:
        raise InputError(f"{path}: no program found (a file NAME.py needs its tests in test_NAME.py)")
    return list(programs.values())


def _select_model(record: FileRecord) -> type[_ProgramRecord | MbppRecord | LeetCodeRecord]:
    if "test_list" in record.fields:
        return MbppPlusRecord if "test" in record.fields else MbppRecord
    return LeetCodeRecord if "completion" in record.fields else _ProgramRecord


def _read_program_records(file: Path, *, is_explicit: bool) -> Iterator[FileRecord]:
    """Yield the records of `file`. A TOML file without programs is skipped, unless `is_explicit`: the user named it."""
    match file.suffix.lower():
        case ".py":
            tests_file = file.with_name(f"test_{file.name}")
            if tests_file.is_file():
                yield _read_python_record(file, tests_file)
        case ".toml":
            tables = _read_toml_tables(file)
            if is_explicit and not tables:
                raise InputError(f"{file}: no [[program]] table")
            yield from (FileRecord(f"{file}, program {number}", table) for number, table in enumerate(tables, 1))
        case _:
            yield from read_records(file)


def _read_toml_tables(file: Path) -> list[dict[str, object]]:
    try:
        tables = tomllib.loads(read_text(file)).get("program", [])
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: not TOML ({error})") from None
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{file}: each program must be a [[program]] table")
    return tables


def _read_python_record(file: Path, tests_file: Path) -> FileRecord:
    fields = {"name": file.stem, "code": _read_python_source(file), "tests": _read_python_source(tests_file)}
    return FileRecord(str(file), fields | {"category": file.resolve().parent.name})


def _read_python_source(file: Path) -> str:
    try:
        with open_python(file) as stream:
            return stream.read()
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{file}: cannot be decoded as Python source ({error})") from None
