"""Running one agent on one task, and recording the episode."""

import hashlib
from operator import attrgetter
from typing import Any

import numpy as np
from cachetools import LRUCache, cachedmethod

from bugforge_env.agents import make_env, run_episode
from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.discovery import AppRuntime
from bugforge_env.env import Attempt, DebuggerEnv
from bugforge_env.errors import AgentError, HarnessError, InputError, InvalidTaskError
from bugforge_env.evaluation.agent_set import AgentSet
from bugforge_env.evaluation.config import EvaluationSettings
from bugforge_env.evaluation.records import EpisodeRecord, StepRecord
from bugforge_env.evaluation.revalidation import revalidate_record
from bugforge_env.evaluation.task_kinds import get_evaluator
from bugforge_env.harness import Harness
from bugforge_env.task import Task
from bugforge_env.validation.budgets import has_only_timeouts


def derive_task_seed(run_seed: int, task_id: str) -> int:
    """Return a seed that depends neither on the order of the tasks nor on the process that runs them."""
    return int.from_bytes(hashlib.sha256(repr((run_seed, task_id)).encode()).digest()[:4])


class EpisodeRunner:
    """Runs episodes, with one environment per agent and one harness and browser shared by all agents."""

    def __init__(self, agents: AgentSet, settings: EvaluationSettings) -> None:
        self._agents, self._settings = agents, settings
        allow_uncontained = any(agent.env_options.get("allow_uncontained") for agent in agents.values())
        self._harness = Harness(allow_uncontained=allow_uncontained)
        self._app_runtime = AppRuntime(settings.limits, allow_uncontained=allow_uncontained)
        self._env_cache = LRUCache[str, DebuggerEnv](maxsize=len(agents))

    @cachedmethod(attrgetter("_env_cache"), key=lambda _self, agent_name, _task: agent_name)
    def get_env(self, agent_name: str, task: Task, /) -> DebuggerEnv:
        """Return the agent's environment. The first call creates it, with `task` as its dataset."""
        return make_env(
            self._agents[agent_name],
            [task],
            harness=self._harness,
            app_runtime=self._app_runtime,
            max_steps=self._settings.max_runs,
            seconds=self._settings.seconds,
            limits=self._settings.limits,
        )

    def run_task(self, agent_name: str, task: Task) -> EpisodeRecord:
        """Run one episode. An invalid task, an AgentError or a HarnessError is returned as the record's `status`."""
        record = EpisodeRecord(
            agent=agent_name,
            task=task.id,
            seed=derive_task_seed(self._settings.seed, task.id),
            status="played",
            bug_types=task.bug_types,
            has_hidden_tests=get_evaluator(task.goal).has_hidden_tests(task),
            problem=task.problem,
            variant=task.variant,
        )
        try:
            return self._record_episode(record, task)
        except InvalidTaskError as error:
            return record.model_copy(update={"status": "invalid", "cause": str(error).removeprefix(f"{task.id}: ")})
        except (AgentError, HarnessError) as error:
            return record.model_copy(update={"status": "error", "cause": str(error)})
        except InputError as error:
            raise InputError(f"{agent_name} on {task.id}: {error}") from error

    def _record_episode(self, record: EpisodeRecord, task: Task) -> EpisodeRecord:
        env, evaluator = self.get_env(record.agent, task), get_evaluator(task.goal)
        env.tasks.get_reference_work(task)  # validate the task first, so that this is not counted in the episode's time
        attempts: list[Attempt] = []
        result = run_episode(env, self._agents[record.agent], task, record.seed, attempts.append)
        code, report = result.final.program.code, result.final.report
        update = {
            "fixed": report.all_passed,
            "solved": result.solved,
            "test_runs": result.test_runs,
            "seconds": round(result.seconds, 4),
            "reward": result.reward,
            "total": report.total,
            "steps": tuple(map(_record_step, result.actions, attempts, strict=False)),
            "code": code,
            "diff": unified_diff(result.start.program.code, code, task.program.path),
            **evaluator.get_report_fields(code, report),
            **evaluator.get_episode_fields(env, result),
        }
        record = record.model_copy(update=update)
        # Edits run under reduced limits, so code that only timed out may pass under the full limits.
        # Patches in a text view have already run under the full limits.
        if has_only_timeouts(report) and not result.solved and not env.view.is_text:
            return revalidate_record(record, task, self._harness, self._settings.limits)
        return record

    def close(self) -> None:
        self._harness.close()
        self._app_runtime.close()


def _record_step(action: Any, attempt: Attempt) -> StepRecord:
    return StepRecord(
        action=action.tolist() if isinstance(action, np.generic | np.ndarray) else action,
        reward=attempt.reward,
        edit=attempt.edit,
        passed=attempt.result.report.passed if attempt.result else None,
        kept=attempt.kept,
        regressions=attempt.regression_count,
    )
