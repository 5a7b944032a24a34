"""Runs in the sandbox, imported by an instrumented program. Raises EndlessLoop in a loop that cannot reach an exit.

An exit condition is unreachable if the variables that it depends on repeat, or if its operands diverge.
Without `requires_proof`, it suffices that no condition's distance decreases in thousands of iterations.
"""

import itertools
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from types import BuiltinFunctionType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

_WINDOW_ITERATIONS = 256
_FIRST_WINDOW_START = 64
"""Sampling is costly, so a short inner loop is not sampled unless its iterations are slow."""
_WINDOW_SPACING = 8
"""A window that starts at iteration n is followed by one at about this multiple of n."""
_SLOW_WINDOW_SECONDS = 0.1
_MIN_UNPROVEN_ITERATIONS = 2_000
_MAX_ITERATIONS = 10**10
"""A loop with more iterations would run for at least several minutes, and counts as endless."""
_MIN_UNEVEN_STEPS = 6
_MIN_HUGE_BIT_COUNT = 100_000
_MAX_STATE_OBJECTS = 5_000
_PURE_MODULES = frozenset(
    "_bisect _collections _functools _heapq _operator bisect builtins cmath collections copy decimal fractions "
    "functools heapq itertools math operator re string".split()
)
_SCALAR_TYPES = (int, str, bytes, bool, range, type(None))

ExitCondition = tuple[tuple[str, ...], tuple[str, ...], bool]
"""The condition's variables, its operands if they have no side effects, and whether these are monotonic.

It is a plain tuple, since its `repr` is embedded in the instrumented program.
"""


class EndlessLoop(BaseException):
    pass


class _OpaqueStateError(Exception):
    """An object has state that cannot be compared, such as an iterator or the clock."""


def is_unbounded(iterable: object) -> bool:
    if isinstance(iterable, range):
        return bool(iterable[_MAX_ITERATIONS:])
    return isinstance(iterable, itertools.count | itertools.cycle)


def check_bounded(iterable: Any) -> Any:
    """Return `iterable`, that of a comprehension, or raise EndlessLoop if it is unbounded."""
    if is_unbounded(iterable):
        raise EndlessLoop
    return iterable


class LoopMonitor:
    """Monitors one execution of a loop statement."""

    def __init__(self, conditions: Sequence[ExitCondition], *, requires_proof: bool) -> None:
        self._conditions, self._requires_proof = conditions, requires_proof
        self._iteration = 0
        self._window_start: float = _FIRST_WINDOW_START
        self._sample_count = self._initial_length = 0
        self._start_time = perf_counter()
        self._iterated_list: list[object] | None = None
        self._samples: list[_ConditionSamples] = []

    def watch_iterable(self, iterable: Any) -> Any:
        """Return `iterable`, that of a `for` loop. The loop is sampled only if it is unbounded or a growing list."""
        if isinstance(iterable, list) and not self._requires_proof:  # a correct search's queue also grows at first
            self._iterated_list = iterable
            self._initial_length = len(iterable)
        elif not is_unbounded(iterable):
            self._window_start = float("inf")
        return iterable

    def record_iteration(self) -> None:
        """Sample the exit conditions in the caller's frame, and raise EndlessLoop if none is reachable."""
        self._iteration += 1
        if self._window_start == _FIRST_WINDOW_START and perf_counter() - self._start_time > _SLOW_WINDOW_SECONDS:
            self._window_start = 0
        if self._iteration < self._window_start:
            return
        if self._iterated_list is not None and len(self._iterated_list) - self._iteration < self._initial_length - 1:
            self._sample_count = 0
            return
        if not self._sample_count:
            self._samples = list(map(_ConditionSamples, self._conditions))
        for samples in self._samples:
            samples.record_frame(sys._getframe(1))
        self._sample_count += 1
        is_full = self._sample_count >= _WINDOW_ITERATIONS
        is_slow = self._sample_count > 1 and perf_counter() - self._start_time > _SLOW_WINDOW_SECONDS
        if (is_full or is_slow) and all(samples.is_unreachable for samples in self._samples) and not _has_threads():
            raise EndlessLoop
        if is_full:
            is_long = self._iteration > _MIN_UNPROVEN_ITERATIONS
            if is_long and not (self._requires_proof or any(samples.may_progress for samples in self._samples)):
                raise EndlessLoop
            self._sample_count, self._window_start = 0, self._iteration * _WINDOW_SPACING


