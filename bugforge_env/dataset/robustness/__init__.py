"""Problems whose descriptions are vague, incomplete or contradictory: LLMEval and HumanEvalComm."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bugforge_env.dataset.robustness.names import HUMANEVALCOMM, LLMEVAL, ORIGINAL_VARIANT
from bugforge_env.task import Task

if TYPE_CHECKING:
    from bugforge_env.dataset.record_files import Paths

__all__ = ["HUMANEVALCOMM", "LLMEVAL", "ORIGINAL_VARIANT", "load_humanevalcomm", "load_llmeval"]


def load_llmeval(
    path: Paths, variants: str | Sequence[str] | None = None, solutions: Paths | None = None
) -> list[Task]:
    """Load the `llmeval` dataset.

    Args:
        path: LLMEval's humaneval.json, mbpp.json or both.
        variants: The variants or papers to load, in addition to the original description. By default, all.
        solutions: MBPP's own file, which supplies the references that mbpp.json lacks.
    """
    from bugforge_env.dataset.robustness import loading  # pydantic is slow to import

    return loading.make_tasks(loading.read_llmeval(path, solutions), variants)


def load_humanevalcomm(
    path: Paths, variants: str | Sequence[str] | None = None, tests: Paths | None = None
) -> list[Task]:
    """Load the `humanevalcomm` dataset.

    Args:
        path: HumanEvalComm's file.
        variants: The variants or papers to load, in addition to the original description. By default, all.
        tests: HumanEval's own file, which supplies the tests. By default, it is downloaded.
    """
    from bugforge_env.dataset.robustness import loading

    return loading.make_tasks(loading.read_humanevalcomm(path, tests), variants)
