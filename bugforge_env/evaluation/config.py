"""The contents of evaluation.json: a run's settings, agents and dataset."""

from typing import Any

from pydantic import Field

from bugforge_env.env.views import View, get_view_type
from bugforge_env.harness import DEFAULT_LIMITS, Limits
from bugforge_env.run_directory import get_package_versions
from bugforge_env.stored_model import StoredModel
from bugforge_env.task import Goal
from bugforge_env.validation.budgets import make_timeout_limits

FORMAT_VERSION = 1
_RECORDED_PACKAGES = ("bugforge", "gymnasium", "libcst", "litellm", "numpy", "pytest", "torch", "transformers")


class EvaluationSettings(StoredModel):
    """The arguments of `evaluate` that affect results. They are documented there."""

    STORED_KEYS = "dataset split options bugs limit max_runs seconds timeout seed agent_options"

    dataset: str | None
    """A dataset name or an absolute path. None if the tasks were passed as objects."""
    split: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    bugs: int | None = Field(None, ge=1)
    limit: int | None = Field(None, ge=1)
    max_runs: int = Field(100, ge=1)
    seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    timeout: float | None = Field(None, gt=0, le=86_400)
    seed: int = Field(0, ge=0)
    agent_options: dict[str, Any] = Field(default_factory=dict)

    @property
    def limits(self) -> Limits:
        return DEFAULT_LIMITS if self.timeout is None else make_timeout_limits(self.timeout)


class DatasetMetadata(StoredModel):
    STORED_KEYS = "name version digest task_ids goal"

    name: str
    version: str
    digest: str
    """The digest of the selected tasks, which can change while a declared `version` does not."""
    task_ids: tuple[str, ...]
    goal: Goal = Goal.REPAIR


class AgentMetadata(StoredModel):
    STORED_KEYS = "source digest env_options"

    source: str | None
    """An agent name or an absolute path. None if the agent was passed as an object."""
    digest: str
    env_options: dict[str, Any]

    @property
    def view_name(self) -> str:
        return str(self.env_options["view"])

    @property
    def view_type(self) -> type[View]:
        return get_view_type(self.view_name)


class EvaluationManifest(StoredModel):
    STORED_KEYS = "format created settings agents dataset versions"

    format: int = FORMAT_VERSION
    created: str
    """An ISO 8601 timestamp."""
    settings: EvaluationSettings
    agents: dict[str, AgentMetadata]
    """Keyed by the agent names that records and summaries use."""
    dataset: DatasetMetadata
    versions: dict[str, str] = Field(default_factory=lambda: get_package_versions(_RECORDED_PACKAGES))
