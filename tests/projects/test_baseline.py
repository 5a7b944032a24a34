"""The cached baseline run of a project."""

from bugforge_env.harness import Harness
from bugforge_env.harness.projects import get_cached_baseline_run, open_project

TOTAL_TEST = "tests/test_prices.py::test_total"


def test_cached_baseline_is_reused_without_the_updates_of_an_earlier_caller(shop):
    project = open_project(shop.inject_bug().root)
    with Harness() as harness:
        runner = harness.get_project_runner(project)
        first = get_cached_baseline_run(runner, project, ())
        first.exclude_test(TOTAL_TEST, "excluded by the first caller")
        first.independent_failures.clear()
        second = get_cached_baseline_run(runner, project, ())
        assert (first.failing_tests, second.failing_tests) == ([], [TOTAL_TEST])
        assert (second.exclusion_reasons, second.independent_failures) == ({}, [TOTAL_TEST])
        assert second.load_lines is first.load_lines  # the tests did not run again

        fixed = get_cached_baseline_run(runner, project, (("shop/prices.py", shop.correct.encode()),))
        assert fixed.failing_tests == []
