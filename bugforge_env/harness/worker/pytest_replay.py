"""Runs the tests that pytest has collected once on each edit, without pytest, whose overhead is most of their time.

Only reused processes replay, so pytest itself confirms each pass. A collection is recorded only if it consists of
functions and methods, `parametrize` marks, and fixtures that the tests define and that have no parameters.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import groupby, product
from types import GeneratorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from bugforge_env.harness.worker.failures import select_primary_error
from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.plain_tests import CollectedTest, call_test
from bugforge_env.harness.worker.watchdog import Timeout

_FUNCTION, _CLASS, _MODULE, _SESSION = range(4)
_SCOPES = {"function": _FUNCTION, "class": _CLASS, "module": _MODULE, "package": _SESSION, "session": _SESSION}
_UNSUPPORTED_MARKS = frozenset({"skip", "skipif", "xfail", "filterwarnings"})
_SETUP_METHOD_PREFIX = "_xunit_setup_method_fixture"
_CO_GENERATOR, _CO_ASYNC = 0x20, 0x280


class UnsupportedTests(Exception):
    """The tests need pytest itself."""


class _Fixture(NamedTuple):
    name: str
    scope: int
    argument_names: tuple[str, ...]
    attribute: str = ""
    """The name of its definition, in the test's class if `is_method`, and otherwise in the module."""
    is_method: bool = False
    setup_method: Any = None
    """In place of `attribute`: pytest's own fixture that calls `setup_method` and `teardown_method`."""


class _TestFunction(NamedTuple):
    class_name: str
    name: str
    argument_names: tuple[str, ...]
    fixtures: tuple[_Fixture, ...]
    """In the order of their set-up."""
    test_names: tuple[str, ...]
    """One for each set of parameters."""


class ReplayedTest(NamedTuple):
    function: _TestFunction
    owner: Any
    """The class or the module."""
    parameters: dict[str, object]


class RecordedCollection:
    """What pytest's `tests` of `module` call. Raises UnsupportedTests unless a replay gives them equal arguments."""

    def __init__(self, module: ModuleType, tests: list[CollectedTest]) -> None:
        self._member_names = _list_test_names(module)
        self._functions = [
            _record_function(module, list(group))
            for _, group in groupby(tests, lambda test: (test.item.parent, test.item.originalname))
        ]
        for replayed, test in zip(self.collect_tests(module), tests, strict=True):
            actual, expected = replayed.item.parameters, test.item.callspec.params if _has_parameters(test) else {}
            if actual.keys() != expected.keys() or any(actual[name] is not expected[name] for name in expected):
                raise UnsupportedTests

    def collect_tests(self, module: ModuleType) -> list[CollectedTest]:
        """Return the recorded tests, with the functions and parameters of `module`. Raise if it has other tests."""
        if _list_test_names(module) != self._member_names:
            raise UnsupportedTests
        tests = []
        for function in self._functions:
            owner = vars(module)[function.class_name] if function.class_name else module
            parameter_sets = _expand_parameters(getattr(owner, function.name))
            for name, parameters in zip(function.test_names, parameter_sets, strict=True):
                tests.append(CollectedTest(name, False, ReplayedTest(function, owner, parameters)))
        return tests


def _list_test_names(module: ModuleType) -> list[str]:
    return [name for name in vars(module) if name[:4] in ("test", "Test")]


def _has_parameters(test: CollectedTest) -> bool:
    return hasattr(test.item, "callspec")


def _record_function(module: ModuleType, tests: list[CollectedTest]) -> _TestFunction:
    item = tests[0].item
    if type(item) is not import_module("pytest").Function or (item.cls and item.parent.parent.obj is not module):
        raise UnsupportedTests
    if any(mark.name in _UNSUPPORTED_MARKS for test in tests for mark in test.item.iter_markers()):
        raise UnsupportedTests
    fixtures: dict[str, _Fixture] = {}

    def add_fixture(name: str) -> None:
        if name not in fixtures and not (_has_parameters(tests[0]) and name in item.callspec.params):
            [definition] = item._fixtureinfo.name2fixturedefs[name]  # it fails for `request` and for an override
            fixture = _record_fixture(definition, module, item.cls)
            for dependency in fixture.argument_names:
                add_fixture(dependency)
            if fixture.scope and any(fixtures[other].scope < fixture.scope for other in fixture.argument_names):
                raise UnsupportedTests
            fixtures[name] = fixture

    argument_names = tuple(item._fixtureinfo.argnames)
    for name in [*(name for name in item.fixturenames if name != "request"), *argument_names]:
        add_fixture(name)
    class_name, test_names = item.parent.name if item.cls else "", tuple(test.name for test in tests)
    return _TestFunction(class_name, item.originalname, argument_names, tuple(fixtures.values()), test_names)


