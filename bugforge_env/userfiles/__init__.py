"""Loads a program and its tests from a user's files or pasted text, and writes the repaired program back."""

from bugforge_env.userfiles.embedded_tests import SeparatedSource, separate_tests
from bugforge_env.userfiles.missing_names import reject_missing_names
from bugforge_env.userfiles.pasted import PastedSource, read_pasted
from bugforge_env.userfiles.source_file import SourceFile, decode_user_source
from bugforge_env.userfiles.subject import RepairSubject, load_subject, prefix_errors_with_paths

__all__ = [
    "PastedSource",
    "RepairSubject",
    "SeparatedSource",
    "SourceFile",
    "decode_user_source",
    "load_subject",
    "prefix_errors_with_paths",
    "read_pasted",
    "reject_missing_names",
    "separate_tests",
]
