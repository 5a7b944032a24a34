"""`fix_project`: repairs a project from its failing pytest tests."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bugforge_env.agents import Agent, make_agent
from bugforge_env.env.views import SlotView
from bugforge_env.errors import InputError, InvalidTestsError
from bugforge_env.harness import Limits, borrow_harness
from bugforge_env.harness.harness import close_idle_project_runners
from bugforge_env.harness.projects import open_project
from bugforge_env.harness.projects.baseline import FLAKY_REASON
from bugforge_env.repair.budget import SearchBudget, check_budget
from bugforge_env.repair.minimization import FileEdits, list_file_edits, minimize_edits
from bugforge_env.repair.project_target import ProjectTarget
from bugforge_env.repair.result import RepairResult
from bugforge_env.repair.search import OnStep, RepairSearch, SearchResult, make_fallback_agent
from bugforge_env.userfiles import SourceFile
from bugforge_env.userfiles.source_file import write_source_files

_DEFAULT_TIMEOUT_FRACTION = 1 / 6


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectRepair(RepairResult):
    """The result of `fix_project`."""

    root: Path
    set_aside: Mapping[str, str]
    """The reason for each excluded test, by test id."""
    files: Mapping[SourceFile, str] = field(default_factory=dict)
    """The new text of each file that the fix changes."""
    edits: FileEdits = ()

    @property
    def diff(self) -> str:
        """A unified diff that applies in `root`."""
        return "".join(file.diff(text, self.root) for file, text in self.files.items())

    def write(self) -> None:
        """Apply the fix. Nothing is written if any of its files has changed since it was read."""
        write_source_files(self.files)


def fix_project(
    folder: str | os.PathLike[str],
    arguments: Sequence[str] = (),
    agent: str | os.PathLike[str] | Agent = "dqn",
    seconds: float = 60,
    max_runs: int | None = None,
    seed: int = 0,
    *,
    python: str | os.PathLike[str] | None = None,
    memory_mb: int | None = None,
    timeout: float | None = None,
    llm: str | Agent | None = None,
    on_step: OnStep | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> ProjectRepair:
    """Search for source edits that make a project pass its pytest tests. The project's files are not changed.

    Args:
        folder: The project's root directory.
        arguments: The command-line arguments for pytest.
        agent: An `Agent` for the slots view, its name, or the directory of a trained policy.
        seconds: The time limit, including the first run of the tests.
        max_runs: The maximum number of test runs.
        seed: The agent's seed.
        python: The interpreter for the tests. By default, that of the project's virtual environment.
        memory_mb: The memory limit of a test run.
        timeout: The seconds for each test. By default a sixth of `seconds`, and at least 10.
        llm: An agent that writes patches, or its name. If the search fails, it runs on top of the budget.
        on_step: Called with each attempt.
        should_stop: Polled before each batch of attempts. Pass `Event.is_set` to cancel from another thread.

    Raises:
        InputError: The project, its tests or an option cannot be used.
    """
    check_budget(seconds, max_runs, seed)
    budget = SearchBudget(seconds, max_runs, should_stop)
    search = RepairSearch(make_agent(agent), make_fallback_agent(llm), seed, on_step)
    if search.agent.view_type is not SlotView:
        raise InputError(f"{agent} cannot search a project; an agent that writes patches goes in llm")
    project = open_project(folder, python, arguments)
    limits = Limits(  # which validates the values
        seconds=max(project.test_seconds, seconds * _DEFAULT_TIMEOUT_FRACTION) if timeout is None else timeout,
        memory_mb=memory_mb or project.memory_mb,
    )
    project = project._replace(test_seconds=limits.seconds, memory_mb=limits.memory_mb)
    try:
        with borrow_harness() as harness:
            target = ProjectTarget(project, harness, budget.deadline)
            if not (target.baseline.results or target.baseline.over_limit_results):
                name, reason = next(iter(target.baseline.exclusion_reasons.items()))
                raise InvalidTestsError(f"{project.root}: every test is set aside, such as {name}, since {reason}")
            return _make_repair(target, search.run(target, budget))
    finally:
        close_idle_project_runners()


def _make_repair(initial_target: ProjectTarget, result: SearchResult) -> ProjectRepair:
    target, budget, initial_baseline = result.target, result.budget, initial_target.baseline
    assert isinstance(target, ProjectTarget)

    def passes_tests(edits: FileEdits) -> bool:
        budget.test_runs += 1
        return target.passes_tests(edits)

    edits = target.applied_edits + (list_file_edits(result.patches[0].variant) if result.patches else ())
    is_fixed = bool(result.patches or (edits and not target.is_searchable))
    if is_fixed and target.applied_edits:  # each round was minimized alone, and a later one may supersede it
        edits = minimize_edits(edits, passes_tests, budget)
    excluded_tests = (target.baseline if is_fixed else initial_baseline).validated_project.set_aside
    before = initial_baseline.to_report()
    repair = ProjectRepair(
        status="not-fixed"
        if initial_baseline.failing_tests or initial_baseline.over_limit_results
        else "already-passing",
        root=Path(initial_baseline.project.root),
        set_aside=dict.fromkeys(excluded_tests, FLAKY_REASON) | initial_baseline.exclusion_reasons,
        before=before,
        after=before,
        test_runs=budget.test_runs,
    )
    if not is_fixed:
        return repair
    return replace(
        repair,
        status="fixed",
        files=target.files.make_texts(edits),
        edits=edits,
        after=target.baseline.to_report(as_passing=True),
        found_after=result.found_after or budget.test_runs,
        by_llm=result.by_llm,
    )
