"""The settings of a training run."""

from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from bugforge_env.env.views import ClassicView, View, get_view_type
from bugforge_env.stored_model import StoredModel

_CLASSIC_VIEW_DEFAULTS = {
    "encoder": "codebert",
    "pool": 120,
    "steps": 2_000,
    "episode_steps": 4,
    "warm_up": 200,
    "steps_per_update": 2,
    "batch": 64,
    "gamma_after_miss": 0.5,
    "validation_tasks": 30,
}
_ENCODER_DEFAULTS = {
    "pool": 500,
    "steps": 30_000,
    "envs": 8,
    "wide_share": 0,
    "typos": 0,
    "validations": 3,
    "validation_tasks": 60,
}


class TrainConfig(StoredModel):
    """The field names are also the keys of train.json and of `bugforge train --set`. Unknown names are rejected."""

    model_config = ConfigDict(extra="forbid")

    STORED_KEYS = """
        programs exclude view encoder device pool steps seed envs workers
        slots episode_steps bug_counts typos wide_share
        hidden embedding gamma gamma_after_miss learning_rate weight_decay token_dropout
        batch steps_per_update replay warm_up tau exploration validations validation_tasks
    """

    programs: tuple[str, ...] = ("builtin",)
    """The sources of correct programs to inject bugs into. Only their train split is used for training."""
    exclude: tuple[str, ...] = ()
    """Datasets whose programs must not be used for training."""
    view: Literal["slots", "classic"] = "slots"
    encoder: str | None = None
    device: str = "cpu"
    pool: PositiveInt | None = None
    """If set, sample this number of bugs once and reuse them, because an encoder is slow on uncached programs."""
    steps: PositiveInt = 100_000
    seed: int = Field(0, ge=0, lt=2**32)
    envs: PositiveInt = 32
    workers: PositiveInt | None = None
    """The number of processes that step the environments: by default 2, or one per core on a cluster. Each process
    loads its own `encoder`, so with an encoder the default on a single machine is 1."""

    slots: PositiveInt = 160
    episode_steps: PositiveInt = 60
    bug_counts: tuple[float, ...] = (0.8, 0.15, 0.05)
    """The proportions of tasks with one, two and three bugs."""
    typos: float = Field(0.08, ge=0, le=1)
    """The proportion of tasks with a syntax error or an undefined name."""
    wide_share: float = Field(0.125, ge=0, le=1)
    """The proportion of environments that sample harder tasks and widen their search early, so that synthesis
    operators are explored."""

    hidden: PositiveInt = 96
    """The size of each hidden layer."""
    embedding: PositiveInt = 16
    """The size of a token embedding."""
    gamma: float = Field(0.5, ge=0, lt=0.9)
    gamma_after_miss: float = Field(0.0, ge=0, lt=0.9)
    """The discount after a non-improving step. Such a step is rolled back, so the next state is the same for every
    edit, and bootstrapping from it only adds noise."""
    learning_rate: PositiveFloat = 2e-3
    weight_decay: float = Field(0.3, ge=0)
    token_dropout: float = Field(0.5, ge=0, lt=1)
    batch: PositiveInt = 512
    steps_per_update: PositiveInt = 64
    replay: PositiveInt = 800_000
    """The capacity of the replay buffer, in transitions."""
    warm_up: NonNegativeInt = 2_000
    """The number of steps before the first gradient update."""
    tau: float = Field(0.01, gt=0, le=1)
    exploration: float = Field(0.1, ge=0, le=1)
    """The final probability of a random action."""

    validations: PositiveInt = 8
    validation_tasks: PositiveInt = 400

    @classmethod
    def create(cls, **options: object) -> TrainConfig:
        """Return a config from `options`, with defaults that depend on their "view" and "encoder"."""
        view_defaults = _CLASSIC_VIEW_DEFAULTS if options.get("view") == ClassicView.name else {}
        encoder_defaults = _ENCODER_DEFAULTS if view_defaults or options.get("encoder") else {}
        return cls.model_validate({**encoder_defaults, **view_defaults, **options})

    @property
    def view_type(self) -> type[View]:
        return get_view_type(self.view)
