"""Bug discovery in web apps: the tasks, the app runtime, and the browser tests that verify a patch.

with AppRuntime() as runtime:                         # one browser serves any number of tests
    verifier = Verifier(runtime)
    for task in load_tasks("my/tasks"):               # a task file, a task directory, or a directory of those
        baseline = verifier.verify(task)              # .target and .preservation, each with .status and .reason
        reference = verifier.verify(task, task.reference)
        removal = verifier.verify(task, task.removal)  # or any other diff
        assert baseline.statuses == ("fail", "pass") and reference.solved and not removal.solved
"""

from bugforge_env.discovery.runtime import AppRuntime
from bugforge_env.discovery.task import AppTask
from bugforge_env.discovery.task_files import DISCOVERY_DATASET, find_task_files, load_tasks
from bugforge_env.discovery.verifier import BrowserVerdict, VerificationResult, Verifier

__all__ = [
    "DISCOVERY_DATASET",
    "AppRuntime",
    "AppTask",
    "BrowserVerdict",
    "VerificationResult",
    "Verifier",
    "find_task_files",
    "load_tasks",
]
