"""Loggers whose records are safe to print: task ids and error messages come from files and models."""

import logging
import traceback

from bugforge_env.display import escape_control_characters


def get_logger(name: str) -> logging.Logger:
    """Return the standard logger `name`, with control characters and line breaks escaped in its messages."""
    logger = logging.getLogger(name)  # noqa: TID251
    logger.addFilter(_escape_record)
    return logger


def _escape_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = escape_control_characters(record.getMessage()).replace("\n", "\\n"), ()
    if record.exc_info:  # formatters print `exc_text` if it is set
        record.exc_text = escape_control_characters("".join(traceback.format_exception(record.exc_info[1]))).rstrip()
    return True
