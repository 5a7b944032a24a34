"""The search of one region: an agent chooses changes, and a validator runs them."""

from abc import ABC, abstractmethod
from inspect import signature
from math import inf
from typing import override

from bugforge_env.agents import Agent, make_env
from bugforge_env.agents.insight import Choice, list_choices
from bugforge_env.agents.runner import resolve_env_options, start_episode
from bugforge_env.env import Attempt, DebuggerEnv, ProgramVariant, Rewards
from bugforge_env.env.candidates import CandidateQueue, SlotOptions
from bugforge_env.env.state import SearchState
from bugforge_env.env.views import SlotView
from bugforge_env.harness import Harness, Limits, TestReport
from bugforge_env.repair.budget import SearchBudget
from bugforge_env.repair.patch_splitting import split_patch
from bugforge_env.repair.patch_tester import PatchTester
from bugforge_env.repair.retry_scheduler import RetryScheduler
from bugforge_env.task import Program, Task
from bugforge_env.validation.failing_test_filter import FailingTestFilter
from bugforge_env.validation.patch_validator import PatchValidator

_STEPS_PER_BATCH_SLOT = 12
"""The longer a search has failed, the less each attempt tells the policy, so the batch grows."""
_MAX_BATCH_SIZE = 48
_ENV_OPTION_NAMES = signature(DebuggerEnv.__init__).parameters.keys()


class RegionSearch(ABC):
    tester: PatchTester
    min_batch_size = 1

    @property
    def state(self) -> SearchState:
        return self.tester.state

    @property
    @abstractmethod
    def can_continue(self) -> bool:
        """Whether a step and a candidate remain."""

    @property
    def candidate_count(self) -> int:
        """The number of candidates that can run without an expansion."""
        return 0

    @abstractmethod
    def list_choices(self) -> list[Choice]:
        """Return the edits from which the agent chooses next."""

    @abstractmethod
    def run_batch(self, max_runs: float = inf) -> list[Attempt]:
        """Run the agent's next changes, at most `max_runs` of them, and return their attempts in order."""

    def get_patch(self, variant: ProgramVariant) -> ProgramVariant:
        """Return the passing `variant` with the edits that minimization should consider."""
        return variant


def uses_candidate_queue(agent: Agent) -> bool:
    """Return whether `agent` can drive an `EditSearch`."""
    return agent.view_type is SlotView and agent.env_options.get("rollback") in (None, True)


