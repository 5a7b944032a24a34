"""The repair search, for files and projects: schedule regions, rank plausible patches, and fall back on an LLM."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from bugforge_env.agents import Agent, make_agent
from bugforge_env.agents.insight import Choice, sort_by_q_value
from bugforge_env.env import Attempt, ProgramVariant
from bugforge_env.env.episode import AlreadyPassingError
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.harness import TestReport
from bugforge_env.repair.budget import SearchBudget
from bugforge_env.repair.ranking.ranker import PatchRanker
from bugforge_env.repair.ranking.selection import PlausiblePatch, rank_patches
from bugforge_env.repair.region_search import EditSearch, EpisodeSearch, RegionSearch, uses_candidate_queue
from bugforge_env.repair.scheduling import RegionScheduler
from bugforge_env.repair.target import RepairTarget, SuspiciousRegion
from bugforge_env.validation.budgets import has_only_timeouts

OnStart = Callable[[TestReport, list[Choice]], object]
OnStep = Callable[[Attempt], object]

LLM_TURNS = 3


class SearchResult(NamedTuple):
    target: RepairTarget
    """The code to which `patches` apply."""
    patches: list[PlausiblePatch]
    """The plausible patches, best first."""
    budget: SearchBudget
    """The budget from which further minimization may draw."""
    found_after: int = 0
    """The test runs up to the first plausible patch."""
    by_llm: bool = False


def make_fallback_agent(llm: str | Agent | None) -> Agent | None:
    """Return the agent for `llm`, or raise InputError if it does not write patches."""
    agent = None if llm is None else make_agent(llm)
    if agent and not agent.view_type.is_text:
        raise InputError(f"the llm must write patches, as hf:, llm: and cmd: agents do, and {llm} does not")
    return agent


@dataclass(slots=True)
class RepairSearch:
    """One repair. See `fix` for the parameters."""

    agent: Agent
    fallback_agent: Agent | None
    seed: int
    on_step: OnStep | None = None
    on_start: OnStart | None = None
    _rankers: dict[RegionSearch, PatchRanker] = field(default_factory=dict)
    _found_after: int = 0

    def run(self, target: RepairTarget, budget: SearchBudget) -> SearchResult:
        """Search `target` within `budget`, restarting from each variant that requires it."""
        while target.is_searchable and budget.allows_search:
            result = self._search_regions(target, budget)
            if isinstance(result, PatchRanker):
                return SearchResult(target, rank_patches(result.patches), budget, self._found_after)
            if result is None or (next_target := target.apply_variant(result)) is None:
                break
            target = next_target
        if self.fallback_agent and target.is_searchable and not budget.is_cancelled:
            return self._run_fallback(self.fallback_agent, target.get_fallback_target(), budget)
        return SearchResult(target, [], budget)

    def _search_regions(self, target: RepairTarget, budget: SearchBudget) -> PatchRanker | ProgramVariant | None:
        """Return the ranker that holds a patch, or the variant to restart from, or None if there is neither."""
        scheduler = RegionScheduler(
            target.list_regions(),
            lambda region: self._open_search(target, region, budget),
            stops_after_improvement=target.is_project,
        )
        while budget.allows_search and (selection := scheduler.select_search()):
            search, max_runs = selection
            if result := self._run_batch(target, search, max_runs):
                return result
            if (ranker := self._rankers[search]).patches:
                while (
                    budget.allows_search and search.can_continue and ranker.needs_alternatives(search.candidate_count)
                ):
                    self._run_batch(target, search)
                return ranker
        return scheduler.best_variant if budget.allows_search else None

    def _open_search(self, target: RepairTarget, region: SuspiciousRegion, budget: SearchBudget) -> RegionSearch | None:
        search: RegionSearch | None
        if uses_candidate_queue(self.agent):
            validator, start = target.make_validator(region, budget.deadline)
            try:
                search = EditSearch(start, validator, self.agent, self.seed, budget) if target.is_searchable else None
            except InputError:  # the file exceeds the limits of the fix actions
                if not target.is_project:
                    raise
                return None
        else:
            search = self._open_episode(target, region, self.agent, budget, budget.remaining_steps, budget.seconds)
        if search:
            target.report = search.state.start.report
            self._rankers[search] = PatchRanker(search.tester, target)
            if self.on_start:
                self.on_start(search.state.start.report, sort_by_q_value(search.list_choices()))
                self.on_start = None
        return search

    def _open_episode(
        self,
        target: RepairTarget,
        region: SuspiciousRegion,
        agent: Agent,
        budget: SearchBudget,
        max_steps: int | None,
        seconds: float | None,
    ) -> EpisodeSearch | None:
        task = target.make_task(region)
        try:
            return EpisodeSearch(task, target.harness, target.limits, agent, self.seed, budget, max_steps, seconds)
        except AlreadyPassingError as error:
            target.report = error.report
            return None
        except InvalidTaskError as error:
            raise error.__cause__ or error from None

    def _run_batch(
        self, target: RepairTarget, search: RegionSearch, max_runs: float = inf
    ) -> PatchRanker | ProgramVariant | None:
        """Run one batch and rank its patches. Return the result of `_search_regions` if the search must end now."""
        ranker = self._rankers[search]
        for attempt in search.run_batch(max_runs):
            ranker.record_attempt(attempt)
            if self.on_step:
                self.on_step(attempt)
            if attempt.result is None:
                continue
            if attempt.is_passing:
                self._add_patch(search, search.get_patch(attempt.result))
            elif ranker.patches or search.tester.is_untrusted:  # a model's patch has already had the full limits
                continue
            elif target.requires_restart(attempt):
                return attempt.result
            elif _may_be_slow_fix(attempt) and (variant := target.confirm_slow_variant(attempt.result)):
                self._add_patch(search, variant)
                if ranker.patches:  # every alternative would be as slow to confirm
                    return ranker
        return None

    def _add_patch(self, search: RegionSearch, variant: ProgramVariant) -> None:
        ranker = self._rankers[search]
        if not ranker.patches:
            self._found_after = search.tester.budget.test_runs
        search.tester.budget.start_ranking()
        ranker.add_patch(variant)

    def _run_fallback(self, agent: Agent, target: RepairTarget, search_budget: SearchBudget) -> SearchResult:
        """Give `agent` the most suspicious file. Its replies, and the ranking of its patch, have their own budget."""
        budget = search_budget.make_fallback_budget()
        regions = target.list_regions()
        search = self._open_episode(target, regions[0], agent, budget, LLM_TURNS, None) if regions else None
        if search is None:
            return SearchResult(target, [], budget)
        ranker = self._rankers[search] = PatchRanker(search.tester, target)
        while search.can_continue and not budget.is_cancelled:
            self._run_batch(target, search)
        if not ranker.patches:
            return SearchResult(target, [], budget)
        return SearchResult(target, ranker.patches, budget, self._found_after, by_llm=True)


def _may_be_slow_fix(attempt: Attempt) -> bool:
    """Return whether `attempt` is an improvement whose remaining failures are all timeouts under the edit budget."""
    report = attempt.result and attempt.result.report
    return bool(attempt.kept and report and report.timed_out and has_only_timeouts(report))
