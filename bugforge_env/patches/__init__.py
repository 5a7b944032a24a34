"""Parses a model's reply and applies it to the code. Error messages are written as feedback for the model."""

from bugforge_env.patches.code_blocks import format_code_block
from bugforge_env.patches.hunks import PatchError
from bugforge_env.patches.reply import CUT_OFF, MAX_REPLY_CHARS, NO_CHANGES, AppliedReply, apply_reply
from bugforge_env.patches.size import compute_changed_fraction, is_same_code

__all__ = [
    "CUT_OFF",
    "MAX_REPLY_CHARS",
    "NO_CHANGES",
    "AppliedReply",
    "PatchError",
    "apply_reply",
    "compute_changed_fraction",
    "format_code_block",
    "is_same_code",
]
