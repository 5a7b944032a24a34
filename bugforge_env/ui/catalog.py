"""The agents, datasets and runs that users can select.

All come from the command line, so that a user of the page cannot specify a path, a model or a command.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bugforge_env.agents import Agent, make_agent
from bugforge_env.agents.registry import has_agent_prefix

_BUILTIN_AGENTS = {"DQN": "dqn", "Heuristic": "heuristic", "Random": "random"}


@dataclass(frozen=True, slots=True)
class Catalog:
    agents: Mapping[str, str | Path] = field(default_factory=_BUILTIN_AGENTS.copy)
    """Agent specifications by label."""
    datasets: Mapping[str, str] = field(default_factory=lambda: {"builtin": "builtin"})
    runs: tuple[Path, ...] = ()
    """Run directories, and directories that contain them."""
    llm_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_options(
        cls,
        agents: Iterable[str | Path] = (),
        datasets: Iterable[str] = (),
        runs: Iterable[Path] = (),
        **llm_options: Any,
    ) -> Catalog:
        agents_by_label: dict[str, str | Path] = {**_BUILTIN_AGENTS}
        for agent in agents:
            if agent not in agents_by_label.values():
                agents_by_label[make_unique_label(_derive_label(agent), agents_by_label)] = agent
        datasets_by_label = {"builtin": "builtin"}
        for dataset in datasets:
            if dataset not in datasets_by_label.values():
                datasets_by_label[make_unique_label(Path(dataset).name or dataset, datasets_by_label)] = dataset
        return cls(agents_by_label, datasets_by_label, tuple(runs), llm_options)

    def create_agent(self, label: str) -> Agent:
        """Return a new instance of the agent for `label`. Agents are stateful, so instances are not shared."""
        specification = self.agents[label]
        return make_agent(specification, **(self.llm_options if has_agent_prefix(specification) else {}))

    @property
    def llm_labels(self) -> list[str]:
        """The labels of the agents that write patches."""
        return [label for label, specification in self.agents.items() if has_agent_prefix(specification)]

    def get_default_seconds(self, label: str) -> int:
        return 120 if label in self.llm_labels else 10


def _derive_label(agent: str | Path) -> str:
    if isinstance(agent, Path):
        return f"Policy {agent.resolve().name}"
    # Omit a command's arguments, which may contain an API key.
    return " ".join(agent.split()[:1]) if agent.startswith("cmd:") else agent


def make_unique_label(label: str, used_labels: Mapping[str, object]) -> str:
    """Return `label`, with a numeric suffix if it is already in `used_labels`."""
    candidates = (label, *(f"{label} ({number})" for number in range(2, len(used_labels) + 2)))
    return next(candidate for candidate in candidates if candidate not in used_labels)