def _record_fixture(definition: Any, module: ModuleType, test_class: type | None) -> _Fixture:
    name, scope = definition.argname, _SCOPES[definition.scope]
    if name.startswith(_SETUP_METHOD_PREFIX):
        return _Fixture(name, scope, (), setup_method=definition.func)
    function = getattr(definition.func, "__func__", definition.func)
    is_method = function is not definition.func
    if definition.params is not None or function.__code__.co_flags & _CO_ASYNC or (is_method and scope != _FUNCTION):
        raise UnsupportedTests
    members = vars(test_class if is_method else module).items()
    [attribute] = (key for key, value in members if getattr(value, "__wrapped__", None) is function)
    return _Fixture(name, scope, tuple(definition.argnames), attribute, is_method)


def _expand_parameters(function: Any) -> Iterator[dict[str, object]]:
    """Yield the arguments that the `parametrize` marks of `function` give each of its tests, in pytest's order."""
    marks = [mark for mark in getattr(function, "pytestmark", ()) if mark.name == "parametrize"]
    for rows in product(*map(_list_rows, marks)):
        yield {name: value for row in rows for name, value in row}


def _list_rows(mark: Any) -> list[list[tuple[str, object]]]:
    names, rows = mark.args
    # An iterator could not be read again by pytest.
    if mark.kwargs.keys() - {"ids"} or not isinstance(rows, Collection):
        raise UnsupportedTests
    is_single = isinstance(names, str) and "," not in names
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    values = (row.values if type(row).__name__ == "ParameterSet" else (row,) if is_single else row for row in rows)
    return [list(zip(names, row, strict=True)) for row in values]


class Replay:
    """Runs replayed tests, and sets their fixtures up and tears them down as pytest does."""

    def __init__(self, module: ModuleType, monitor: Monitor) -> None:
        self._module, self._monitor = module, monitor
        self._results: list[dict[str, tuple[object, BaseException | None]]] = [{} for _ in range(_SESSION + 1)]
        """For each scope, the value or the exception of each fixture that has been set up."""
        self._generators: list[list[Any]] = [[] for _ in range(_SESSION + 1)]

    def run_tests(self, tests: list[tuple[int, ReplayedTest]]) -> None:
        with import_module("warnings").catch_warnings(record=True):
            for index, (unit, test) in enumerate(tests, 1):
                if self._monitor.begin_unit(unit):
                    errors = []
                    try:
                        self._call_test(test)
                    except BaseException as error:
                        errors.append(error)
                    is_in_same_class = index < len(tests) and tests[index][1].owner is test.owner is not self._module
                    errors += self._tear_down(
                        _FUNCTION if is_in_same_class else _CLASS if index < len(tests) else _SESSION
                    )
                    self._monitor.end_unit(select_primary_error(errors) if errors else None)

    def _call_test(self, test: ReplayedTest) -> None:
        instance = test.owner() if test.function.class_name else test.owner
        function, values = getattr(instance, test.function.name), dict(test.parameters)
        for fixture in test.function.fixtures:
            results = self._results[fixture.scope]
            if fixture.name not in results:
                try:
                    results[fixture.name] = self._set_up(fixture, instance, function, values), None
                except Timeout:  # pytest does not keep it either
                    raise
                except BaseException as error:
                    results[fixture.name] = None, error
            values[fixture.name], failure = results[fixture.name]
            if failure:
                raise failure
        call_test(function, **{name: values[name] for name in test.function.argument_names})

    def _set_up(self, fixture: _Fixture, instance: object, test: object, values: dict[str, object]) -> object:
        if function := fixture.setup_method:
            arguments: tuple[object, ...] = (SimpleNamespace(instance=instance, function=test),)
        else:
            function = vars(type(instance) if fixture.is_method else self._module)[fixture.attribute].__wrapped__
            arguments = (instance,) * fixture.is_method
        result = function(*arguments, **{name: values[name] for name in fixture.argument_names})
        if not (type(result) is GeneratorType and function.__code__.co_flags & _CO_GENERATOR):
            return result
        with suppress(StopIteration):
            value = next(result)
            self._generators[fixture.scope].append(result)
            return value
        raise ValueError(f"{fixture.name} did not yield a value")

    def _tear_down(self, widest_scope: int) -> list[BaseException]:
        errors: list[BaseException] = []
        for scope in range(widest_scope + 1):
            self._results[scope].clear()
            while self._generators[scope]:
                try:
                    next(self._generators[scope].pop())
                    raise AssertionError("a fixture has more than one `yield`")
                except StopIteration:
                    pass
                except BaseException as error:
                    errors.append(error)
        return errors
