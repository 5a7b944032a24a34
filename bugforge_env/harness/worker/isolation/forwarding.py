"""Restricts the tests' operations on the code's objects, so that only the test process compares expected values."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from os import urandom
from typing import Any, NoReturn

from bugforge_env.harness.worker.isolation.proxies import OPERATORS, is_proxy
from bugforge_env.harness.worker.isolation.values import find_value_type
from bugforge_env.harness.worker.protocol import RICH_COMPARISON_METHODS
from bugforge_env.harness.worker.wildcards import perturb_value

# A test that calls one of these on a result passes it an expected value, as in `f().startswith("a")`.
_VALUE_METHODS = frozenset(name for kind in (str, bytes, list, set, dict, int, float, deque) for name in dir(kind))
_PUBLIC_SPECIAL_NAMES = ("__name__", "__qualname__", "__doc__", "__dict__", "__annotations__", "__slots__")
_READ_ONLY_METHODS = RICH_COMPARISON_METHODS | {"__repr__", "__str__", "__hash__", "__bool__", "__len__"}
_MAX_CONTROLS = 4


class RestrictedForwarder:
    """`identifiers` are the attributes and methods that the task's own code defines."""

    def __init__(
        self, call: Callable[..., Any], identifiers: frozenset[str], on_violation: Callable[[str], NoReturn]
    ) -> None:
        self._call, self._identifiers, self._on_violation = call, identifiers, on_violation
        self._constructions: dict[int, tuple[object, tuple[Any, ...], tuple[Any, ...]]] = {}
        """The class and arguments of each instance that the tests constructed and have not used since, by its id."""

    def forward_operation(self, operation: str, target: object, *arguments: Any) -> Any:
        if operation == "__call__":
            result = self._call(operation, target, *arguments)
            if is_proxy(result) and "__instancecheck__" in vars(type(target)):
                self._constructions[id(result)] = target, arguments[0], arguments[1]
            return result
        if operation not in _READ_ONLY_METHODS:
            self._constructions.pop(id(target), None)
        if operation == "getattr":
            self._check_attribute(target, arguments[0])
        elif operation in RICH_COMPARISON_METHODS:
            return self._compare_with(operation, target, arguments[0])
        elif operation == "__contains__" and operation not in self._identifiers:
            return any(item is arguments[0] or item == arguments[0] for item in target)  # type: ignore[attr-defined]
        elif operation in OPERATORS and operation not in self._identifiers and not is_proxy(arguments[0]):
            return NotImplemented
        return self._call(operation, target, *arguments)

    def _check_attribute(self, target: object, name: str) -> None:
        if name.startswith(("__", "pytest", "_pytest")):  # libraries look for such hooks on any object
            is_allowed = name in _PUBLIC_SPECIAL_NAMES or (
                name in self._identifiers and name not in RICH_COMPARISON_METHODS
            )
        else:
            is_allowed = name not in _VALUE_METHODS or name in self._identifiers
        if not is_allowed:
            raise AttributeError(f"{type(target).__name__!r} object has no attribute {name!r} that the tests may use")

    def _compare_with(self, operation: str, target: object, other: object) -> Any:
        if is_proxy(other):
            if operation not in ("__eq__", "__ne__") or other is target:
                return self._call(operation, target, other)
            return self._compare_instances(operation, target, other)
        is_plain = other is None or find_value_type(type(other))
        if operation not in self._identifiers or not is_plain:
            return NotImplemented
        # The code may deny the relation or raise, but its answer alone cannot make a test pass.
        result = self._call(operation, target, other)
        if _means_equal(operation, result):
            self._on_violation(f"the result is a {type(target).__name__} object that poses as the expected value")
        return result

    def _compare_instances(self, operation: str, left: object, right: object) -> Any:
        """Return the code's comparison of `left` and `right`. Equality also needs correct control comparisons."""
        controls = self._create_controls(left, right)
        # In a random order, the code cannot distinguish the test's comparison from the controls.
        pairs = sorted([(left, right, None), *controls], key=lambda _: urandom(4))
        result, has_wrong_answer = NotImplemented, False
        for first_operand, other, is_equal in pairs:
            if is_equal is None:
                result = self._call(operation, first_operand, other)
                continue
            with suppress(Exception):  # the changed argument may be invalid
                has_wrong_answer |= _means_equal(operation, self._call(operation, first_operand, other)) != is_equal
        if has_wrong_answer and _means_equal(operation, result):
            self._on_violation(f"the result is a {type(left).__name__} object that equals different values")
        return result

    def _create_controls(self, left: object, right: object) -> list[tuple[object, object, bool | None]]:
        """Repeat the constructor call that made one operand, as it was and with each argument changed.

        Return each new instance paired with the other operand, and whether the two should be equal.
        """
        constructed = right if id(right) in self._constructions else left
        if id(constructed) not in self._constructions:
            return []
        kind, arguments, keywords = self._constructions[id(constructed)]
        values = [*arguments, *(value for _, value in keywords)]
        variants = [
            [*values[:index], changed, *values[index + 1 :]]
            for index, value in enumerate(values[:_MAX_CONTROLS])
            for changed in perturb_value(value)[:1]
        ]
        controls: list[tuple[object, object, bool | None]] = []
        for variant in [values, *variants] if variants else []:
            named = tuple(zip((name for name, _ in keywords), variant[len(arguments) :], strict=True))
            with suppress(Exception):
                control = self._call("__call__", kind, tuple(variant[: len(arguments)]), named)
                controls.append(
                    (left, control, variant is values) if constructed is right else (control, right, variant is values)
                )
        return controls


def _means_equal(operation: str, result: object) -> bool:
    return result is not NotImplemented and bool(result) != (operation == "__ne__")
