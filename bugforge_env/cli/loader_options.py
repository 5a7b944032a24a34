"""`--option KEY=VALUE`, for the commands that load a dataset."""

import json
from typing import Annotated, Any

import typer

from bugforge_env.errors import InputError

LoaderOptions = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the dataset's loader. May be repeated.")
]


def parse_loader_options(options: list[str] | None) -> dict[str, Any]:
    return dict(map(_parse_option, options or ()))


def _parse_option(option: str) -> tuple[str, Any]:
    """Split `option` into its key and value. The value is parsed as JSON if it is valid JSON."""
    key, separator, value = option.partition("=")
    if not (key and separator):
        raise InputError(f"--option {option}: expected key=value")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
