"""BugForge: agents learn to debug Python from test results. Importing it registers the Gymnasium environments."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import gymnasium

if TYPE_CHECKING:
    from bugforge_env.dataset import load_dataset
    from bugforge_env.env import DebuggerEnv
    from bugforge_env.env.batch_scoring import score_replies
    from bugforge_env.harness import run_tests
    from bugforge_env.repair.file_repair import fix
    from bugforge_env.repair.project_repair import fix_project
    from bugforge_env.scoring import score_patch
    from bugforge_env.task import Program, Task

__all__ = [
    "DebuggerEnv",
    "Program",
    "Task",
    "fix",
    "fix_project",
    "load_dataset",
    "run_tests",
    "score_patch",
    "score_replies",
]

_MODULES_BY_NAME = {
    "DebuggerEnv": "env",
    "Program": "task",
    "Task": "task",
    "fix": "repair.file_repair",
    "fix_project": "repair.project_repair",
    "load_dataset": "dataset",
    "run_tests": "harness",
    "score_patch": "scoring",
    "score_replies": "env.batch_scoring",
}

_register = partial(
    gymnasium.register,
    entry_point="bugforge_env.env:DebuggerEnv",
    vector_entry_point="bugforge_env.env.vector:DebuggerVectorEnv",
)
_register("BugForge/Debugger-v0", kwargs={"view": "slots"})
_register("BugForge/Classic-v0", kwargs={"view": "classic"})
_register("BugForge/Patch-v0", kwargs={"view": "patch", "max_steps": 5})


def __getattr__(name: str) -> object:
    """Import the module that defines `name` on first use, so that running tests does not load LibCST."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
    return value
