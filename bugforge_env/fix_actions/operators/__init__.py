"""The built-in operators. Importing a module registers its operators; `catalogue.py` defines their order."""

from bugforge_env.fix_actions.operators import (  # noqa: F401
    arithmetic,
    bounds,
    calls,
    classic,
    comparisons,
    constants,
    control,
    conversions,
    idioms,
    logic,
    names,
    placement,
    removals,
    results,
    synthesis,
)
