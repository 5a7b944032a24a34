# Appended to each generated test module, so it runs in the project's interpreter: Python 3.10, standard library only.

_BUGFORGE_EXPECTED: dict[str, list[str]] = {}


def _bugforge_describe(value: object, depth: int = 0) -> str:
    """Return a text for `value` that calls none of its comparison methods, and ignores rounding errors."""
    import re
    from collections.abc import Mapping, Set
    from numbers import Integral

    if isinstance(value, float):
        return f"{round(value, 9) + 0.0:.0f}" if value % 1 == 0 else f"{round(value, 9) + 0.0:.6g}"
    if isinstance(value, Integral) or value is None:
        return hex(value) if isinstance(value, int) and value.bit_length() > 4096 else str(value)
    if isinstance(value, (str, bytes)):
        return repr(value[:])
    if depth > 6 or callable(value):
        return type(value).__name__
    if isinstance(value, Mapping):
        return "{" + _bugforge_describe(sorted(_bugforge_describe(item, depth + 1) for item in value.items())) + "}"
    if isinstance(value, (list, tuple, Set)):
        items = [_bugforge_describe(item, depth + 1) for item in value]
        return "[" + ", ".join(sorted(items) if isinstance(value, Set) else items) + "]"
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    if public := {name: getattr(value, name, None) for name in names if not name.startswith("_")}:
        return type(value).__name__ + _bugforge_describe(public, depth + 1)
    return re.sub(r" at 0x\w+", "", repr(value))


class _BugforgeObservations:
    """Collects the values that a test's assertions would check, and compares them with those of the correct code."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def __enter__(self) -> object:
        return self._observe

    def _observe(self, *values: object) -> None:
        import hashlib
        import os

        for value in values:
            text = _bugforge_describe(value).replace(os.environ.get("TMPDIR", "").rpartition("/")[0], "")
            if len(self._texts) == 40:  # the report of a failure is of limited length
                text += self._texts.pop()
            is_short = len(ascii(text)) <= 32
            self._texts.append(text if is_short else "#" + hashlib.sha256(ascii(text).encode()).hexdigest()[:16])

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        import os

        test_id = os.environ["PYTEST_CURRENT_TEST"].partition("::")[2].rpartition(" ")[0]
        assert self._texts + ["!"] * bool(error_type) == _BUGFORGE_EXPECTED.get(test_id)
