"""Operators for code that does not compile or load. Importing this package registers them."""

from bugforge_env.fix_actions.syntax_repair import (  # noqa: F401
    brackets,
    comments,
    declarations,
    dialects,
    headers,
    keywords,
    layout,
    members,
    punctuation,
    undefined_names,
)
