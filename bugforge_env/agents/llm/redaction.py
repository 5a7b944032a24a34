"""Removal of API keys and other secrets from replies and error messages."""

import os
import re

from bugforge_env.display import escape_control_characters

_MAX_MESSAGE_CHARS = 400
_MIN_SECRET_CHARS = 8  # a shorter value is a placeholder or a flag, and would match ordinary text
_SECRET_VARIABLE_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]++(?=@)|(?<=[?&]key=)[^\s&'\"]++")


def redact_secrets(text: str) -> str:
    """Replace the value of each secret environment variable in `text` with $NAME."""
    names_by_value = {
        value: name
        for name, value in os.environ.items()
        if _SECRET_VARIABLE_NAME.search(name) and len(value) >= _MIN_SECRET_CHARS
    }
    for value in sorted(names_by_value, key=len, reverse=True):
        text = text.replace(value, f"${names_by_value[value]}")
    return text


def sanitize_message(message: str) -> str:
    """Return `message` as one truncated, printable line without secrets or URL credentials."""
    return escape_control_characters(" ".join(_URL_CREDENTIALS.sub("...", redact_secrets(message)).split()))[
        :_MAX_MESSAGE_CHARS
    ]
