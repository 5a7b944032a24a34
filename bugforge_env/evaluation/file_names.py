"""Conversion of agent and dataset names to safe file names."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import count

from bugforge_env.evaluation.config import EvaluationManifest

_MAX_SLUG_CHARS = 80


def get_agent_file_name(manifest: EvaluationManifest, agent_name: str) -> str:
    """Return the slug of `agent_name`, with a numeric suffix if another agent of the run has the same slug."""
    return assign_file_names(manifest.agents)[agent_name]


def assign_file_names(names: Collection[str]) -> dict[str, str]:
    """Return a file name for each of `names`. No two are equal, even on a case-insensitive file system."""
    slug_counts = Counter(make_slug(name).lower() for name in names)
    used_names = {slug for slug, slug_count in slug_counts.items() if slug_count == 1}
    file_names = {}
    for name in names:
        file_name = slug = make_slug(name)
        if slug_counts[slug.lower()] > 1:
            file_name = next(f"{slug}-{number}" for number in count(1) if f"{slug}-{number}".lower() not in used_names)
            used_names.add(file_name.lower())
        file_names[name] = file_name
    return file_names


def make_slug(name: str, max_chars: int = _MAX_SLUG_CHARS, default: str = "unnamed") -> str:
    """Reduce `name` to at most `max_chars` ASCII letters, digits and hyphens. Return `default` if none remain."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name)[:max_chars].strip("-") or default
