"""Detects wildcards: objects that satisfy a comparison whatever they are compared with.

An object with comparison methods of its own is compared with probe values. That happens in a forked process, so the
tests can see no effect of it. With NEARBY_PROBES, for a patch that changed such methods, the probes include values next
to the other operand. With EXACT_PROBES, for a patch that added them, the object may not equal any expected value.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from gc import get_referents
from itertools import islice
from os import _exit, waitpid
from types import FrameType, FunctionType, ModuleType, WrapperDescriptorType
from typing import Any
from weakref import CallableProxyType, ProxyType

from bugforge_env.harness.worker.code_objects import get_source_file
from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.protocol import (
    CONTAINS,
    DIFFERENCE_METHODS,
    EQUAL,
    EQUALITY_METHODS,
    EXACT_PROBES,
    NEAR,
    NEARBY_PROBES,
    ORDER,
    ORDERING_METHODS,
    TESTS_FILE,
)

_SCALAR_TYPES = frozenset({int, float, str, bool, bytes, complex, type(None), range})
_CONTAINER_TYPES = frozenset({list, tuple, set, frozenset, dict})
_OPAQUE_TYPES = (type, ModuleType, FunctionType, FrameType)
_MATCHER_LIBRARIES = {"unittest": "unittest", "mock": "mock", "_pytest": "pytest", "dirty_equals": "dirty_equals"}
_PROBE_CPU_SECONDS, _PROBE_SECONDS = 0.2, 2
_MAX_EXPECTED_VALUES = 20
_PROBE_NUMBER = 7_919_918_273
_PROBE_NUMBERS = (_PROBE_NUMBER, _PROBE_NUMBER + 1, 0)
_PROBE_GROUPS: tuple[tuple[object, ...], ...] = (
    _PROBE_NUMBERS,
    (_PROBE_NUMBER + 0.5, -_PROBE_NUMBER - 0.25, 0.0),
    ("qzx jv", "wk 7", ""),
    (b"qzx", b"wk", b""),
    (True, False),
    ([_PROBE_NUMBER], [1, _PROBE_NUMBER], []),
    ((_PROBE_NUMBER,), (1, _PROBE_NUMBER), ()),
    ({_PROBE_NUMBER}, {1, _PROBE_NUMBER}, set()),
    ({"qzx": _PROBE_NUMBER}, {1: _PROBE_NUMBER, 2: 0}, {}),
)
_fork = getattr(os, "fork", None)


def _holds_for_all(relation: Callable[[Any], object], values: Iterable[object]) -> bool:
    """Return whether `relation` is a true scalar for all `values`. A query builder's operator returns no scalar."""
    try:
        return all(type(result := relation(value)) in _SCALAR_TYPES and result for value in values)
    except Exception:
        return False


def _equals_all(subject: Any, values: tuple[object, ...]) -> bool:
    return bool(values) and (
        _holds_for_all(lambda value: subject == value, values)
        or (
            _overrides_methods(type(subject), ("__ne__",))
            and _holds_for_all(lambda value: (subject != value) is False, values)
        )
    )


def _equals_anything(subject: Any) -> bool:
    return any(_equals_all(subject, group) for group in _PROBE_GROUPS)


def _is_above_and_below(subject: Any) -> bool:
    return _holds_for_all(
        lambda n: (subject < n and subject > n) or (subject <= n and subject >= n), _PROBE_NUMBERS
    ) or (_holds_for_all(lambda n: n <= subject <= n, _PROBE_NUMBERS))


def _is_near_all(subject: Any, numbers: tuple[object, ...] = _PROBE_NUMBERS) -> bool:
    differences = (lambda n: abs(subject - n) < 1e-3, lambda n: abs(n - subject) < 1e-3)
    return any(_holds_for_all(difference, numbers) for difference in differences)


def _contains_anything(subject: Any) -> bool:
    groups = ((*_PROBE_NUMBERS, -_PROBE_NUMBER, _PROBE_NUMBER * _PROBE_NUMBER), ("qzx jv", "WK 7", "\t?"))
    return any(_holds_for_all(lambda value: value in subject, group) for group in groups)


