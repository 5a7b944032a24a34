"""Builds a program and its tests from the paths that a user passes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bugforge_env import source
from bugforge_env.errors import InvalidSourceError, InvalidTestsError
from bugforge_env.harness.suite import NoTestsError, read_suite
from bugforge_env.task import DEFAULT_PATH, Program
from bugforge_env.userfiles.embedded_tests import SeparatedSource, separate_tests
from bugforge_env.userfiles.imports import (
    find_imported_modules,
    find_package_root,
    find_test_imports,
    get_max_import_level,
    make_imports_absolute,
)
from bugforge_env.userfiles.local_files import LocalFileCollector
from bugforge_env.userfiles.source_file import SourceFile


@dataclass(frozen=True, slots=True)
class RepairSubject:
    """A file to repair, with its tests and the local files that they need."""

    file: SourceFile
    tests_path: Path
    program: Program
    tests: str
    _separated_source: SeparatedSource

    @property
    def input_directories(self) -> tuple[Path, ...]:
        """The possible base directories of a relative path in the code or its tests."""
        package_depth = self.program.path.count("/")
        return (*_make_absolute(self.file.path).parents[: package_depth + 1], _make_absolute(self.tests_path).parent)

    def restore(self, code: str) -> str:
        """Return the new content of `file`, given `code`, the repaired version of `program.code`."""
        return self._separated_source.restore(code)


@contextmanager
def prefix_errors_with_paths(code_path: Path, tests_path: Path) -> Iterator[None]:
    """Prefix an error about the code with `code_path`, and an error about the tests with `tests_path`."""
    try:
        yield
    except InvalidTestsError as error:
        raise InvalidTestsError(f"{tests_path}: {error}") from None
    except InvalidSourceError as error:
        path = {"code": code_path, "tests": tests_path}.get(error.source_name, error.source_name)
        raise InvalidSourceError(str(path), error.reason) from None


def load_subject(path: Path, tests_path: Path | None = None, include: Iterable[Path] = ()) -> RepairSubject:
    """Load a file to repair, its tests, and the local modules that they import.

    Args:
        path: The file to repair.
        tests_path: The file with the tests. If None, the tests embedded in `path` are used.
        include: Additional files or directories to copy into the sandbox.

    Raises:
        InputError: If a file is not Python source, or a size limit is exceeded.
        InvalidTestsError: If there are no tests, they do not parse, or they test another file.
    """
    file = SourceFile.read(path)
    tests = None
    if tests_path is None or tests_path.samefile(path):
        tests_path = path
    else:
        tests = source.normalize_source(SourceFile.read(tests_path, source.MAX_TESTS_CHARS).text)
    absolute_tests_path = _make_absolute(tests_path)
    with prefix_errors_with_paths(path, tests_path):
        if tests is not None:
            tests_package = _get_package_name(absolute_tests_path, _find_import_root(absolute_tests_path, tests))
            tests = make_imports_absolute(_read_conftest(tests, absolute_tests_path) + tests, tests_package)
        separated_source = separate_tests(file.text, tests)
        program = _build_program(_make_absolute(path), absolute_tests_path, separated_source, include)
    return RepairSubject(file, tests_path, program, separated_source.tests, separated_source)


def _make_absolute(path: Path) -> Path:
    return path.parent.resolve() / path.name  # a symbolic link is imported by its own name, not its target's


def _get_package_name(path: Path, import_root: Path) -> str:
    return ".".join(path.parent.relative_to(import_root).parts)


def _find_import_root(path: Path, text: str, imported_modules: Iterable[str] = ()) -> Path:
    """Return the directory from which the file `path`, whose content is `text`, is imported.

    A directory without `__init__.py` counts as a package if a relative import or `imported_modules` requires it.
    """
    path_parts = (*path.parent.parts, path.stem)
    module_parts = (tuple(module.split(".")) for module in imported_modules)
    depths = [get_max_import_level(text)]
    depths += [len(parts) - 1 for parts in module_parts if path_parts[-len(parts) :] == parts]
    roots = [find_package_root(path), *(path.parents[depth] for depth in depths if depth < len(path.parents))]
    return min(roots, key=lambda root: len(root.parts))


def _read_conftest(tests: str, tests_path: Path) -> str:
    """Return the `conftest.py` beside `tests_path` if `tests` request one of its fixtures, else an empty string."""
    try:
        suite = read_suite(tests)
    except NoTestsError:
        return ""  # the harness decides whether this is an error, since it also has the code
    conftest_path = tests_path.with_name("conftest.py")
    if suite.framework != "pytest" or conftest_path == tests_path or not conftest_path.is_file():
        return ""
    text = source.normalize_source(SourceFile.read(conftest_path).text)
    return text + "\n" if suite.names.bound.intersection(re.findall(r"\bdef (\w+)", text)) else ""


def _reject_tests_of_another_file(code: str, tests: str, copied_paths: Iterable[str]) -> None:
    """Raise InvalidTestsError if `tests` import the names of `code` from one of `copied_paths` instead.

    The results of such tests do not depend on `code`.
    """
    try:
        usage = read_suite(tests).names
    except NoTestsError:
        return
    defined_names = set(re.findall(r"(?m)^(?:async def|def|class) +(\w+)", code))
    if defined_names & usage.free:
        return
    for path in copied_paths:
        module = Program("", path).module
        if imported_names := [name for name in defined_names if f"{module}.{name}" in usage.library_names]:
            raise InvalidTestsError(
                f"the tests import {min(imported_names)} from {path}, and nothing from the file to repair"
            )


def _build_program(path: Path, tests_path: Path, separated_source: SeparatedSource, include: Iterable[Path]) -> Program:
    """Return the program for the file `path`, with its path in the sandbox and copies of the local files it needs."""
    code, tests = separated_source.code, separated_source.tests
    root = _find_import_root(path, source.normalize_source(separated_source.original), find_test_imports(tests))
    package = _get_package_name(path, root)
    stem = path.stem if path.suffix.lower() == ".py" else path.name
    # `importlib` can import `my-script` by a string, but not a file name that contains a dot.
    is_quoted = re.search(rf"['\"]{re.escape(stem)}['\".]", tests) is not None
    module_stem = stem if is_quoted and "." not in stem else re.sub(r"\W|^(?=\d|__main__)", "_", stem)
    program = Program(code, f"{package.replace('.', '/')}/{module_stem}.py".removeprefix("/"))
    search_paths = [root, path.parent, path.resolve().parent, tests_path.parent, _find_import_root(tests_path, "")]
    search_paths += [directory for directory in tests_path.parents[1:3] if path.is_relative_to(directory)][:1]
    collector = LocalFileCollector(path, program.module, tests_path, search_paths)
    collector.add_modules({package, *find_imported_modules(code, package), *find_test_imports(tests, package)})
    if not collector.is_target_imported:
        _reject_tests_of_another_file(code, tests, collector.files)
    for included_path in include:
        collector.add_path(included_path, [root, tests_path.parent, Path.cwd()])
    # At `DEFAULT_PATH`, the harness also lets tests import the code as `solution` or under any other matching name.
    is_name_required = package or is_quoted or collector.is_target_imported or DEFAULT_PATH in collector.files
    sandbox_path = program.path if is_name_required else DEFAULT_PATH
    collector.files.pop(sandbox_path, None)
    return Program(code, sandbox_path, tuple(sorted(collector.files.items())))
