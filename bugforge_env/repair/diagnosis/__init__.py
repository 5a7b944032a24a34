"""Distinguishes a bug from an obstacle: a failure that the sandbox, a resource limit or a missing input caused."""

from bugforge_env.repair.diagnosis.diagnoser import Diagnoser, Diagnosis
from bugforge_env.repair.diagnosis.masking import MaskedProgram
from bugforge_env.repair.diagnosis.patch_filter import PatchFilter
from bugforge_env.repair.diagnosis.user_environment import UserEnvironment

__all__ = ["Diagnoser", "Diagnosis", "MaskedProgram", "PatchFilter", "UserEnvironment"]
