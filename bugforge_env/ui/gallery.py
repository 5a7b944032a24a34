"""The example programs on the Fix page."""

import tomllib
from typing import NamedTuple

from bugforge_env.ui.rendering import ASSET_DIRECTORY


class GalleryExample(NamedTuple):
    title: str
    file_name: str
    code: str
    tests: str


GALLERY_EXAMPLES = [
    GalleryExample(**fields)
    for fields in tomllib.loads((ASSET_DIRECTORY / "gallery.toml").read_text("utf-8"))["example"]
]
