"""The base class of values that are stored as JSON objects."""

import json
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError


class StoredModel(BaseModel):
    """A frozen model whose JSON keys are declared, so that renaming a field cannot change the stored format.

    Defining a subclass raises TypeError unless its fields serialize to exactly `STORED_KEYS`. To rename a field, give
    it the stored key as its `alias`.
    """

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True)

    STORED_KEYS: ClassVar[str] = ""
    """The JSON keys, in order and separated by whitespace."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        keys = [field.alias or name for name, field in cls.model_fields.items() if not field.exclude]
        if keys != cls.STORED_KEYS.split():
            raise TypeError(f"{cls.__name__} serializes to the keys {keys}, but STORED_KEYS is {cls.STORED_KEYS!r}")

    def to_json(self, indent: int | None = None) -> str:
        """Return the JSON text, with a trailing newline."""
        # Pydantic's serializer rejects lone surrogates, which source code may contain.
        return json.dumps(self.model_dump(), indent=indent, default=repr) + "\n"


def describe_parse_error(error: ValueError) -> str:
    """Return a one-line description of a JSON or validation error. Of several invalid fields, it names the first."""
    if not isinstance(error, ValidationError):
        return str(error)
    first_error = error.errors()[0]
    return ": ".join([*map(str, first_error["loc"]), first_error["msg"]])
