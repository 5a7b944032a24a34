"""The configuration of a generated PDB set."""

from collections.abc import Callable
from dataclasses import dataclass

from bugforge_env.errors import InputError

CompletionFunction = Callable[[str], str]
"""A language model: it takes a prompt and returns the reply."""

_MAX_BUG_LINES = 10
"""A bug of n lines has 2^n partial fixes, and each one is executed."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """The options of `generate_pdb`.

    Raises:
        InputError: If a count is less than 1, or `min_lines` to `max_lines` is not a range within 1 to 10.
    """

    min_lines: int = 1
    max_lines: int = 1
    """Each bug is one block of `min_lines` to `max_lines` line edits."""
    max_bugs: int = 3
    """The maximum number of bugs in one task."""
    stride: int = 2
    """The minimum number of unchanged lines between two bugs."""
    per_count: int = 5
    """The maximum number of tasks from one program with the same number of bugs."""
    per_program: int | None = None
    """The maximum number of tasks from one program. None sets no limit."""
    drafts: int = 40
    """The maximum number of candidate mutants to draw for one program."""
    coverage_gate: bool = False
    """Inject bugs only on lines that a visible test executes."""
    drafter: CompletionFunction | None = None
    """The model that writes the candidate mutants. None selects the mutation operators."""
    augment_inputs: bool = False
    """Add tests that assert the correct program's results on generated inputs."""
    test_writer: CompletionFunction | None = None
    """The model that writes additional tests."""

    def __post_init__(self) -> None:
        if not 1 <= self.min_lines <= self.max_lines <= _MAX_BUG_LINES:
            raise InputError(f"lines must be a range within 1-{_MAX_BUG_LINES}, not {self.min_lines}-{self.max_lines}")
        for name in ("max_bugs", "stride", "per_count", "per_program", "drafts"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")

    @property
    def sizes(self) -> range:
        return range(self.min_lines, self.max_lines + 1)
