"""`fix`: repairs one file, given as text."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from bugforge_env import source
from bugforge_env.agents import Agent, make_agent
from bugforge_env.analysis.diffs import restore_layout, unified_diff
from bugforge_env.errors import InputError
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import DEFAULT_LIMITS, Limits, borrow_harness
from bugforge_env.repair.budget import SearchBudget, check_budget
from bugforge_env.repair.diagnosis import Diagnoser, UserEnvironment
from bugforge_env.repair.file_target import FileTarget
from bugforge_env.repair.minimization import apply_edits, select_file_edits
from bugforge_env.repair.ranking.selection import Disagreement, find_disagreements
from bugforge_env.repair.result import RepairResult
from bugforge_env.repair.search import OnStart, OnStep, RepairSearch, SearchResult, make_fallback_agent
from bugforge_env.task import Program

_MAX_TIMEOUT = 86_400
_MAX_ALTERNATIVES = 4
_MAX_DISAGREEMENTS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Repair(RepairResult):
    """The result of `fix`."""

    code: str
    """With the line endings of the input. Unchanged unless the status is "fixed"."""
    diff: str = ""
    edits: tuple[Edit, ...] = ()
    rivals: tuple[tuple[Edit, ...], ...] = ()
    """Alternative patches that pass, best first. The search for them is short, so there may be more."""
    disagreements: tuple[Disagreement, ...] = ()
    missed_examples: tuple[str, ...] = ()
    """The docstring examples that `code` fails."""
    obstacle: str = ""
    """If the status is "not-fixed": the limit or missing input that makes a test fail, with its remedy."""
    skipped_lines: tuple[int, ...] = ()
    """The lines of top-level code that needs a user or a missing input. They were neither run nor edited."""

    def describe_skipped_lines(self) -> str:
        """Return a sentence about `skipped_lines`, which must not be empty."""
        first, last = self.skipped_lines[0], self.skipped_lines[-1]
        lines = f"on line {first}" if first == last else f"between lines {first} and {last}"
        return f"Top-level code {lines} needs input that tests do not have, so it was neither run nor changed."


def fix(
    code: str | Program,
    tests: str,
    agent: str | os.PathLike[str] | Agent = "dqn",
    seconds: float = 10,
    max_runs: int | None = None,
    seed: int = 0,
    *,
    timeout: float | None = None,
    llm: str | Agent | None = None,
    environment: UserEnvironment | None = None,
    on_step: OnStep | None = None,
    on_start: OnStart | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> Repair:
    r"""Search for edits that make `code` pass `tests`.

    Args:
        code: The text of the file, or a `Program` with the other files that it needs.
        tests: Asserts, pytest or unittest tests, or doctests.
        agent: An `Agent`, its name, or the directory of a trained policy.
        seconds: The time limit of the search.
        max_runs: The maximum number of test runs.
        seed: The agent's seed.
        timeout: The seconds for each test. By default 3.
        llm: An agent that writes patches, or its name. If the search fails, it runs on top of the budget.
        environment: Where to check whether an input that a test lacks exists outside the sandbox. By default, the
            working directory and the environment variables of this process.
        on_step: Called with each attempt.
        on_start: Called before the first attempt, with the report on `code` and the candidate edits, best first.
        should_stop: Polled before each batch of attempts. Pass `Event.is_set` to cancel from another thread.

    Raises:
        InputError: The code, the tests or an option cannot be used.

    Example:
        >>> fix("def add(a, b):\n    return a - b\n", "assert add(2, 3) == 5").code
        'def add(a, b):\n    return a + b\n'
    """
    check_budget(seconds, max_runs, seed)
    program, text = (Program(code), code) if isinstance(code, str) else (code, code.code)
    source.check_nesting(program.code)
    limits = _make_limits(timeout)
    search = RepairSearch(make_agent(agent), make_fallback_agent(llm), seed, on_step, on_start)
    with borrow_harness() as harness:
        diagnoser = Diagnoser(tests, harness, limits, environment or UserEnvironment.from_process())
        target = FileTarget(program, diagnoser, seconds)
        return _make_repair(text, target, search.run(target, SearchBudget(seconds, max_runs, should_stop)))


def _make_limits(timeout: float | None) -> Limits:
    if timeout is None:
        return DEFAULT_LIMITS
    if not 0 < timeout <= _MAX_TIMEOUT:
        raise InputError(f"timeout must be above 0 and at most {_MAX_TIMEOUT:,} seconds, not {timeout:g}")
    scale = max(1, timeout / DEFAULT_LIMITS.seconds)
    return replace(DEFAULT_LIMITS, seconds=timeout, total_seconds=scale * DEFAULT_LIMITS.total_seconds)


def _make_repair(text: str, initial_target: FileTarget, result: SearchResult) -> Repair:
    target, program = result.target, initial_target.masked.original
    assert isinstance(target, FileTarget)
    repair = Repair(
        status="not-fixed",
        code=text,
        before=initial_target.report,
        after=initial_target.report,
        test_runs=result.budget.test_runs,
        skipped_lines=tuple(sorted(initial_target.masked.lines)),
    )
    edits = select_file_edits(target.applied_edits, program.path)
    if result.patches:
        best, *alternatives = result.patches[: 1 + _MAX_ALTERNATIVES]
        missed_examples = best.profile.missed_examples if best.profile else []
        repair = replace(
            repair,
            edits=edits + best.variant.edits,
            after=best.variant.report,
            found_after=result.found_after,
            by_llm=result.by_llm,
            rivals=tuple(alternative.variant.edits for alternative in alternatives),
            disagreements=find_disagreements(best, alternatives, _MAX_DISAGREEMENTS),
            missed_examples=tuple(f"{call} == {expected}" for call, expected in missed_examples),
        )
    elif not target.report.all_passed:
        return replace(repair, obstacle=target.obstacle)
    elif not edits:
        return replace(repair, status="already-passing")
    else:  # repairing the syntax was enough
        repair = replace(repair, edits=edits, after=target.report, found_after=repair.test_runs)
    fixed_text = restore_layout(text, apply_edits(repair.edits, program.code))
    diff = unified_diff(text, fixed_text, program.path)
    return replace(repair, status="fixed", code=fixed_text, diff=diff, skipped_lines=tuple(sorted(target.masked.lines)))
