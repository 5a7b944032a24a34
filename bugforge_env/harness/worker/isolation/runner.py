"""The job runner of an isolating worker."""

from typing import Any

from bugforge_env.harness.worker.isolation.remote_code import RemoteCode
from bugforge_env.harness.worker.runner import CodeUnderTest, SuiteJobRunner


class IsolatedJobRunner(SuiteJobRunner):
    def _create_code(self, settings: dict[str, Any]) -> CodeUnderTest:
        return RemoteCode(self._monitor, *settings["control"])  # type: ignore[return-value]
