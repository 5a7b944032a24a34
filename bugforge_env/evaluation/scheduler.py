"""Distribution of episodes to local worker processes, cluster workers or threads of this process."""

from collections.abc import Generator, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue

from bugforge_env.agents import Agent
from bugforge_env.agents.llm import CommandAgent
from bugforge_env.cluster import Workers, resolve_worker_count
from bugforge_env.errors import InputError
from bugforge_env.evaluation.agent_set import AgentSet
from bugforge_env.evaluation.config import EvaluationSettings
from bugforge_env.evaluation.episode_runner import EpisodeRunner
from bugforge_env.evaluation.records import EpisodeRecord
from bugforge_env.task import Task


@dataclass(frozen=True, slots=True)
class EpisodeJob:
    agent_name: str
    task: Task

    def __call__(self, runner: EpisodeRunner) -> EpisodeRecord:
        return runner.run_task(self.agent_name, self.task)


def check_worker_options(agents: AgentSet, tasks: Iterable[Task], workers: int | None, cluster: str | None) -> None:
    """Raise InputError if `workers` is invalid, or if `cluster` cannot run these `agents` and `tasks`."""
    if cluster is not None:
        if all(map(_is_local_only, agents.values())):
            raise InputError("no agent can use the cluster: language models and commands run on this machine")
        if project_task := next((task for task in tasks if task.program.project), None):
            raise InputError(f"{project_task.id} is a project directory, which cannot be sent to a cluster")
    resolve_worker_count(workers, cluster)


def _is_local_only(agent: Agent) -> bool:
    """Return whether `agent` depends on this machine: on a loaded model, an API key, or a command and its files."""
    return bool(agent.threads) or isinstance(agent, CommandAgent)


def run_jobs(
    jobs: Sequence[EpisodeJob], agents: AgentSet, settings: EvaluationSettings, workers: int | None, cluster: str | None
) -> Generator[EpisodeRecord]:
    """Yield a record for each of `jobs`, in order of completion."""
    portable_agents = {name: agent for name, agent in agents.items() if not _is_local_only(agent)}
    yield from _run_on_workers(jobs, portable_agents, settings, workers, cluster)
    local_worker_count = 1 if cluster else workers or 1  # a count meant for a cluster could overload this machine
    command_agents = {name: agent for name, agent in agents.items() if _is_local_only(agent) and not agent.threads}
    yield from _run_on_workers(jobs, command_agents, settings, local_worker_count)
    for name, agent in agents.items():
        if agent.threads:
            threaded_agent = copy(agent)
            threaded_agent.threads = thread_count = max(agent.threads, local_worker_count)
            agent_jobs = [job for job in jobs if job.agent_name == name]
            run_agent_jobs = _run_in_threads if thread_count > 1 else _run_on_workers
            yield from run_agent_jobs(agent_jobs, {name: threaded_agent}, settings, thread_count)


def _run_on_workers(
    jobs: Sequence[EpisodeJob],
    agents: AgentSet,
    settings: EvaluationSettings,
    workers: int | None,
    cluster: str | None = None,
) -> Generator[EpisodeRecord]:
    """Run those `jobs` that belong to `agents`."""
    if agent_jobs := [job for job in jobs if job.agent_name in agents]:
        with Workers(partial(EpisodeRunner, agents, settings), workers, cluster) as pool:
            yield from (record for _, record in pool.map(agent_jobs))


def _run_in_threads(
    jobs: Sequence[EpisodeJob], agents: AgentSet, settings: EvaluationSettings, thread_count: int
) -> Generator[EpisodeRecord]:
    idle_runners: SimpleQueue[EpisodeRunner] = SimpleQueue()
    for _ in range(thread_count):
        idle_runners.put(EpisodeRunner({name: copy(agent) for name, agent in agents.items()}, settings))

    def run_job(job: EpisodeJob) -> EpisodeRecord:
        runner = idle_runners.get()
        try:
            return job(runner)
        finally:
            idle_runners.put(runner)

    try:
        with ThreadPool(thread_count) as pool:  # unlike ThreadPoolExecutor, it does not wait for the model on Ctrl-C
            yield from pool.imap_unordered(run_job, jobs)
    finally:
        while not idle_runners.empty():
            idle_runners.get().close()
