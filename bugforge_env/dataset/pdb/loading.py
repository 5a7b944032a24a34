"""Joins PDB's bug records with the tests of their source problems."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec

from bugforge_env.analysis.names import NameUsage
from bugforge_env.dataset.pdb.bug_records import BugRecord
from bugforge_env.dataset.pdb.checkouts import CheckoutResolver
from bugforge_env.dataset.pdb.downloads import DEFAULT_SUBSET, download_bugs, download_tests
from bugforge_env.dataset.pdb.source_tests import SourceTests, read_source_tests
from bugforge_env.dataset.record_files import Paths, read_record_files
from bugforge_env.dataset.records import check_unique
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.source import parse_source
from bugforge_env.task import Program, Task

_NO_TESTS = SourceTests("", None)


def read_pdb_tasks(
    path: Paths | None,
    tests: Paths | None,
    subset: str | None,
    checkouts: CheckoutResolver | None,
    *,
    hide_private: bool,
) -> list[Task]:
    """Return the tasks in `path` or `subset`. The parameters are those of `load_pdb_tasks`."""
    if path is not None and subset is not None:
        raise InputError("subset selects what to download, so it cannot be combined with path")
    records = list(read_record_files(download_bugs(subset or DEFAULT_SUBSET) if path is None else path))
    bugs = [record.parse_as(BugRecord) for record in records]
    check_unique("task_id", ((bug.task_id, record.location) for bug, record in zip(bugs, records, strict=True)))
    return join_tests(bugs, tests, hide_private=hide_private, checkouts=checkouts)


def join_tests(
    bugs: Sequence[BugRecord],
    tests: Paths | None,
    *,
    hide_private: bool = False,
    checkouts: CheckoutResolver | None = None,
) -> list[Task]:
    """Return a task for each of `bugs`. A task that cannot run on this machine has the reason in its `defect`.

    Raises:
        InputError: If `tests` hold none of the source problems of `bugs`.
    """
    problems = {bug.problem for bug in bugs if bug.repo is None}
    files = download_tests(problems) if tests is None else tests
    tests_by_problem = read_source_tests(files, problems, hide_private=hide_private) if problems else {}
    if problems and not tests_by_problem:
        raise InputError(f"the test files hold none of the records' source problems, such as {min(problems)}")
    return [
        _make_checkout_task(bug, checkouts)
        if bug.repo and checkouts
        else _make_task(bug, tests_by_problem.get(bug.problem, _NO_TESTS))
        for bug in bugs
    ]


def _make_checkout_task(bug: BugRecord, checkouts: CheckoutResolver) -> Task:
    try:
        return replace(_make_task(bug, _NO_TESTS), program=checkouts.make_program(bug), defect="")
    except InvalidTaskError as error:
        return replace(_make_task(bug, _NO_TESTS), defect=str(error))


def _make_task(bug: BugRecord, tests: SourceTests) -> Task:
    return Task(
        id=bug.task_id,
        program=Program(bug.buggy_code),
        tests=tests.visible,
        hidden_tests=tests.hidden,
        reference=bug.gt_solution,
        description=bug.task_prompt or "",
        problem=bug.problem,
        bug_types=(bug.bug_type,) if bug.bug_type else (),
        reference_edits=bug.edits,
        defect=_describe_defect(bug, tests),
    )


def _describe_defect(bug: BugRecord, tests: SourceTests) -> str:
    if bug.repo is not None:
        return f"the task requires the tests of the repository {bug.repo}: set the checkout option"
    if not tests.visible:
        return f"the test files hold no tests for its source problem, {bug.problem}"
    if missing := [library for library in _list_required_libraries(bug.gt_solution) if find_spec(library) is None]:
        return f"the reference requires a library that is not installed: {', '.join(missing)}"
    return ""


@lru_cache(maxsize=64)
def _list_required_libraries(code: str) -> list[str]:
    """Return the top-level packages that `code` requires."""
    try:
        names = NameUsage.from_trees([parse_source(code, "gt_solution")])
    except SyntaxError, InputError:  # the test run reports the error
        return []
    return sorted({module.partition(".")[0] for module in names.imports.keys() - names.optional_imports} - {"__main__"})
