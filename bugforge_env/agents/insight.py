"""Explains an agent's choices: the candidate edits with their Q-values, and the suspiciousness of each line."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bugforge_env.agents.base import Agent
from bugforge_env.agents.dqn.agent import DQNAgent
from bugforge_env.env.features.evidence import make_spectrum
from bugforge_env.fix_actions import Edit
from bugforge_env.harness import Limits, TestReport, run_tests
from bugforge_env.task import Program
from bugforge_env.validation.variant import Candidate, ProgramVariant

_TRACE_LIMITS = Limits(work=100_000, seconds=0.5, total_seconds=2)


class Choice(NamedTuple):
    """A legal action and the edit that it applies."""

    action: int
    base: ProgramVariant
    edit: Edit
    q_value: float | None
    """None if the agent has no Q-values."""


def list_choices(
    candidates: Sequence[Candidate | None], agent: Agent, observation: Any, mask: NDArray[np.int8]
) -> list[Choice]:
    """Return a choice for each of `candidates`, which are indexed by action, with the Q-value of `agent`."""
    q_values = agent.compute_q_values(observation, mask) if isinstance(agent, DQNAgent) else None
    return [
        Choice(action, *candidate, None if q_values is None else float(q_values[action]))
        for action, candidate in enumerate(candidates)
        if candidate
    ]


def sort_by_q_value(choices: list[Choice]) -> list[Choice]:
    """Return `choices` in descending order of Q-value. Without Q-values the order is unchanged."""
    return sorted(choices, key=lambda choice: -(choice.q_value or 0))


def suspicion(program: Program, tests: str, report: TestReport) -> dict[int, float]:
    """Return the Ochiai score of each line of `program` that a failing test executes.

    Args:
        program: The code under test.
        tests: Its tests. They run again if `report` has no coverage.
        report: The report of `program`.
    """
    if not (report.load_lines or any(outcome.lines for outcome in report.outcomes)):
        report = run_tests(program, tests, limits=_TRACE_LIMITS, coverage=True)
    return {line: score.ochiai for line, score in make_spectrum(report).score_lines().items()}