class _ConditionSamples:
    """The state of one exit condition in consecutive iterations."""

    def __init__(self, condition: ExitCondition) -> None:
        self._names, operands, self._is_monotonic = condition
        self._is_opaque = False
        self._operands = [compile(operand, "<operand>", "eval") for operand in operands]
        self._states: set[int] | None = set()
        self._is_repeating = False
        self._bit_count = 0
        self._has_exponential_bit_growth = False
        """Whether an integer is squared in each iteration, so only a few more iterations can ever finish."""
        self._distances: list[Any] = []

    def record_frame(self, frame: FrameType) -> None:
        variables = dict(frame.f_locals)
        roots = [variables.get(name, frame.f_globals.get(name)) for name in self._names]
        bit_count = max((value.bit_length() for value in roots if type(value) is int), default=0)
        self._has_exponential_bit_growth = bit_count > 1.5 * self._bit_count > _MIN_HUGE_BIT_COUNT
        self._bit_count = bit_count
        if self._states is not None:
            try:
                state = hash(tuple(_flatten_state(roots)))
            except Exception as error:  # an error that escaped would be reported as a bug in the program
                self._states, self._is_repeating = None, False
                self._is_opaque = not isinstance(error, OverflowError)
            else:
                self._is_repeating = state in self._states
                self._states.add(state)
        try:
            values = [eval(operand, frame.f_globals, variables) for operand in self._operands]
            if len(values) == 1 and hasattr(values[0], "__len__"):  # a correct search's queue also grows at first
                self._is_monotonic = False
            first, second = [len(value) if hasattr(value, "__len__") else value for value in [*values, 0][:2]]
            distance = abs(first - second)
            distance = distance.total_seconds() if hasattr(distance, "total_seconds") else distance
            self._distances.append(distance if isinstance(distance, int) else float(distance))
        except Exception:  # there are no operands, or they are unbound or not numbers
            self._distances.clear()

    @property
    def is_unreachable(self) -> bool:
        start = max(0, len(self._distances) // 2 - 2)  # a counter may first approach its bound, and then skip it
        if self._has_exponential_bit_growth and not self.may_progress:
            return True
        return self._is_repeating or (self._is_monotonic and _never_reaches_zero(self._distances[start:]))

    @property
    def may_progress(self) -> bool:
        steps = _compute_differences(self._distances)
        return self._is_opaque or bool(steps and min(steps) < 0 and max(steps) <= 0)


def _compute_differences(distances: Sequence[Any]) -> list[Any]:
    return [after - before for before, after in itertools.pairwise(distances)]


def _never_reaches_zero(distances: Sequence[Any]) -> bool:
    steps = _compute_differences(distances)
    if len(steps) < (2 if len(set(steps)) == 1 else _MIN_UNEVEN_STEPS):
        return False
    if all(step < 0 for step in steps):
        return bool(len(set(steps)) == 1 and distances[-1] > -steps[0] * _MAX_ITERATIONS)
    # Growth that slows down may reverse, as the height of a projectile does.
    is_slowing = all(after < before for before, after in itertools.pairwise(steps))
    return min(steps) >= 0 and max(steps) > 0 and not is_slowing


def _has_threads() -> bool:
    return "threading" in sys.modules and sys.modules["threading"].active_count() > 1


def _flatten_state(roots: list[Any]) -> Iterator[object]:
    """Yield hashable values that together identify the state of `roots`."""
    pending, indexes = deque(roots), dict[int, tuple[int, object]]()
    for _ in range(_MAX_STATE_OBJECTS):
        if not pending:
            return
        value = pending.popleft()
        if type(value) in _SCALAR_TYPES:
            yield hex(value) if type(value) is int else value  # `hash` maps -1 and -2 to one value
        elif isinstance(value, float | complex) or type(value).__module__ in ("decimal", "fractions", "datetime"):
            yield repr(value)
        elif id(value) in indexes:
            yield "reference", indexes[id(value)][0]
        else:
            indexes[id(value)] = len(indexes), value
            children = list(itertools.islice(_get_children(value), _MAX_STATE_OBJECTS))
            yield type(value), len(children)
            pending += children
    raise OverflowError(f"the state has over {_MAX_STATE_OBJECTS} objects")


def _unwrap_descriptor(member: object) -> object:
    """Return the function behind a property, a static method or a class method."""
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def _get_children(value: Any) -> Any:
    if isinstance(value, Mapping):
        return itertools.chain(value, value.values())
    if isinstance(value, list | tuple | set | frozenset | deque | bytearray):
        return value
    if isinstance(value, ModuleType | BuiltinFunctionType | FunctionType | type):
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if module in _PURE_MODULES:
            return [value.__name__]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != type(cell)()]
        return [*cells, *map(value.__globals__.get, value.__code__.co_names)]
    owner = value if isinstance(value, type) else type(value)
    if owner.__module__.partition(".")[0] in sys.stdlib_module_names - {"__main__"}:
        raise _OpaqueStateError
    if value is owner:
        members = [member for name, member in vars(owner).items() if not name.startswith("__")]
        return [_unwrap_descriptor(member) for member in members if not isinstance(member, MemberDescriptorType)]
    slots = [name for name, member in vars(owner).items() if isinstance(member, MemberDescriptorType)]
    if not (slots or hasattr(value, "__dict__")):
        raise _OpaqueStateError
    return [*getattr(value, "__dict__", {}).values(), *(getattr(value, name, None) for name in slots), owner]
