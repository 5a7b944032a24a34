"""Views: the action and observation spaces of each registered environment."""

from bugforge_env.env.views.base import View
from bugforge_env.env.views.classic import ClassicView
from bugforge_env.env.views.patch import PatchView
from bugforge_env.env.views.slots import SlotView
from bugforge_env.errors import InputError

VIEWS: dict[str, type[View]] = {view_type.name: view_type for view_type in (SlotView, ClassicView, PatchView)}

__all__ = ["VIEWS", "ClassicView", "PatchView", "SlotView", "View", "get_view_type"]


def get_view_type(name: str) -> type[View]:
    """Return the view class that is registered as `name`, or raise InputError."""
    if name not in VIEWS:
        raise InputError(f"unknown view {name!r}: choose from {', '.join(VIEWS)}")
    return VIEWS[name]
