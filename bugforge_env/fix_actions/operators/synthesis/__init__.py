"""The synthesis operators, which generate new logic. Importing a module registers its operators."""

from bugforge_env.fix_actions.operators.synthesis import (  # noqa: F401
    arguments,
    conditions,
    exits,
    expressions,
    formulas,
    insertions,
    reordering,
    repetitions,
    wrapping,
)
