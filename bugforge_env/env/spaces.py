"""The space of text observations and actions."""

import string
from typing import Any

from gymnasium import Space

_MAX_SAMPLE_CHARS = 64


class AnyText(Space[str]):
    """The space of all strings. Gymnasium's `Text` has a fixed alphabet, and shared memory silently zeroes its values.

    With this space, `AsyncVectorEnv` works with `shared_memory=False` and raises an error otherwise.
    """

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(self.np_random.choice(list(string.printable), self.np_random.integers(1, _MAX_SAMPLE_CHARS)))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"
