"""Selects the tests of a correct project that can validate patches."""

from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness import Harness
from bugforge_env.harness.projects import BaselineRun
from bugforge_env.harness.projects.runner import ChangedFiles
from bugforge_env.task import Project


def validate_project(project: Project, harness: Harness, changes: ChangedFiles = ()) -> BaselineRun:
    """Return a baseline run whose `validated_project` excludes the tests that fail on the correct code.

    Args:
        project: The project, which must be correct once `changes` are applied.
        harness: Runs the tests.
        changes: Files that replace those of `project`.

    Raises:
        InvalidTestsError: If at least half of the tests fail.
    """
    baseline = BaselineRun(harness.get_project_runner(project), project, changes)
    failing = baseline.failing_tests
    if 2 * len(failing) >= len(baseline.results):
        example = f", such as {failing[0]} ({baseline.results[failing[0]].message})" if failing else ""
        counts = f"{len(failing)} of the {len(baseline.results)} tests that run"
        raise InvalidTestsError(f"{project.root}: the correct code fails {counts}{example}")
    for name in failing:
        baseline.exclude_test(name, "it fails on the correct code")
    return baseline