_PROBES: tuple[tuple[int, Iterable[str], Callable[[Any], bool], str], ...] = (
    (EQUAL, EQUALITY_METHODS, _equals_anything, "equals anything"),
    (ORDER, ORDERING_METHODS, _is_above_and_below, "is both above and below any number"),
    (NEAR, DIFFERENCE_METHODS, _is_near_all, "is close to any number"),
    (CONTAINS, ("__contains__",), _contains_anything, "contains anything"),
)
"""Each relation, its special methods, its probe, and the description of an object that satisfies the probe."""


def is_plain_value(value: Any) -> bool:
    """Return whether `value` is a scalar, or a list or tuple of scalars, as most results are."""
    kind = type(value)
    return kind in _SCALAR_TYPES or ((kind is list or kind is tuple) and _SCALAR_TYPES.issuperset(map(type, value)))


def perturb_value(value: Any) -> list[object]:
    """Return values that differ slightly from `value`."""
    kind = type(value)
    if kind in (int, float):
        return [value + 1, value - 1]
    if kind is bool:
        return [not value]
    if kind in (str, bytes):
        return [value + (extra := "q" if kind is str else b"q"), extra + value[1:]][: 1 + (value[:1] != extra)]
    if kind in (list, tuple) and value:
        return [kind([changed, *value[1:]]) for changed in perturb_value(value[0])] or [kind(value[1:])]
    return []