class EditSearch(RegionSearch):
    """Drives the candidate queue, the policy and the validator directly, with parallel batches and retries.

    It continues after a passing variant, from the variant before it. Its results do not depend on the core count.

    Raises:
        InputError: The starting code exceeds the limits of the fix actions.
    """

    def __init__(
        self, start: ProgramVariant, validator: PatchValidator, agent: Agent, seed: int, budget: SearchBudget
    ) -> None:
        options = resolve_env_options(agent, max_steps=budget.remaining_steps)
        state = SearchState(start, Rewards(), options["max_steps"], rollback=True, deadline=budget.deadline)
        self.tester = PatchTester(state, validator, budget)
        self._validator, self._agent = validator, agent
        view_options = {name: value for name, value in options.items() if name not in _ENV_OPTION_NAMES}
        self._queue = CandidateQueue(state, validator, SlotOptions(**view_options))
        self._retries = RetryScheduler()
        self._filters: dict[str, FailingTestFilter | None] = {}
        self._needs_expansion = False
        agent.start(seed)

    @property
    @override
    def can_continue(self) -> bool:
        return self.state.is_within_limits and bool(self._queue or self._retries or self._needs_expansion)

    @property
    @override
    def candidate_count(self) -> int:
        return len(self._queue)

    @override
    def list_choices(self) -> list[Choice]:
        observation = self._queue.make_observation()
        return list_choices(self._queue.list_candidates(), self._agent, observation, observation["action_mask"])

    @override
    def run_batch(self, max_runs: float = inf) -> list[Attempt]:
        if self._needs_expansion:
            self._needs_expansion = False
            self._queue.expand()
            if not self.can_continue:
                return []
        attempts = self._run_rows(self._choose_rows(max_runs))
        if not attempts[-1].is_passing:
            attempts += self._run_due_retry()
        if attempts[-1].is_passing:
            self._validator.is_budget_calibrated = True  # a fix fits the limits, so later timeouts are endless loops
            self._needs_expansion = True  # deferred, since the caller may need no alternative patch
        else:
            self._queue.expand()
        return attempts

    def _choose_rows(self, max_runs: float) -> list[int]:
        size = max(self.min_batch_size, self.state.step_count // _STEPS_PER_BATCH_SLOT)
        size = int(min(size, _MAX_BATCH_SIZE, self.state.remaining_steps, max_runs, self.tester.budget.remaining_runs))
        observation = self._queue.make_observation()
        mask = observation["action_mask"]
        slots = self._agent.rank_actions(observation, mask, size) if size > 1 else (self._agent.act(observation, mask),)
        rows = dict.fromkeys(self._queue.get_row(int(slot)) for slot in slots)
        return [row for row in rows if row is not None][:size]

    def _run_rows(self, rows: list[int]) -> list[Attempt]:
        """Run `rows` in parallel, and record them in order up to the first that passes."""
        if not rows:
            return [self.state.record_no_op()]
        candidates = list(map(self._queue.get_candidate, rows))
        programs = [candidate.make_program() for candidate in candidates]
        if len(rows) == 1:
            reports = [self._validator.validate_edit(programs[0], self.state.max_failures)]
        else:
            filters = [self._get_filter(row) for row in rows]
            reports = self._validator.validate_edits(list(zip(programs, filters, strict=True)), self.state.max_failures)
        self.tester.count_runs(len(reports))
        attempts = []
        for row, program, report in zip(rows, programs, reports, strict=False):
            attempts.append(self._record_result(row, program, report))
            self._retries.record(row, attempts[-1])
            if attempts[-1].is_passing:
                break
        if len(attempts) < len(rows):  # the runs after a pass count as steps too
            self.state.step_count = max(self.state.step_count, self.state.test_runs)
        return attempts

    def _get_filter(self, row: int) -> FailingTestFilter | None:
        if not self._queue.is_low_priority(row):
            return None
        program, report, _ = self._queue.get_candidate(row).base
        if program.code not in self._filters:
            self._filters[program.code] = self._validator.make_filter(program, report)
        return self._filters[program.code]

    def _run_due_retry(self) -> list[Attempt]:
        if not (self.state.is_within_limits and self.tester.budget.remaining_runs):
            return []
        retry = self._retries.pop_due_retry(
            self.state.test_runs,
            is_budget_calibrated=self._validator.is_budget_calibrated,
            is_queue_empty=not self._queue,
        )
        if retry is None:
            return []
        row, tier = retry
        program = self._queue.get_candidate(row).make_program()
        self.tester.count_runs(1)
        attempt = self._record_result(row, program, self._validator.retry_edit(program, tier))
        self._retries.record(row, attempt, tier)
        return [attempt]

    def _record_result(self, row: int, program: Program, report: TestReport) -> Attempt:
        candidate = self._queue.get_candidate(row)
        attempt = self.state.record_attempt(candidate, program, report, self._validator.complete_report)
        self._queue.record(row, attempt)
        return attempt


class EpisodeSearch(RegionSearch):
    """One ordinary episode, for an agent that writes patches or that needs another view. It ends at its first pass.

    Raises:
        InvalidTaskError: The tests of `task` are unusable, or its starting code passes them.
    """

    def __init__(
        self,
        task: Task,
        harness: Harness,
        limits: Limits,
        agent: Agent,
        seed: int,
        budget: SearchBudget,
        max_steps: int | None,
        seconds: float | None,
    ) -> None:
        self._env = make_env(agent, [task], max_steps=max_steps, seconds=seconds, harness=harness, limits=limits)
        self._agent = agent
        self._observation, self._info = start_episode(self._env, agent, task, seed)
        episode = self._env.episode
        self.tester = PatchTester(episode, episode.validator, budget, is_untrusted=self._env.view.is_text)
        self._is_done = episode.is_past_deadline

    @property
    @override
    def can_continue(self) -> bool:
        return not self._is_done

    @override
    def list_choices(self) -> list[Choice]:
        candidates = self._env.view.list_candidates()
        return list_choices(candidates, self._agent, self._observation, self._info["action_mask"])

    @override
    def run_batch(self, max_runs: float = inf) -> list[Attempt]:
        action, earlier_runs = self._agent.act(self._observation, self._info["action_mask"]), self.state.test_runs
        self._observation, _, terminated, truncated, self._info = self._env.step(action)
        self._is_done = terminated or truncated
        self.tester.budget.test_runs += self.state.test_runs - earlier_runs
        assert self._env.last_attempt
        return [self._env.last_attempt]

    @override
    def get_patch(self, variant: ProgramVariant) -> ProgramVariant:
        if not self.tester.is_untrusted:
            return variant
        return variant._replace(edits=split_patch(self.state.start.program.code, variant.program.code))
