"""Fix actions: generate the located edits that might repair a program. See docs/fix-actions.md."""

from bugforge_env.fix_actions import operators  # noqa: F401  (registers the built-in operators)
from bugforge_env.fix_actions.analysis import BODY_PLACEHOLDER
from bugforge_env.fix_actions.catalogue import CLASSIC
from bugforge_env.fix_actions.edit import Edit, Proposal
from bugforge_env.fix_actions.engine import propose
from bugforge_env.fix_actions.kinds import Kind
from bugforge_env.fix_actions.precedence import Precedence
from bugforge_env.fix_actions.registry import OPERATORS, Operator, Replacement, Tag, operator
from bugforge_env.fix_actions.site import Role, Scope, Site, Variable

__all__ = [
    "BODY_PLACEHOLDER",
    "CLASSIC",
    "OPERATORS",
    "Edit",
    "Kind",
    "Operator",
    "Precedence",
    "Proposal",
    "Replacement",
    "Role",
    "Scope",
    "Site",
    "Tag",
    "Variable",
    "operator",
    "propose",
]
