"""The bugs that training samples. The learner receives only observations and rewards, never the tasks themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.dataset import CorrectProgram, inject, load_dataset, load_programs, without_duplicates
from bugforge_env.errors import InputError
from bugforge_env.harness import Harness
from bugforge_env.task import Task

_MAX_INJECTION_ATTEMPTS = 1000
_MIN_WEIGHTED_CHARS = 300
"""Programs shorter than this are all sampled with the same weight."""
_MIN_PROGRAMS_PER_SHARD = 20


@dataclass(frozen=True)
class BugSampler:
    """A task source that injects a new bug into one of `programs` on every call."""

    programs: Sequence[CorrectProgram]
    bug_count_weights: Sequence[float]
    """The relative frequencies of tasks with one bug, two bugs, and so on."""
    typo_probability: float

    def __call__(self, rng: Random, harness: Harness) -> Task:
        # Prefer short programs: the cost of an episode grows with program length, but its training signal does not.
        weights = [1 / max(len(program.code), _MIN_WEIGHTED_CHARS) for program in self.programs]
        for _ in range(_MAX_INJECTION_ATTEMPTS):
            [bug_count] = rng.choices(range(1, len(self.bug_count_weights) + 1), self.bug_count_weights)
            [program] = rng.choices(self.programs, weights)
            if task := inject(program, rng, harness, bug_count, self.typo_probability):
                return task
        raise InputError(f"no bug that the programs' tests detect was found in {_MAX_INJECTION_ATTEMPTS} attempts")

    def shard_programs(self, sampler_count: int) -> list[BugSampler]:
        """Return `sampler_count` samplers over shards of `programs`. Shards repeat if there are too few programs."""
        shard_count = max(1, min(sampler_count, len(self.programs) // _MIN_PROGRAMS_PER_SHARD))
        return [
            replace(self, programs=self.programs[index % shard_count :: shard_count]) for index in range(sampler_count)
        ]

    def sample_tasks(self, max_count: int, seed: int, harness: Harness) -> list[Task]:
        """Sample `max_count` tasks, and return the distinct ones."""
        rng = Random(seed)
        return list({(task := self(rng, harness)).id: task for _ in range(max_count)}.values())


def load_training_programs(
    config: TrainConfig, harness: Harness, on_message: Callable[[str], object]
) -> list[CorrectProgram]:
    """Return all splits of `config.programs`, without the programs that duplicate a task in `config.exclude`."""
    excluded_tasks = [task for source in config.exclude for task in load_dataset(source)]
    programs = [
        program
        for source in config.programs
        for program in load_programs(source, harness=harness, on_invalid=lambda error: on_message(f"skipped {error}"))
    ]
    if not excluded_tasks:
        return programs
    remaining = without_duplicates(programs, excluded_tasks, harness)
    on_message(f"skipped {len(programs) - len(remaining)} of {len(programs)} programs that duplicate an excluded one")
    return remaining