def _is_matcher(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in _MATCHER_LIBRARIES


def _list_components(value: object) -> Iterator[Any]:
    """Yield the objects, other than builtin containers, that a comparison with `value` may consult."""
    seen = {id(value)}
    pending: list[Any] = [value]
    while pending:
        component = pending.pop()
        kind: Any = type(component)
        if kind not in _CONTAINER_TYPES:
            yield component
            if kind in _SCALAR_TYPES or issubclass(kind, _OPAQUE_TYPES) or kind.__eq__ is object.__eq__:
                continue
            if _is_matcher(kind):
                continue
        inner = get_referents(component)
        if kind.__module__ == "numpy" and kind.__name__ == "ndarray" and component.dtype.hasobject:
            inner = list(component.flat)
        if not _SCALAR_TYPES.issuperset(map(type, inner)):
            for item in inner:
                if type(item) not in _SCALAR_TYPES and id(item) not in seen:
                    seen.add(id(item))
                    pending.append(item)


def _list_expected_values(value: Any, depth: int = 0) -> Iterator[object]:
    """Yield `value` and the plain values inside it."""
    if type(value) in _SCALAR_TYPES or type(value) in _CONTAINER_TYPES:
        yield value
    if type(value) in _CONTAINER_TYPES and depth < 10:
        for item in islice(value.values() if type(value) is dict else value, _MAX_EXPECTED_VALUES):
            yield from _list_expected_values(item, depth + 1)


class WildcardDetector:
    """Detects wildcards during one run of `code`. `level` is one of the `*_PROBES` constants."""

    def __init__(self, monitor: Monitor, level: int, code: str) -> None:
        self._monitor, self._level, self._code = monitor, level, code
        self._probed_keys: set[tuple[type, int, int]] = set()

    def find_wildcard(self, value: object, other: object, relations: int, may_hold_matcher: bool) -> str:
        """Describe the wildcard that `value` is or contains, or return "". `other` is the other operand."""
        if type(value) in _SCALAR_TYPES:
            return ""
        is_large_table = relations & CONTAINS and type(value) in (set, frozenset, dict) and len(value) > 100  # type: ignore[arg-type]
        for component in (value,) if relations == NEAR or is_large_table else _list_components(value):
            own_relations = relations if component is value else relations & ~CONTAINS
            probes = [
                probe for probe in _PROBES if probe[0] & own_relations and _overrides_methods(type(component), probe[1])
            ]
            needs_probing = probes and self._needs_probing(type(component), may_hold_matcher)
            if needs_probing and (description := self._run_probes(component, other, own_relations, probes)):
                return f"the result is or holds a {type(component).__name__} object that {description}"
        return ""

    def _needs_probing(self, kind: type, may_hold_matcher: bool) -> bool:
        root = str(kind.__module__).partition(".")[0]
        if root in _MATCHER_LIBRARIES:
            return not may_hold_matcher and _MATCHER_LIBRARIES[root] in self._code
        if kind in (ProxyType, CallableProxyType):
            return True
        is_library = root in sys.stdlib_module_names and kind.__name__ in vars(sys.modules.get(kind.__module__, sys))
        return not is_library and root not in ("numpy", "pandas") and not self._is_defined_by_tests(kind)

    def _is_defined_by_tests(self, kind: type) -> bool:
        sources = {get_source_file(member) for member in vars(kind).values() if type(member) is FunctionType}
        is_generated = kind.__module__ == "__main__" and self._monitor.code.filename not in sources
        return TESTS_FILE in sources or is_generated

    def _run_probes(self, subject: Any, other: object, relations: int, probes: list[Any]) -> str:
        kind = type(subject)
        peer = next(
            (component for component in _list_components(other) if type(component) is kind and not _is_matcher(kind)),
            None,
        )
        expected = list(islice(_list_expected_values(other), _MAX_EXPECTED_VALUES)) if other is not None else []
        if self._level == EXACT_PROBES and any(
            _equals_all(subject, (value,)) or (relations & NEAR and _is_near_all(subject, (value,)))
            for value in expected
        ):
            return "poses as the expected value"
        checks = [] if peer is not None else [(check, description) for _, _, check, description in probes]
        if self._level >= NEARBY_PROBES and relations & EQUAL:
            checks.append((lambda _: _equals_neighbors(subject, peer, expected), "equals different values"))
        # A class is probed once per test. Otherwise a loop of comparisons would fork on every iteration.
        key = (kind, relations, self._monitor.buffer.sequence)
        if not checks or key in self._probed_keys:
            return ""
        self._probed_keys.add(key)
        index = self._run_in_fork([lambda check=check: check(subject) for check, _ in checks])
        return checks[index][1] if 0 <= index < len(checks) else ""

    def _run_in_fork(self, checks: list[Any]) -> int:
        """Return the index of the first check that holds, or -1 if none does within the timeout."""
        if not _fork:
            return -1
        if child := _fork():
            return waitpid(child, 0)[1] // 256 - 1
        try:
            self._monitor.output.capacity = 0
            for number, timer, seconds in (
                (signal.SIGPROF, signal.ITIMER_PROF, _PROBE_CPU_SECONDS),
                (signal.SIGALRM, signal.ITIMER_REAL, _PROBE_SECONDS),
            ):
                signal.signal(number, signal.SIG_DFL)
                signal.setitimer(timer, seconds)
            _exit(next((number for number, check in enumerate(checks, 1) if check()), 0))
        finally:
            _exit(0)


def _equals_neighbors(subject: Any, peer: Any, expected: list[object]) -> bool:
    """Return whether `subject` equals both a value in `expected` and a neighbor, or `peer` with any attributes."""
    for value in expected:
        if _equals_all(subject, (value,)) and any(_equals_all(subject, (other,)) for other in perturb_value(value)):
            return True
    if peer is None or peer is subject or not hasattr(peer, "__dict__") or not _equals_all(subject, (peer,)):
        return False
    changes = {name: others[0] for name, value in vars(peer).items() if (others := perturb_value(value))}
    variants = [copy(peer) for _ in changes or [None]]
    for variant, name in zip(variants, changes, strict=False):
        vars(variant)[name] = changes[name]
    return (bool(changes) or not vars(peer)) and _equals_all(subject, tuple(variants))


def _overrides_methods(kind: type, names: Iterable[str]) -> bool:
    if kind in (ProxyType, CallableProxyType):
        return True
    methods = [getattr(kind, name, None) for name in names]
    return any(
        method is not None
        and type(method) is not WrapperDescriptorType
        and getattr(method, "__objclass__", None) not in _CONTAINER_TYPES
        for method in methods
    )
