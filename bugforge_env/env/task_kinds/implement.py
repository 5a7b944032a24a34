"""Task kind: fill in a stub so that it passes its tests, which may be revealed in stages."""

from typing import override

from bugforge_env.env import prompts
from bugforge_env.env.prompts import Observation
from bugforge_env.env.task_kinds.patching import PatchEpisode


class ImplementEpisode(PatchEpisode):
    @override
    def make_prompt(self) -> Observation:
        """The tests are shown at every feedback level, because without them the task may be only a signature."""
        instruction = (
            f"{prompts.IMPLEMENT_INSTRUCTION} {prompts.MORE_TESTS_NOTICE}"
            if self.task.stages
            else prompts.IMPLEMENT_INSTRUCTION
        )
        return prompts.make_patch_prompt(
            self._options.get_instruction(self.task, instruction),
            self.task.description,
            self.current.program,
            self.validator.tests,
            self._visible_report,
            self._turns,
        )
